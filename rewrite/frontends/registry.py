"""The table of supported formats. A format's code is imported only when a run needs it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from rewrite.dialects.base import Dialect
from rewrite.graph.model import Model
from rewrite.passes.bounds import Bounds
from rewrite.passes.cse import CommonSubexpressions
from rewrite.passes.fold import Fold
from rewrite.passes.inline import Inline
from rewrite.passes.prune import Prune
from rewrite.rewriting.rewriter import Pass


class Implementation(NamedTuple):
    """The parts of a format that are imported on demand."""

    load: Callable[..., Model]  # takes the model's path, and that of its weights if they are separate
    dialect: Callable[[], Dialect]
    passes: Sequence[type[Pass]] = ()


class FormatRecord(NamedTuple):
    """What is known of a format without importing its code."""

    name: str  # also the name of its dialect, and of its folder under rules/
    implementation: Callable[[], Implementation]
    suffixes: Sequence[str]  # of the files that it writes
    text_mark: str = ""  # a regular expression that distinguishes its protobuf text from the other formats'
    has_separate_weights: bool = False
    has_binding_shapes: bool = True  # if not, declared shapes are examples, and the framework adapts to others
    pass_names: Sequence[str] = ()

    def load(self, path: Path, weights: Path | None) -> Model:
        load = self.implementation().load
        return load(path, weights) if self.has_separate_weights else load(path)


def _onnx() -> Implementation:
    from rewrite.dialects.onnx.dialect import OnnxDialect
    from rewrite.frontends.onnx.format import load
    from rewrite.passes.tie import Tie

    return Implementation(load, OnnxDialect, [Tie])


def _tensorflow() -> Implementation:
    from rewrite.dialects.tensorflow.dialect import TensorFlowDialect
    from rewrite.frontends.tensorflow.load import load
    from rewrite.passes.tensorflow.block_lstm import ExpandBlockLstm
    from rewrite.passes.tensorflow.control_edges import DropAllEdges, DropNeedlessEdges
    from rewrite.passes.tensorflow.control_flow import LowerControlFlow
    from rewrite.passes.tensorflow.loop_types import TypeLoops
    from rewrite.passes.tensorflow.loops import SimplifyLoops
    from rewrite.passes.tensorflow.ragged_lists import PackRaggedLists
    from rewrite.passes.tensorflow.recurrences import HoistRecurrences
    from rewrite.passes.tensorflow.structure import StructureControlFlow
    from rewrite.passes.tensorflow.switches import FoldSwitches
    from rewrite.passes.tensorflow.tensor_lists import TypeLists

    passes = (
        DropNeedlessEdges,
        DropAllEdges,
        FoldSwitches,
        StructureControlFlow,
        TypeLists,
        TypeLoops,
        SimplifyLoops,
        PackRaggedLists,
        ExpandBlockLstm,
        HoistRecurrences,
        LowerControlFlow,
    )
    return Implementation(load, TensorFlowDialect, passes)


def _caffe() -> Implementation:
    from rewrite.dialects.caffe.dialect import CaffeDialect
    from rewrite.frontends.caffe.format import load

    return Implementation(load, CaffeDialect)


def _caffe2() -> Implementation:
    from rewrite.dialects.caffe2.dialect import Caffe2Dialect
    from rewrite.frontends.caffe2.format import load

    return Implementation(load, Caffe2Dialect)


_RECORDS = (
    FormatRecord("onnx", _onnx, (".onnx", ".onnxtxt"), pass_names=("tie",)),
    FormatRecord(
        "tf",
        _tensorflow,
        (".pb", ".pbtxt"),
        text_mark=r"\bnode\s*+:?\s*+[{<\[]",
        pass_names=(
            *("control", "unorder", "switches", "structure", "lists", "carried"),
            *("loops", "ragged", "block_lstm", "recurrences", "bodies"),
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


class _Passes(Mapping[str, type[Pass]]):
    """Every pass, by its name. Looking one up imports the format that it belongs to."""

    def __init__(self, *common: type[Pass]) -> None:
        self._common = common
        self._formats: dict[str, FormatRecord | None] = {each.name: None for each in common}
        self._formats.update((name, record) for record in _RECORDS for name in record.pass_names)

    def __getitem__(self, name: str) -> type[Pass]:
        record = self._formats[name]
        return {each.name: each for each in (record.implementation().passes if record else self._common)}[name]

    def __contains__(self, name: object) -> bool:
        return name in self._formats

    def __iter__(self) -> Iterator[str]:
        return iter(self._formats)

    def __len__(self) -> int:
        return len(self._formats)


PASSES = _Passes(Fold, CommonSubexpressions, Prune, Inline, Bounds)
