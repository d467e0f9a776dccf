"""The only code that changes a graph once it is read. It keeps the IR's invariants, the names and the budget."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property
from heapq import heappop, heappush
from math import inf
from typing import NamedTuple

from rewrite.dialects.base import Dialect
from rewrite.graph import sizes
from rewrite.graph.dataflow import successors
from rewrite.graph.model import Model
from rewrite.graph.names import Names
from rewrite.graph.nodes import Graph, Node, Value
from rewrite.graph.order import reads_with_bodies, renumber
from rewrite.graph.tensor import Tensor
from rewrite.rewriting.edit import Edit
from rewrite.rewriting.growth import GrowthBudget, bytes_in
from rewrite.rewriting.size_names import SizeNames

_FEW_READERS = 8  # when a value loses a reader, the others are revisited only if there are at most this many
_LONGEST_STEM = 200  # characters of an old name that a new one starts with


class Committed(NamedTuple):
    removed: list[Node]
    touched: list[Node]  # the nodes at which a rule may now match that did not before


class Editor:
    def __init__(self, model: Model, dialects: Mapping[str, Dialect], max_growth: float = inf) -> None:
        self.model, self.dialects, self.budget = model, dialects, GrowthBudget(max_growth)
        self.old_input_shapes: dict[Value, sizes.Shape | None] = {}  # of the inputs that the user gave new ones
        self._flow = model.flow
        self._size_names: SizeNames | None = None  # made when it is needed, and dropped when the inputs change

    # Rewrites

    def commit(self, edit: Edit) -> Committed:
        """Carry out a planned edit, and delete the code that it leaves dead. This cannot fail."""
        roots = [old.producer for old in edit.replaced if old.producer]
        if edit.matched:
            self._inherit_node_names(edit)
        reshaped = [old for old, new in edit.replaced.items() if edit.changes_results and self._differs(old, new)]
        invalidated = self._invalidate_from(reshaped) if reshaped else []
        for old, new in edit.replaced.items():
            self._inherit_name_and_type(old, new)
        touched = self._insert(edit, min((node.order for node in roots), default=0)) if edit.built else []
        built = set(touched)
        touched += invalidated
        for old, new in edit.replaced.items():
            if new.tensor and not new.readers:
                self.budget.remaining -= bytes_in([new])
            touched += self._flow.redirect(old, new, except_for=built)
            if old.readers and old.name == new.name:  # the right side reads the value that it replaces
                old.name = self._names.claim(old.name or edit.root.op)
        suspects = [*roots, *edit.deleted]
        for node, update in edit.updated.items():
            producers = [value.producer for value in node.reads() if value.producer]
            self._flow.rewire(node, update.inputs, update.control_inputs)
            if update.attributes is not None:
                node.attributes, node.source = update.attributes, update.source
            suspects += producers
            touched += [node, *producers]
        removed = self._delete_dead(suspects, {*roots, *edit.matched, *edit.deleted}, touched)
        return Committed(removed, touched)

    def merge_constant(self, duplicate: Value, kept: Value) -> list[Node]:
        """Make the readers of a constant read an equal one, and return them."""
        self.budget.remaining += bytes_in([duplicate])
        return self._flow.redirect(duplicate, kept)

    def is_dead(self, node: Node) -> bool:
        """Whether nothing reads the node and it has no side effects."""
        return node.graph is not None and not node.is_read() and self.dialects[node.dialect].is_removable(node)

    def _insert(self, edit: Edit, earliest: int) -> list[Node]:
        """Insert the new nodes. Return them with the nodes and sinks of their bodies."""
        graph, inserted = edit.root.graph, []
        assert graph
        for node in edit.built:
            reads = reads_with_bodies(node)
            parts = [node]
            if node.bodies:
                parts = [*node.inner_nodes(), node]
                parts += [body.sink for part in parts for body in part.bodies.values()]
            outer = (value.producer.order for value in reads if value.producer and value.producer in self._flow)
            order = max(earliest, max(outer, default=0))
            for part in parts:
                part.order = order
            self._name(node, edit.root)
            self.budget.remaining -= bytes_in(value for value in set(reads) if not value.readers)
            self._flow.insert(node, graph)
            inserted += parts
        return inserted

    def _delete_dead(self, suspects: list[Node], replaced: Collection[Node], touched: list[Node]) -> list[Node]:
        """Delete the suspects that nothing reads, then their producers in turn, and return them all.

        A node that may have side effects is deleted only if it is among the `replaced`.
        """
        removed = []
        while suspects:
            node = suspects.pop()
            if node.graph is None:
                continue
            if node.is_read():
                if len(node.outputs) > 1:
                    touched.append(node)
                continue
            if node not in replaced and not self.dialects[node.dialect].is_removable(node):
                continue
            reads = reads_with_bodies(node)
            removed += [node, *node.inner_nodes()]
            self._flow.delete(node)
            for value in dict.fromkeys(reads):
                if value.producer:
                    suspects.append(value.producer)
                elif not (size := bytes_in([value])):
                    continue
                elif not value.readers:
                    self.budget.remaining += size
                if len(value.readers) <= _FEW_READERS:
                    touched += value.readers
        return removed

    # Names

    def rename(self, names: Mapping[Value, str | None]) -> None:
        for value, name in names.items():
            value.name = name

    def unused_name(self, preferred: str) -> str:
        return self._names.claim(preferred)

    def _inherit_node_names(self, edit: Edit) -> None:
        """A new node takes the name of the one matched node with its operator, where names belong to layers."""
        for node in edit.built:
            same = [old for old in edit.matched if (old.dialect, old.op) == (node.dialect, node.op)]
            if len(same) == 1 and self.dialects[node.dialect].names_layers:
                node.name = same[0].name

    def _inherit_name_and_type(self, old: Value, new: Value) -> None:
        """Pass on what is known of the old value, since the new one equals it in every run."""
        is_new = new.producer.graph is None if new.producer else new.tensor is not None and not new.readers
        if self.model.is_named(old) or (is_new and not new.name):
            new.name = old.name
            if new.producer:
                new.source = old.source
                if is_new and old.producer and not new.producer.name and new is new.producer.outputs[0]:
                    new.producer.name = old.producer.name
        if new.producer and is_new:
            new.dtype = new.dtype or old.dtype
            if old.shape is not None and new.shape != old.shape:
                new.shape = old.shape if new.shape is None else tuple(map(sizes.simpler_of, old.shape, new.shape))
            if new.contents is None:
                new.contents = old.contents

    def _name(self, node: Node, root: Node) -> None:
        """Name a new node, its outputs and its new constants after the root."""
        stem = f"{root.label[:_LONGEST_STEM]}_{node.op.rpartition('.')[2]}"
        for value in node.outputs:
            if value.name is None:
                value.name = self._names.claim(stem)
        if root.name and not node.name and node.outputs:
            node.name = node.outputs[0].name or ""
        for slot, read in enumerate(node.inputs):
            if read and read.name is None:
                read.name = self._names.claim(f"{node.label[:_LONGEST_STEM]}_{slot}")

    @cached_property
    def _names(self) -> Names:
        return Names(vertex.name for vertex in self._flow)

    # Types

    def infer_types(self) -> list[Node]:
        """Bring every canonical form and type up to date. Return all nodes in running order."""
        nodes = renumber(self.model.graph)
        for latest in nodes:
            # What a node proves of the inputs' sizes makes earlier ones stale again. They are redone before going on.
            pending = [latest.order]
            while pending:
                if (node := nodes[heappop(pending)]).stale:
                    for other in self.refresh(node):
                        if other.order <= latest.order and other.graph and other is not other.graph.sink:
                            heappush(pending, other.order)
        return nodes

    def refresh(self, node: Node) -> list[Node]:
        """Infer a stale node's types. Return the nodes that are stale as a result."""
        dialect = self.dialects[node.dialect]
        stale = self._mark_stale(successors(node)) if dialect.refresh(node) else []
        names = self._size_names = self._size_names or SizeNames(self.model.graph.inputs)
        if not names.is_settled and (graph := node.graph) and (graph is self.model.graph or self._is_branch(graph)):
            for constraint in dialect.size_constraints(node):
                for value, shape in names.learn(constraint, graph).items():
                    stale += self.retype(value, value.dtype, shape)
        return stale

    def _is_branch(self, graph: Graph) -> bool:
        """Whether this is one of the bodies among which a node of the top level chooses."""
        owner = graph.owner
        return owner is not None and owner.graph is self.model.graph and len(owner.bodies) > 1

    def retype(self, value: Value, dtype: str | None, shape: sizes.Shape | None) -> list[Node]:
        """Set a value's type, and return the nodes that are stale as a result."""
        value.dtype, value.shape = dtype, shape
        return self._mark_stale([value.producer, *value.readers] if value.producer else value.readers)

    def resize_inputs(self, shapes: Mapping[Value, sizes.Shape]) -> None:
        """Set the shapes that the user asked for, and remember the old ones, which the graph may still rest on."""
        self.old_input_shapes = {value: value.shape for value in shapes}
        self.set_input_shapes(shapes)

    def doubt_sizes(self, inputs: Iterable[Value]) -> None:
        """Have the graph checked as after new input shapes, since what feeds these inputs may not suit it."""
        self.old_input_shapes = {value: value.shape for value in inputs} | self.old_input_shapes

    def set_input_shapes(self, shapes: Mapping[Value, sizes.Shape | None]) -> None:
        for value, shape in shapes.items():
            value.shape = shape
        self._size_names = None
        self.invalidate_shapes()

    def invalidate_shapes(self) -> None:
        """Forget every inferred shape."""
        for node in self.model.graph.walk():
            node.stale = True
            for value in node.outputs:
                value.shape = value.contents = None

    def _differs(self, old: Value, new: Value) -> bool:
        """Whether what is known of the old value may not hold for the new one."""
        is_untyped = (
            new.shape is None and new.producer and new.producer.op in self.dialects[new.producer.dialect].declared
        )
        return old.contents is not None or not (is_untyped or new.shape == old.shape)

    def _invalidate_from(self, values: list[Value]) -> list[Node]:
        """Forget the shapes of these values and of all that depend on them. Return the nodes that become stale."""
        invalidated: dict[Node, None] = {}
        while values:
            value = values.pop()
            if value.shape is None:
                continue
            value.shape = value.contents = None
            for reader in self._mark_stale(value.readers):
                invalidated[reader] = None
                values += reader.outputs
        return list(invalidated)

    def _mark_stale(self, nodes: Iterable[Node]) -> list[Node]:
        """The types of a body's outputs decide those of its owner, so the owner stands in for the sink."""
        marked = [node.graph.owner or node if node.graph and node is node.graph.sink else node for node in nodes]
        for node in marked:
            node.stale = True
        return marked

    # Inputs and outputs, which change only when the user or a conversion asks

    def set_outputs(self, outputs: Sequence[Value], control_inputs: Sequence[Value] = ()) -> None:
        self._flow.rewire(self.model.graph.sink, outputs, control_inputs)

    def keep(self, values: Sequence[Value]) -> None:
        """Protect values from being rewritten away."""
        self._flow.rewire(self.model.kept.sink, [*self.model.kept.outputs, *values])

    def add_output(self, node: Node, value: Value) -> None:
        """Give one more output to a node whose operator does not say how many it has."""
        self._flow.add_output(node, value)

    def set_inputs(self, inputs: Sequence[Value]) -> None:
        """Set the list of inputs. It must hold all those that are read."""
        model, listed = self.model, set(inputs)
        model.graph.inputs, self._size_names = list(inputs), None
        model.defaults = {value: default for value, default in model.defaults.items() if value in listed}

    def set_default(self, value: Value, default: Value) -> None:
        self.model.defaults[value] = default

    def cut_at(self, value: Value, new_input: Value) -> None:
        """Add an input to the graph, and make the value's readers read that instead."""
        self._flow.redirect(value, new_input)
        self.model.graph.inputs.append(new_input)

    def bind_inputs(self, bindings: Mapping[Value, Value]) -> None:
        """Replace inputs by constants, or by the outputs of detached nodes that read only constants."""
        for value, bound in bindings.items():
            if bound.producer:
                self._flow.insert(bound.producer, self.model.graph)
            self._flow.redirect(value, bound)
        self.set_inputs([value for value in self.model.graph.inputs if value not in bindings])

    def forget_sources(self, values: Iterable[Value]) -> None:
        """Drop what the file said of these values, so that they are written from what is known of them."""
        for value in values:
            value.source = None

    def set_tensor(self, value: Value, tensor: Tensor) -> None:
        """Supply the data of a weight that the file gave only a recipe for."""
        value.tensor = tensor

    def delete_all_but_ancestors(self, roots: Collection[Node]) -> None:
        """Delete each top-level node that is not a root and that no root depends on, side effects or not."""
        graph = self.model.graph
        needed: set[object] = set()
        while roots:  # the dead code in a live node's bodies stays, so what it reads must too
            found = self._flow.ancestors(roots) - needed
            needed |= found
            owners = (vertex for vertex in found if isinstance(vertex, Node) and vertex.bodies)
            roots = [inner for owner in owners for inner in owner.inner_nodes() if inner not in needed]
        self._flow.rewire(self.model.kept.sink, [value for value in self.model.kept.outputs if value in needed])
        for node in [node for node in graph.nodes if node not in needed]:
            self._flow.delete(node)

    def clear(self) -> None:
        """Empty the graph, for a frontend to read it again."""
        self.set_outputs(())
        self.delete_all_but_ancestors(())
        self._flow.delete(self.model.graph.sink)
        self.set_inputs(())
