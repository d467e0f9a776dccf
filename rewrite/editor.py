"""The only code that changes a graph on behalf of a rule or a step. It refuses what would harm the model."""

from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

from rewrite.errors import Declined
from rewrite.graph import sizes
from rewrite.graph.dataflow import depends_on
from rewrite.graph.model import Model, Names
from rewrite.graph.nodes import Node, Value
from rewrite.graph.order import needs, uninserted
from rewrite.graph.tensor import SMALL
from rewrite.ops.dialect import Dialect

_FREE = 64  # bytes: a constant this small takes no more room than a node
_FEW_READERS = 8  # no pattern covers more readers of one value, so no match can come of one fewer


class Edit(NamedTuple):
    root: Node
    replaced: dict[Value, Value]
    built: list[Node]  # upstream first
    matched: Collection[Node]


class Editor:
    def __init__(self, model: Model, dialects: dict[str, Dialect], allowance: float) -> None:
        self.model, self.dialects = model, dialects
        self.allowance = allowance  # the bytes by which constants may still grow
        self.touched: list[Node] = []  # whose surroundings the last edit changed

    def is_named(self, value: Value) -> bool:
        """Whether users know the value by its name."""
        return self.model.graph.sink in value.readers or self.model.kept.sink in value.readers

    def plan(self, root: Node, wishes: dict[Value, Value], matched: Collection[Node], dialect: Dialect) -> Edit | None:
        """None if nothing would change. Raises Declined."""
        replaced: dict[Value, Value] = {}
        claimed: set[Value] = set()
        for old, new in wishes.items():
            if new is old or not old.readers:
                continue
            if new.dtype != old.dtype or new.shape != old.shape:
                _check_type(old, new)
            if self._is_output(old):
                if new in claimed or not self._can_stand_for(new, old):
                    maker = old.producer
                    if (
                        maker
                        and (maker.dialect, maker.op) == (dialect.name, dialect.identity)
                        and self._is_copy(old, new)
                    ):
                        continue
                    new = self._copy(new, old, dialect)
                claimed.add(new)
            replaced[old] = new
        if not replaced:
            return None
        edit = Edit(root, replaced, uninserted(replaced.values()), matched)
        if len(matched) > 1:
            self._check_cycles(edit)
        if matched:
            self._carry_control_edges(edit)
        return edit

    def check_growth(self, edit: Edit) -> None:
        reads = [*edit.replaced.values(), *(value for node in edit.built for value in node.reads())]
        added = _bytes_of(value for value in set(reads) if not value.readers)
        if (
            added
            and added > self.allowance
            and (net := added - self.bytes_freed(edit.replaced, reads)) > max(self.allowance, 0)
        ):
            raise Declined(too_much_growth(net))

    def bytes_freed(self, going: Collection[Value], staying: Iterable[Value] = ()) -> int:
        """Of the constants that nothing would read if these values were not read."""
        unread, needed = set(going), set(staying)
        left: dict[Value, int] = {}
        pending, doomed = [value.producer for value in going], set()
        while pending:
            node = pending.pop()
            if (
                node is None
                or node in doomed
                or any(v in needed or (v.readers and v not in unread) for v in node.outputs)
            ):
                continue
            doomed.add(node)
            for value in set(node.reads()):
                left[value] = left.get(value, len(value.readers)) - 1
                if not left[value]:
                    unread.add(value)
                    pending.append(value.producer)
        return _bytes_of(unread - needed)

    def commit(self, edit: Edit) -> list[Node]:
        """Returns the nodes that went."""
        root, replaced, built, matched = edit
        flow, graph = self.model.flow, root.graph
        assert graph
        self.touched = list(built)
        roots = [old.producer for old in replaced if old.producer]
        for node in (node for node in built if self.dialects[node.dialect].names_layers):
            same = [old for old in matched if (old.dialect, old.op) == (node.dialect, node.op)]
            node.name = same[0].name if len(same) == 1 else node.name
        for old, new in replaced.items():
            self._hand_over(old, new)
        if built:
            earliest = min(node.order for node in roots)
            for node in built:
                node.order = max([earliest, *(value.producer.order for value in node.reads() if value.producer)])
                self._name(node, root)
                self.allowance -= _bytes_of(value for value in set(node.reads()) if not value.readers)
                flow.insert(node, graph)
        sparing = set(built)
        for old, new in replaced.items():
            if new.tensor and not new.readers:
                self.allowance -= _bytes_of([new])
            self.touched += flow.redirect(old, new, sparing)
            if old.readers and old.name == new.name:  # the right side reads what it replaces
                old.name = self._names.claim(old.name or root.op)
        return self.release(roots, {*roots, *matched})

    def release(self, nodes: list[Node], condemned: Collection[Node] = ()) -> list[Node]:
        """Delete those that are unread, and whatever that leaves unread. Only the condemned may have effects."""
        removed = []
        while nodes:
            node = nodes.pop()
            if node.graph is None:
                continue
            if node.is_read():
                if len(node.outputs) > 1:
                    self.touched.append(node)
                continue
            if node not in condemned and not self.dialects[node.dialect].is_removable(node):
                continue
            reads = needs(node)
            removed += [node, *node.inner_nodes()]
            self.model.flow.delete(node)
            for value in dict.fromkeys(reads):
                if value.producer:
                    nodes.append(value.producer)
                elif value.tensor is None or value.tensor.nbytes <= _FREE:
                    continue
                elif not value.readers:
                    self.allowance += value.tensor.nbytes
                if len(value.readers) <= _FEW_READERS:
                    self.touched += value.readers
        return removed

    def _is_output(self, value: Value) -> bool:
        graph = value.producer.graph if value.producer else None
        return (graph is not None and graph.sink in value.readers) or self.is_named(value)

    def _can_stand_for(self, new: Value, old: Value) -> bool:
        """An output must be its graph's own value, and no other output."""
        graph = old.producer.graph if old.producer else None
        if new.producer is None:
            return new.tensor is not None and graph is self.model.graph and not new.readers
        return new.producer.graph in (None, graph) and not self._is_output(new)

    def _is_copy(self, old: Value, new: Value) -> bool:
        """Whether old, the result of a copy, would gain nothing by copying new instead."""
        assert old.producer
        return old.producer.inputs == [new] or (new.producer is not None and new.producer.inputs == old.producer.inputs)

    def _copy(self, value: Value, old: Value, dialect: Dialect) -> Value:
        if value.tensor and value.tensor.nbytes <= SMALL and self.is_named(old):
            return Value.constant(value.tensor)
        node = dialect.build(dialect.identity, [value], {}, 1)
        dialect.refresh(node)
        return node.outputs[0]

    def _check_cycles(self, edit: Edit) -> None:
        """New nodes may read a root itself, which then stays, but nothing that is computed from one."""
        roots = {old.producer for old in edit.replaced if old.producer}
        needed = list(edit.replaced.values())
        for value in (value for node in edit.built for value in node.reads()):
            needed += value.producer.reads() if value.producer and value.producer in roots else [value]
        if depends_on([value for value in needed if value.producer and value.producer.graph], roots):
            raise Declined("a result needs one of the values that it replaces, which would make a cycle")

    def _carry_control_edges(self, edit: Edit) -> None:
        after = [value for node in edit.matched for value in node.after if value.producer not in edit.matched]
        if after:
            producers = [new.producer for new in edit.replaced.values()]
            if not all(producer in edit.built for producer in producers):
                raise Declined("a control edge would be lost")
            for node in edit.built:
                node.after = list(dict.fromkeys(after))

    def _hand_over(self, old: Value, new: Value) -> None:
        """The two are equal in every run, so what was known of one holds for the other."""
        fresh = new.producer.graph is None if new.producer else new.tensor is not None and not new.readers
        if self.is_named(old) or (fresh and not new.name):
            new.name = old.name
            if new.producer:
                new.source = old.source
                if fresh and old.producer and not new.producer.name and new is new.producer.outputs[0]:
                    new.producer.name = old.producer.name
        if new.producer and fresh:
            new.dtype = new.dtype or old.dtype
            if old.shape is not None and new.shape != old.shape:
                new.shape = old.shape if new.shape is None else tuple(map(sizes.plainer, old.shape, new.shape))
            if new.contents is None:
                new.contents = old.contents

    def _name(self, node: Node, root: Node) -> None:
        stem = f"{root.label[:200]}_{node.op.rpartition('.')[2]}"
        for value in node.outputs:
            if value.name is None:
                value.name = self._names.claim(stem)
        if root.name and not node.name:
            node.name = node.outputs[0].name or "" if node.outputs else ""
        for slot, read in enumerate(node.inputs):
            if read and read.name is None:
                read.name = self._names.claim(f"{node.label[:200]}_{slot}")

    @cached_property
    def _names(self) -> Names:
        return Names(vertex.name for vertex in self.model.flow)


def too_much_growth(added: int) -> str:
    return f"it would add {added:,} bytes of constants, which is more than --max-growth leaves"


def _bytes_of(values: Iterable[Value]) -> int:
    return sum(value.tensor.nbytes for value in values if value.tensor and value.tensor.nbytes > _FREE)


def _check_type(old: Value, new: Value) -> None:
    if old.dtype and new.dtype and old.dtype != new.dtype:
        raise Declined(f"the result would be {new.dtype}, where it was {old.dtype}")
    if old.shape is not None and new.shape is not None and _differ(old.shape, new.shape):
        raise Declined(f"the result's shape would be {list(new.shape)}, where it was {list(old.shape)}")


def _differ(a: Sequence[sizes.Dim], b: Sequence[sizes.Dim]) -> bool:
    return len(a) != len(b) or any(sizes.equal(m, n) is False for m, n in zip(a, b))
