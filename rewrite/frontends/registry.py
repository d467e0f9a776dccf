"""The table of supported formats. A format's code is imported only when a run needs it."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from rewrite.dialects.base import Dialect
from rewrite.graph.model import Model
from rewrite.passes.bounds import Bounds
from rewrite.passes.cse import CommonSubexpressions
from rewrite.passes.fold import Fold
from rewrite.passes.inline import Inline
from rewrite.passes.prune import Prune
from rewrite.passes.tensorflow.block_lstm import ExpandBlockLstm
from rewrite.passes.tensorflow.control_edges import DropAllEdges, DropNeedlessEdges
from rewrite.passes.tensorflow.control_flow import LowerControlFlow
from rewrite.passes.tensorflow.loop_types import TypeLoops
from rewrite.passes.tensorflow.loops import SimplifyLoops
from rewrite.passes.tensorflow.ragged_lists import ConcatenateInLoops
from rewrite.passes.tensorflow.recurrences import HoistRecurrences
from rewrite.passes.tensorflow.structure import StructureControlFlow
from rewrite.passes.tensorflow.switches import FoldSwitches
from rewrite.passes.tensorflow.tensor_lists import TypeLists
from rewrite.passes.tie import Tie
from rewrite.rewriting.rewriter import Pass


class Implementation(NamedTuple):
    """The parts of a format that are imported on demand."""

    load: Callable[..., Model]  # takes the model's path, and that of its weights if they are separate
    dialect: Callable[[], Dialect]


class FormatRecord(NamedTuple):
    """What is known of a format without importing its code."""

    name: str  # also the name of its dialect, and of its folder under rules/
    implementation: Callable[[], Implementation]
    suffixes: Sequence[str]  # of the files that it writes
    text_mark: str = ""  # a regular expression that distinguishes its protobuf text from the other formats'
    has_separate_weights: bool = False
    has_binding_shapes: bool = True  # if not, declared shapes are examples, and the framework adapts to others
    passes: Sequence[type[Pass]] = ()

    def load(self, path: Path, weights: Path | None) -> Model:
        load = self.implementation().load
        return load(path, weights) if self.has_separate_weights else load(path)


def _onnx() -> Implementation:
    from rewrite.dialects.onnx.dialect import OnnxDialect
    from rewrite.frontends.onnx.format import load

    return Implementation(load, OnnxDialect)


def _tensorflow() -> Implementation:
    from rewrite.dialects.tensorflow.dialect import TensorFlowDialect
    from rewrite.frontends.tensorflow.load import load

    return Implementation(load, TensorFlowDialect)


def _caffe() -> Implementation:
    from rewrite.dialects.caffe.dialect import CaffeDialect
    from rewrite.frontends.caffe.format import load

    return Implementation(load, CaffeDialect)


def _caffe2() -> Implementation:
    from rewrite.dialects.caffe2.dialect import Caffe2Dialect
    from rewrite.frontends.caffe2.format import load

    return Implementation(load, Caffe2Dialect)


_RECORDS = (
    FormatRecord("onnx", _onnx, (".onnx", ".onnxtxt"), passes=(Tie,)),
    FormatRecord(
        "tf",
        _tensorflow,
        (".pb", ".pbtxt"),
        text_mark=r"\bnode\s*+:?\s*+[{<\[]",
        passes=(
            DropNeedlessEdges,
            DropAllEdges,
            FoldSwitches,
            StructureControlFlow,
            TypeLists,
            TypeLoops,
            SimplifyLoops,
            ConcatenateInLoops,
            ExpandBlockLstm,
            HoistRecurrences,
            LowerControlFlow,
        ),
    ),
    FormatRecord(
        "caffe",
        _caffe,
        (".prototxt",),
        text_mark=r"\b(layers?\s*+:?\s*+[{<\[]|input_dim\s*:)",
        has_separate_weights=True,
        has_binding_shapes=False,
    ),
    FormatRecord(
        "caffe2",
        _caffe2,
        (".pb", ".pbtxt"),
        text_mark=r"\bop\s*+:?\s*+[{<\[]",
        has_separate_weights=True,
        has_binding_shapes=False,
    ),
)
FORMATS = {record.name: record for record in _RECORDS}

_COMMON_PASSES: Sequence[type[Pass]] = (Fold, CommonSubexpressions, Prune, Inline, Bounds)
PASSES = {each.name: each for each in (*_COMMON_PASSES, *(each for record in _RECORDS for each in record.passes))}
