"""Planning a change. A plan is checked here, and the graph stays as it is until the editor commits it."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

from rewrite.dialects.base import Dialect
from rewrite.errors import Declined
from rewrite.graph import sizes
from rewrite.graph.dataflow import depends_on
from rewrite.graph.model import Model
from rewrite.graph.nodes import Node, Value
from rewrite.graph.order import detached_nodes, topological_sort
from rewrite.graph.tensor import SMALL


class Update(NamedTuple):
    """What a node that stays in place is to have from now on."""

    inputs: Sequence[Value | None]
    control_inputs: Sequence[Value] = ()
    attributes: Mapping[str, Any] | None = None  # None keeps those that it has
    source: Any = None  # the frontend's record for the new attributes, if it has one


class Edit(NamedTuple):
    """One change to a graph."""

    root: Node  # where it happens; new nodes join this node's graph
    replaced: Mapping[Value, Value] = MappingProxyType({})  # the uses of each key move to its value
    built: Sequence[Node] = ()  # the new nodes, in topological order
    matched: Collection[Node] = ()  # the nodes that a rule's pattern covers
    updated: Mapping[Node, Update] = MappingProxyType({})
    deleted: Collection[Node] = ()  # nodes that go once nothing reads them, even if they have side effects
    changes_results: bool = False  # on purpose, so what is known of the old values need not hold for the new ones


def plan_replacement(
    model: Model,
    dialect: Dialect,
    root: Node,
    replacements: Mapping[Value, Value],
    matched: Collection[Node] = (),
    also_built: Sequence[Node] = (),
) -> Edit | None:
    """Plan to put each new value in its old one's place. Return None if that changes nothing; raise Declined if unsafe.

    New nodes are found from the values that they compute. `also_built` names any that nothing reads.
    """
    replaced: dict[Value, Value] = {}
    new_outputs: set[Value] = set()
    for old, new in replacements.items():
        if new is old or not old.readers:
            continue
        if new.dtype != old.dtype or new.shape != old.shape:
            check_type(old, new)
        if _is_output(model, old):
            if new in new_outputs or not _can_become_output(model, new, old):
                if _is_already_copy(old, new, dialect):
                    continue
                new = _copy(new, model.is_named(old), dialect)
            new_outputs.add(new)
        replaced[old] = new
    if not replaced:
        return None
    built = detached_nodes(replaced.values())
    if also_built:
        built = topological_sort([*also_built, *built], lambda node: node.graph is None)
    edit = Edit(root, replaced, built, matched)
    if len(matched) > 1:
        _check_cycles(edit)
    if matched:
        _inherit_control_inputs(edit)
    return edit


def check_type(old: Value, new: Value) -> None:
    if old.dtype and new.dtype and old.dtype != new.dtype:
        raise Declined(f"the result would be {new.dtype}, where it was {old.dtype}")
    if old.shape is not None and new.shape is not None and sizes.shapes_differ(old.shape, new.shape):
        raise Declined(f"the result's shape would be {list(new.shape)}, where it was {list(old.shape)}")


def _is_output(model: Model, value: Value) -> bool:
    graph = value.producer.graph if value.producer else None
    return (graph is not None and graph.sink in value.readers) or model.is_named(value)


def _can_become_output(model: Model, new: Value, old: Value) -> bool:
    """An output takes the old value's name, so it must belong to the same graph and not be another output."""
    graph = old.producer.graph if old.producer else None
    if new.producer is None:
        return new.tensor is not None and graph is model.graph and not new.readers
    return new.producer.graph in (None, graph) and not _is_output(model, new)


def _is_already_copy(old: Value, new: Value, dialect: Dialect) -> bool:
    """Whether `old` is a copy of `new`, or of what `new` copies, so that a new copy would change nothing."""
    copier = old.producer
    if copier is None or (copier.dialect, copier.op) != (dialect.name, dialect.identity):
        return False
    return copier.inputs == [new] or (new.producer is not None and new.producer.inputs == copier.inputs)


def _copy(value: Value, may_be_constant: bool, dialect: Dialect) -> Value:
    if value.tensor and value.tensor.nbytes <= SMALL and may_be_constant:
        return Value.constant(value.tensor)
    node = dialect.build(dialect.identity, [value], {}, 1)
    dialect.refresh(node)
    return node.outputs[0]


def _check_cycles(edit: Edit) -> None:
    """A result may read a replaced value itself, whose node then stays, and what is computed from an earlier one."""
    roots = {old.producer for old in edit.replaced if old.producer}
    if not _needs(edit.replaced.values(), edit.built, roots):
        return
    for old, new in edit.replaced.items():
        later = {root for root in roots if not old.producer or root.order >= old.producer.order}
        if _needs([new], detached_nodes([new]), roots, later):
            raise Declined("a result needs one of the values that it replaces, which would make a cycle")


def _needs(results: Iterable[Value], built: Iterable[Node], roots: set[Node], targets: set[Node] | None = None) -> bool:
    """Whether the results are computed from a root that they do not just read, or from one of those targeted."""
    needed = list(results)
    for value in (value for node in built for value in node.reads()):
        needed += value.producer.reads() if value.producer and value.producer in roots else [value]
    return depends_on([value for value in needed if value.producer and value.producer.graph], targets or roots)


def _inherit_control_inputs(edit: Edit) -> None:
    """Make the new nodes wait for whatever the matched nodes waited for."""
    awaited = [value for node in edit.matched for value in node.control_inputs if value.producer not in edit.matched]
    if awaited:
        if not all(new.producer in edit.built for new in edit.replaced.values()):
            raise Declined("a control edge would be lost")
        for node in edit.built:
            node.control_inputs = list(dict.fromkeys(awaited))
