"""What is known of a value."""

from typing import Any

import ml_dtypes

from rewrite.dialects.base import Type
from rewrite.errors import Unknown, UnknownSize
from rewrite.graph import sizes
from rewrite.graph import tensor as tensors
from rewrite.graph.lookahead import count_exits, readers_below, sources_above
from rewrite.graph.nodes import Node, Value
from rewrite.graph.sizes import Size
from rewrite.language.evaluate import values
from rewrite.language.evaluate.functions.registry import CONSTANTS, builtin, nonlocal_builtin
from rewrite.language.evaluate.values import is_tensor, items, names_of, plain, same, stored
from rewrite.support import limits, wildcards


@builtin
def shape(x: Any) -> tuple:
    """The list of x's sizes, which may be symbolic."""
    found = x.shape if is_tensor(x) else stored(x).shape
    if found is None:
        raise UnknownSize(f"the rank of {x} is unknown")
    return found


@builtin
def rank(x: Any) -> int:
    """How many axes x has."""
    return len(shape(x))


@builtin
def size(x: Any) -> sizes.Dim:
    """How many elements x has."""
    return sizes.product(shape(x))


@builtin
def dtype(x: Any) -> str:
    """x's element type, such as `float32`."""
    found = x.dtype if isinstance(x, Value | tensors.Tensor) else tensors.type_name(stored(x).dtype)
    if found is None:
        raise Unknown(f"the element type of {x} is unknown")
    return found


@builtin
def is_float(x: Any) -> bool:
    """Whether a value or a type is floating-point."""
    return tensors.is_float(x if isinstance(x, str) else dtype(x))


@builtin
def is_integer(x: Any) -> bool:
    """Whether a value or a type is integral."""
    return tensors.is_integer(x if isinstance(x, str) else dtype(x))


@builtin
def holds(wider: str, narrower: str) -> bool:
    """Whether every number of the second type is exactly a number of the first."""
    if narrower == "bool" or wider == narrower:
        return wider in CONSTANTS and wider != "string"
    if not {wider, narrower} <= CONSTANTS.keys() - {"string", "bool"}:
        return False
    if is_float(wider):
        room = tensors.float_info(wider)
        if is_float(narrower):
            return bool(room.nmant >= (need := tensors.float_info(narrower)).nmant and room.nexp >= need.nexp)
        return ml_dtypes.iinfo(narrower).bits <= room.nmant + 1
    if not is_integer(narrower):
        return False
    room, need = ml_dtypes.iinfo(wider), ml_dtypes.iinfo(narrower)
    return bool(room.min <= need.min and need.max <= room.max)


@builtin
def is_const(x: Any) -> bool:
    """Whether x is a constant, or a number or list with no symbolic size in it."""
    if isinstance(x, tuple):
        return all(map(is_const, x))
    return x.tensor is not None if isinstance(x, Value) else x is not None and not isinstance(x, Size)


@builtin
def contents(x: Any) -> Any:
    """The elements of a constant, or of a small tensor that is computed from shapes, as numbers and sizes."""
    if isinstance(x, Value) and x.tensor is None and x.contents is not None:
        return values.nested_tuples(x.contents.tolist())
    return plain(x)


@builtin
def item(x: Any) -> Any:
    """The only element of x."""
    if not same(count := size(x), 1):
        raise Unknown(f"{values.describe(x)} has {count} elements, not one")
    found = contents(x)
    while isinstance(found, tuple):
        (found,) = found
    return found


@nonlocal_builtin
def readers(x: Value) -> tuple:
    """The operator of each node that reads x, with "output" if x is an output. Unknown past 1,000 readers."""
    if len(_in_graph(x).readers) > limits.READERS:
        raise Unknown(f"{x} has more than {limits.READERS:,} readers")
    return tuple([reader.op for reader in x.readers])


@nonlocal_builtin
def named(x: Value, name: str) -> bool:
    """Whether x, or the node that computes it, has this name. `*` stands for any text."""
    if not isinstance(x, Value | None) or not isinstance(name, str):
        raise TypeError("named takes a value of the graph and a string")
    return x is not None and any(wildcards.matches(name, own) for own in names_of(x))


