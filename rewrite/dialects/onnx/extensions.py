"""The uses that an operator gained at some opset, where its signature does not show them.

An older opset may accept such a node and compute something else. Each test reads a canonical form, and is true unless
the node is known to do without the extension.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from rewrite.dialects.onnx.operand_queries import operand, small_constant
from rewrite.dialects.onnx.schemas import schema
from rewrite.graph import sizes
from rewrite.graph.nodes import Node, Value
from rewrite.graph.tensor import is_integer


class Extension(NamedTuple):
    since: int
    use: str  # as a phrase to follow the operator's name
    is_used: Callable[[Node], bool]


_EXTENSIONS: dict[str, list[Extension]] = {}


def used_since(node: Node, older: int, newer: int) -> Iterator[Extension]:
    """The extensions that the node may use, of those that the newer opset has and the older lacks."""
    return (each for each in _EXTENSIONS.get(node.op, ()) if older < each.since <= newer and each.is_used(node))


def _extension(*ops: str, since: int, use: str) -> Callable[[Callable[[Node], bool]], Callable[[Node], bool]]:
    def register(is_used: Callable[[Node], bool]) -> Callable[[Node], bool]:
        for op in ops:
            _EXTENSIONS.setdefault(op, []).append(Extension(since, use, is_used))
        return is_used

    return register


def _shape(node: Node, slot: int = 0) -> sizes.Shape | None:
    value = operand(node, slot)
    return value.shape if value else None


# These were valid earlier, but ONNX Runtime would not load them.
@_extension("Max", "Min", "MaxPool", since=8, use="of float64")
@_extension("Clip", since=12, use="of float64")
@_extension("GridSample", since=20, use="of float64")
def _is_double(node: Node) -> bool:
    return node.outputs[0].dtype == "float64"


@_extension("DepthToSpace", since=13, use="of integers")
def _is_integral(node: Node) -> bool:
    return is_integer(node.outputs[0].dtype)


@_extension("Attention", since=24, use="with a mask that may be shorter than the keys")
def _has_short_mask(node: Node) -> bool:
    if operand(node, 3) is None:
        return False
    mask, keys, past = _shape(node, 3), _shape(node, 1), _shape(node, 4) if operand(node, 4) else (0, 0)
    return not (mask and keys and past and sizes.equal(mask[-1], keys[-2] + past[-2]))


@_extension("ConvTranspose", since=11, use="that works out its own pads")
def _has_implicit_pads(node: Node) -> bool:
    """The older text puts an odd pad at the other end."""
    return node.canonical_attributes["auto_pad"].startswith("SAME") or bool(node.canonical_attributes["output_shape"])


@_extension("Dropout", since=12, use="whose mask is read")
def _has_mask(node: Node) -> bool:
    return len(node.outputs) > 1


@_extension("Gather", "ScatterElements", since=11, use="with a negative index")
def _has_negative_index(node: Node) -> bool:
    """Computed indices pass: the older text is silent on their sign, and exporters always wrote them so."""
    indices = small_constant(operand(node, 1))
    return indices is not None and bool((indices < 0).any())


@_extension("Gemm", since=29, use="of more or fewer than two axes")
def _is_batched(node: Node) -> bool:
    return len(_shape(node) or ()) != 2


@_extension("GridSample", since=20, use="of more or fewer than four axes")
def _is_not_planar(node: Node) -> bool:
    return len(_shape(node) or _shape(node, 1) or ()) != 4


@_extension("If", since=11, use="whose branches may give different shapes")
def _has_unlike_branches(node: Node) -> bool:
    pairs = zip(*(body.outputs for body in node.bodies.values()))
    return any(a.shape is not None and b.shape is not None and sizes.shapes_differ(a.shape, b.shape) for a, b in pairs)


@_extension("If", "Loop", since=13, use="that passes on a sequence")
@_extension("Identity", since=14, use="of a sequence")
def _passes_sequence(node: Node) -> bool:
    return any(_is_container(value, "sequence") for value in node.outputs)


@_extension("If", "Loop", since=14, use="whose body returns a sequence unchanged")
def _copies_sequence(node: Node) -> bool:
    """Such a result is written with an Identity."""
    unchanged = (value for body in node.bodies.values() for value in body.outputs if value.producer not in body.nodes)
    return any(_is_container(value, "sequence") for value in unchanged)


@_extension("If", "Loop", "Identity", since=16, use="that passes on an optional")
def _passes_optional(node: Node) -> bool:
    return any(_is_container(value, "optional") for value in node.outputs)


@_extension("OptionalGetElement", "OptionalHasElement", since=18, use="of what is no optional")
def _reads_plain_value(node: Node) -> bool:
    value = operand(node, 0)
    return value is None or not _is_container(value, "optional")


def _is_container(value: Value, kind: str) -> bool:
    """Whether the value is a sequence or an optional, as `kind` asks. Such a value has no element type."""
    while value.dtype is None:
        if declared := getattr(value.source, "type", None):
            return declared.HasField(f"{kind}_type")
        maker = value.producer
        if maker is None:
            return False
        if maker.bodies:
            slot = maker.outputs.index(value) - len(maker.outputs)  # a Loop's body returns its condition first
            value = next(iter(maker.bodies.values())).outputs[slot]
        elif maker.op == "Identity":
            value = maker.reads()[0]
        else:
            found = schema(maker.op)
            gives_no_tensor = found is not None and found.allowed[found.output_variables[0]] == {"other"}
            return gives_no_tensor and (maker.op == "Optional") == (kind == "optional")
    return False


@_extension("Loop", since=11, use="without state")
def _has_no_state(node: Node) -> bool:
    return len(node.inputs) < 3


@_extension("MaxPool", "AveragePool", since=22, use="that may drop a window which starts in the padding")
def _drops_last_window(node: Node) -> bool:
    settings, shape = node.canonical_attributes, _shape(node)
    if not settings["ceil_mode"] or settings["auto_pad"].startswith("SAME"):
        return False
    count = len(settings["kernel_shape"])
    pads, lengths = settings["pads"] or (0,) * 2 * count, shape[2:] if shape else [sizes.unknown()] * count
    for length, kernel, stride, dilation, before, after in zip(
        lengths, settings["kernel_shape"], settings["strides"], settings["dilations"], pads, pads[count:]
    ):
        span = (kernel - 1) * dilation + 1
        last_start = sizes.ceil_divide(length + before + after - span, stride) * stride
        if after + stride > span and not sizes.at_most(last_start + 1, length + before):
            return True
    return False


@_extension("Mod", since=28, use="of floats that rounds down")
def _floors_floats(node: Node) -> bool:
    return not node.canonical_attributes["fmod"] and not is_integer(node.outputs[0].dtype)


@_extension("QuantizeLinear", "DequantizeLinear", since=13, use="with a list of scales")
def _is_per_axis(node: Node) -> bool:
    return _shape(node, 1) != ()


@_extension("Resize", since=10, use="that may shrink")
def _may_shrink(node: Node) -> bool:
    scales = small_constant(operand(node, 2))
    return scales is None or bool((scales < 1).any())


@_extension("Scan", since=9, use="without a batch axis")
def _always(node: Node) -> bool:
    return True


@_extension("Scan", since=11, use="with a negative axis")
def _scans_negative_axis(node: Node) -> bool:
    return any(axis < 0 for name in ("scan_input_axes", "scan_output_axes") for axis in node.attributes.get(name, ()))


@_extension("Split", since=18, use="into parts that may be unequal")
def _may_be_uneven(node: Node) -> bool:
    if operand(node, 1):
        return False
    shape = _shape(node)
    return not (shape and sizes.equal(shape[node.canonical_attributes["axis"]] % len(node.outputs), 0))
