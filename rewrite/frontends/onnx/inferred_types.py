"""The inferred types that go into `value_info`. Runtimes trust them, so whatever could mislead one is left out."""

from collections import Counter
from functools import cache

from rewrite.dialects.onnx import messages
from rewrite.dialects.onnx.constraints import size_constraints
from rewrite.dialects.onnx.package import onnx
from rewrite.graph.model import Model
from rewrite.graph.nodes import Node, Value
from rewrite.graph.sizes import Shape, Size, name_of

_NORM_STARTS = frozenset({"LayerNormalization", "RMSNormalization", "ReduceMean", "Pow"})


class InferredTypes:
    def __init__(self, model: Model) -> None:
        # ONNX Runtime gives one buffer to values whose sizes have the same names, and fails if they then differ.
        open_sizes = {size for value in model.graph.inputs for size in value.shape or () if isinstance(size, Size)}
        holders = Counter(map(name_of, open_sizes))
        names = {size: name_of(size) for size in open_sizes if holders[name_of(size)] == 1}

        @cache
        def message(dtype: str, shape: Shape | None, respelt: object = None) -> onnx.TypeProto:
            return messages.tensor_type(
                dtype, shape, lambda size: f"1*{name}" if (name := names.get(size, "")) and size is respelt else name
            )

        self._message, self._withheld = message, _around_doubtful_bodies(model)

    def of(self, value: Value) -> onnx.TypeProto | None:
        """The type of a node's result, if at least its element type is known."""
        if value.dtype not in messages.TYPE_CODES or value.is_omitted or not value.producer or value.producer.stale:
            return None
        shape = None if value in self._withheld else value.shape
        return self._message(value.dtype, shape, shape[1] if shape and _joins_a_residual_sum(value) else None)


def refine(declared: onnx.ValueInfoProto, inferred: onnx.TypeProto) -> None:
    """Add what was inferred to a declaration that agrees with it."""
    tensor = declared.type.tensor_type
    if not tensor.HasField("shape"):
        declared.type.MergeFrom(inferred)
        return
    for dim, known in zip(tensor.shape.dim, inferred.tensor_type.shape.dim):
        dim.MergeFrom(known)


def _joins_a_residual_sum(value: Value) -> bool:
    """Whether it is a branch that is added to the stream before a normalization.

    If both have the same size names, ONNX Runtime fuses the sum and the norm into a kernel that takes several times as
    long on a processor. So the branch's length is written as `1*NAME`, unless the file had that name already.
    """
    if len(value.shape or ()) != 3 or len(value.readers) != 1:
        return False
    declared = value.source.type.tensor_type.shape.dim if isinstance(value.source, onnx.ValueInfoProto) else ()
    if value.shape and name_of(value.shape[1]) in (dim.dim_param for dim in declared):
        return False
    (reader,) = value.readers
    if reader.op != "Add" or any(operand.shape != value.shape for operand in reader.reads()):
        return False
    branch = next(operand for operand in reader.reads() if operand.producer and len(operand.readers) == 1)
    return branch is value and any(each.op in _NORM_STARTS for each in reader.outputs[0].readers)


def _around_doubtful_bodies(model: Model) -> set[Node | Value]:
    """The values in and before each body that may be unable to run.

    A runtime that learns enough sizes to see such a fault refuses the model, even if the body is never entered.
    """
    owners = [node for node in model.graph.nodes if node.bodies and any(map(_may_fail, node.inner_nodes()))]
    inner = [part for owner in owners for part in owner.inner_nodes()]
    return model.flow.ancestors(inner) | {value for part in inner for value in part.outputs}


def _may_fail(node: Node) -> bool:
    is_untyped = any(value.shape is None for value in node.outputs) and all(v.shape is not None for v in node.reads())
    return is_untyped or any(constraint.is_violated for constraint in size_constraints(node))