@nonlocal_builtin
def inputs(x: Value) -> tuple:
    """The inputs of the graph that computes x; none if x is itself an input or a constant."""
    graph = x.producer.graph if isinstance(x, Value) and x.producer else None
    return tuple(graph.inputs) if graph else ()


@nonlocal_builtin
def input_with(sizes: tuple, x: Value) -> Value | None:
    """The first of `inputs(x)` that surely has these sizes on neighbouring axes; none if there is no such input."""
    wanted = tuple(items(sizes))
    for entry in inputs(x):
        found = entry.shape or ()
        if wanted[0] in found and any(found[i : i + len(wanted)] == wanted for i in range(len(found))):
            return entry
    return None


@nonlocal_builtin
def exits(x: Value, through: tuple, boundary: str) -> int:
    """Of the region of `through` operators below x, how many values would leave it other than into `boundary`.

    A node joins the region only if all that it reads is constant or comes from a `boundary` node by such operators.
    Unknown if that takes a look at more than 200 nodes.
    """
    return count_exits(_in_graph(x), frozenset(through), boundary)


@nonlocal_builtin
def feeds(x: Value, targets: tuple, through: tuple, or_integer: bool = False) -> bool:
    """Whether one of the target operators reads x, directly or downstream by `through` operators.

    With `or_integer`, a `through` operator that does not give a float counts as a target too.
    Unknown if that takes a look at more than 200 nodes.
    """
    wanted, passed = frozenset(targets), frozenset(through)
    return any(
        node.op in wanted or (or_integer and node.op in passed and not tensors.is_float(node.outputs[0].dtype))
        for node in readers_below(_in_graph(x), passed)
    )


@nonlocal_builtin
def follows_weights(x: Value) -> bool:
    """Whether x is computed from a constant of floats or bytes that has two long axes, such as a matrix or a filter.

    Unknown if that takes a look at more than 200 nodes.
    """
    constants = (value for value in sources_above(_in_graph(x), lambda node: True) if value.tensor)
    numbers = (value for value in constants if is_float(value) or value.dtype in ("int8", "uint8"))
    return any(sum(size != 1 for size in value.shape or ()) > 1 for value in numbers)


@nonlocal_builtin
def stays_finite(x: Any, after: tuple, through: tuple, by_constants: tuple = (), bound: Any = None) -> bool:
    """Whether floats reach x only from `after` operators and constants far from overflow, by way of `through` ones.

    A `by_constants` operator counts as a `through` one if its second operand is a constant without a 0.
    With a `bound`, constants may have any magnitude up to that.
    Unknown if that takes a look at more than 200 nodes.
    """

    def passes(node: Node) -> bool:
        is_safe = node.op in through or (node.op in by_constants and bool(stored(node.inputs[1]).all()))
        return is_safe and is_float(node.outputs[0])

    def is_finite(value: Value) -> bool:
        if value.tensor and is_float(value):
            most = abs(value.tensor.array()).max(initial=0)
            return bool(most < tensors.float_info(dtype(value)).max / 4 if bound is None else float(most) <= bound)
        return not is_float(value) or (value.producer is not None and value.producer.op in after)

    return all(map(is_finite, sources_above(_in_graph(x), passes)))


def _in_graph(x: Any) -> Value:
    if not isinstance(x, Value):
        raise TypeError("only a value of the graph has readers")
    return x


@builtin
def default(x: Any, otherwise: Any) -> Any:
    """x, unless it is absent."""
    return otherwise if x is None else x


@builtin
def like(x: Any) -> Type:
    """In an `op` declaration: a result of x's type and shape."""
    return Type(x.dtype, x.shape) if isinstance(x, Value) else Type()


@builtin
def typed(element_type: str, sizes: tuple | None = None) -> Type:
    """In an `op` declaration: a result of this type and shape."""
    is_type = element_type in (*CONSTANTS, "complex64", "complex128")
    if not is_type or not all(isinstance(size, int | Size | None) for size in sizes or ()):
        raise TypeError("typed takes an element type and a list of sizes")
    return Type(element_type, sizes)


@builtin
def broadcast(*shapes: tuple) -> tuple:
    """The shape that these shapes broadcast to."""
    return sizes.broadcast_shapes(map(tuple, map(items, shapes)))
