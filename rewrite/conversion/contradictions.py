"""Finds the nodes that cannot run at the sizes that their operands have."""

from collections.abc import Hashable, Iterator
from contextlib import suppress
from math import prod

from rewrite.conversion.resizing.axis_maps import RECURRENT, indexed_axes
from rewrite.conversion.semantics import LoweringSemantics
from rewrite.dialects.base import SizeConstraint
from rewrite.dialects.onnx.constraints import size_constraints
from rewrite.dialects.onnx.inference import INVALID
from rewrite.dialects.onnx.operand_queries import dims, numbers, operand, shape, small_constant
from rewrite.dialects.onnx.validity import objection
from rewrite.graph.nodes import Node, Value
from rewrite.graph.order import detached_nodes
from rewrite.graph.signature import signature
from rewrite.graph.sizes import Dim, Shape, at_most, is_static
from rewrite.rewriting.editor import Editor

_RUN_WHEN_EMPTY = ("TopK", "GatherND")  # ONNX's inference refuses a count of 0 there, but runtimes take it


def first_contradiction(editor: Editor, in_bodies: bool = False) -> tuple[Node, str] | None:
    """The first node that is read and cannot run, with the reason. By default it looks at the top level alone."""
    for node in _live_nodes(editor, in_bodies):
        semantics = editor.dialects[node.dialect].semantics
        parts = detached_nodes(semantics.lower(node).values()) if isinstance(semantics, LoweringSemantics) else [node]
        if reason := next(filter(None, map(contradiction, parts)), None):
            return node, reason
    return None


def first_misfit(editor: Editor, in_bodies: bool = False) -> tuple[Node, str] | None:
    """The first node that ONNX refuses for its operands' shapes, as for an axis beyond their rank, with the reason."""
    if opset := editor.model.format.opset:
        kinds: dict[Hashable, Node] = {}
        for node in _live_nodes(editor, in_bodies):
            if kinds.setdefault(signature(node), node) is node and (reason := misfit(node, opset)):
                return node, reason
    return None


def _live_nodes(editor: Editor, in_bodies: bool) -> list[Node]:
    return [node for node in editor.infer_types() if (in_bodies or node.graph is editor.model.graph) and node.is_read()]


def misfit(node: Node, opset: int) -> str | None:
    """Why ONNX refuses a standard node, unless it would do so for any operands of these types."""
    if "." in node.op or (node.op in _RUN_WHEN_EMPTY and has_empty_tensor(node)):
        return None
    if not (reason := objection(node, opset)):
        return None
    shapeless = [value and Value(None, value.dtype) for value in node.inputs]
    draft = Node(node.dialect, node.op, shapeless, [Value(value.name) for value in node.outputs], node.attributes)
    return None if objection(draft, opset) else f"does not suit its operands: {reason}"


def has_empty_tensor(node: Node) -> bool:
    """Whether an operand or a result is known to be empty."""
    if node.op == "TopK" and (count := small_constant(operand(node, 1))) is not None and not count.any():
        return True
    return any(0 in (value.shape or ()) for value in (*node.reads(), *node.outputs))


def contradiction(node: Node) -> str | None:
    """Why an ONNX node whose types are inferred fails in every run, if it is known to."""
    constraints = size_constraints(node)
    with suppress(*INVALID):
        for constraint in _further_constraints(node) if not node.opaque else ():
            constraints.append(constraint)
    if broken := next((constraint for constraint in constraints if constraint.is_violated), None):
        shapes = ", ".join(str(list(value.shape)) for value in node.reads()[:4] if value.shape is not None)
        return f"needs a size of {broken.right} where it gets {broken.left}; its operands are {shapes}"
    return None


def _further_constraints(node: Node) -> Iterator[SizeConstraint]:
    """Those that the engine has no use for, as they never show that two open sizes are equal."""
    op, settings = node.op, node.canonical_attributes
    if op == "Reshape" and node.outputs[0].shape is not None:
        yield SizeConstraint(prod(shape(node)), prod(node.outputs[0].shape))
    elif op == "Expand":
        yield from _broadcast(shape(node), tuple(dims(node, 1)))
    elif op in ("LayerNormalization", "RMSNormalization"):
        yield from _broadcast(shape(node), shape(node, 1))
    elif op == "Conv" and settings["pads"]:
        pads, lengths = settings["pads"], shape(node)[2:]
        for axis, (length, kernel, dilation) in enumerate(zip(lengths, shape(node, 1)[2:], settings["dilations"])):
            yield from _at_least(length + pads[axis] + pads[axis + len(lengths)], (kernel - 1) * dilation + 1)
    elif op == "Gather":
        yield from _at_least(shape(node)[settings["axis"]], max(max(n + 1, -n) for n in numbers(node, 1)))
    elif op == "TopK":
        yield from _at_least(shape(node)[settings["axis"]], *dims(node, 1))
    elif op == "SpaceToDepth" and is_static(shape(node)[2:]):
        yield from (SizeConstraint(length, length + -length % settings["blocksize"]) for length in shape(node)[2:])
    elif op == "ScatterND":
        yield from map(SizeConstraint, (*shape(node, 1)[:-1], *shape(node)[indexed_axes(node).stop :]), shape(node, 2))
    elif op == "GridSample":
        yield SizeConstraint(shape(node)[0], shape(node, 1)[0])
    elif op in RECURRENT:
        batch = 0 if settings.get("layout") else 1
        yield SizeConstraint(shape(node)[2], shape(node, 1)[2])
        yield from (SizeConstraint(shape(node)[batch], shape(node, s)[batch]) for s in (5, 6) if operand(node, s))


def _broadcast(left: Shape, right: Shape) -> Iterator[SizeConstraint]:
    return (SizeConstraint(a, b, may_broadcast=True) for a, b in zip(reversed(left), reversed(right)))


def _at_least(size: Dim, least: Dim) -> Iterator[SizeConstraint]:
    if at_most(least, size) is False:
        yield SizeConstraint(size, least)
