"""Turning TensorFlow 1's dataflow conditions and loops into nodes with bodies."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from networkx.utils import UnionFind

from rewrite.dialects.tensorflow.values import skip_copies
from rewrite.graph.dataflow import depends_on
from rewrite.graph.nodes import Graph, Node, Value
from rewrite.graph.order import reads_with_bodies, running_order
from rewrite.passes.tensorflow.bodies import ancestors, outline, with_bodies
from rewrite.rewriting.edit import Edit
from rewrite.rewriting.rewriter import Pass


class _Side(NamedTuple):
    """One side of the Switches on a predicate."""

    predicate: Value
    is_true: bool


# The regions that a value lies in: sides of conditions, and the names of loops' frames.
Scope = frozenset[Hashable]
_TOP: Scope = frozenset()


class StructureControlFlow(Pass):
    """Turns TensorFlow 1's Switches and Merges into If, and its frames into While, from the innermost outwards."""

    name = "structure"

    def start(self) -> None:
        graphs = {node.graph: None for node in self.model.graph.walk() if node.op in ("Merge", "Exit") and node.graph}
        for graph in graphs:  # inner ones first, as structuring a graph clones its nodes' bodies
            self._structure(graph)

    def _structure(self, graph: Graph) -> None:
        self._scopes: dict[Value, Scope] = {}
        self._true_sides: dict[Node, _Side] = {}  # of each Switch and Merge of a condition
        self._back_edges = {node.source.name: node for node in graph.nodes if node.op == "NextIteration"}
        exits: dict[str, list[Node]] = defaultdict(list)
        merges = []
        for node in running_order(graph):
            self._record_scope(node)
            if node.op == "Exit" and (frame := _frame_left_by(node)):
                exits[frame].append(node)
            elif node.op == "Merge" and node in self._true_sides:
                merges.append(node)
        # Each construct is given by the nodes at which it ends.
        constructs: list[tuple[list[Node], Callable[[list[Node]], None]]] = [
            *((group, self._replace_condition) for group in self._conditions(merges)),
            *((group, partial(self._replace_loop, frame)) for frame, group in exits.items()),
        ]
        for ends, replace in sorted(constructs, key=lambda construct: -len(self._scope(_results(construct[0])))):
            if ends := [end for end in ends if end.graph]:
                replace(ends)

    # Scopes

    def _scope(self, values: Iterable[Value]) -> Scope:
        return _TOP.union(*(self._scopes.get(value, _TOP) for value in values))

    def _record_scope(self, node: Node) -> None:
        scope = self._scope(reads_with_bodies(node))
        scopes = [scope] * len(node.outputs)
        if node.op == "Enter":
            scopes = [scope | {node.attributes.get("frame_name")}]
        elif node.op == "Exit":
            scopes = [scope - {_frame_left_by(node)}]
        elif node.op == "Switch" and not _is_loop_test(predicate := skip_copies(node.reads()[1])):
            self._true_sides[node] = side = _Side(predicate, True)
            scopes = [scope | {_opposite(side)}, scope | {side}]
        elif node.op == "Merge" and len(node.inputs) == 2 and None not in node.inputs:
            first, second = (self._scope([value]) for value in node.reads()[:2])
            sides = [side for side in first - second if isinstance(side, _Side) and _opposite(side) in second]
            sides += [side for side in second - first if isinstance(side, _Side) and _opposite(side) in first]
            if len(predicates := {side.predicate for side in sides}) == 1:
                self._true_sides[node] = _Side(predicates.pop(), True)
                scopes = [first & second] * 2
        self._scopes.update(zip(node.outputs, scopes))

    def _region(self, values: Iterable[Value], place: Hashable, is_border: Callable[[Node], bool]) -> list[Node]:
        """The nodes in a place that these values depend on, back to its border."""

        def is_inside(node: Node) -> bool:
            return place in self._scopes.get(node.outputs[0], _TOP) and not is_border(node)

        return ancestors(values, is_inside)

    def _replace(self, ends: Sequence[Node], new: Node, replaced: dict[Value, Value], contents: list[Node]) -> None:
        self._scopes.update(dict.fromkeys(new.outputs, self._scope(_results(ends))))
        self.commit(Edit(ends[0], replaced, [new], deleted=contents))

    # Conditions

    def _conditions(self, merges: Sequence[Node]) -> list[list[Node]]:
        """Group the Merges whose branches share nodes, and so came from one condition."""
        groups: UnionFind[Hashable] = UnionFind()
        for merge in merges:
            true, pending = self._true_sides[merge], [merge]
            while pending:
                node = pending.pop()
                for value in node.reads():
                    earlier, scope = value.producer, self._scope([value])
                    if earlier and (true in scope or _opposite(true) in scope) and not self._switches(true, earlier):
                        if (true, earlier) not in groups.parents:
                            pending.append(earlier)
                        groups.union((true, merge), (true, earlier))
        grouped = defaultdict(list)
        for merge in merges:
            grouped[groups[self._true_sides[merge], merge]].append(merge)
        return list(grouped.values())

    def _switches(self, true: _Side, node: Node) -> bool:
        return node.op == "Switch" and self._true_sides.get(node) == true

    def _replace_condition(self, merges: list[Node]) -> None:
        if merges[1:] and depends_on([value for merge in merges for value in merge.reads()], set(merges)):
            for merge in merges:  # an optimizer has shared nodes between two conditions that follow each other
                self._replace_condition([merge])
            return
        true = self._true_sides[merges[0]]
        is_switch = partial(self._switches, true)
        old = [value for merge in merges for value in merge.outputs if value.readers or value is merge.outputs[0]]
        bodies, contents, switches = {}, list[Node](), list[Node]()
        for name, side in (("then_branch", true), ("else_branch", _opposite(true))):
            given: dict[Value, Value] = {}
            for merge in merges:
                slot = int(_opposite(side) in self._scope(merge.reads()[:1]))
                given |= dict(zip(merge.outputs, (merge.reads()[slot], Value.of(np.array(slot, np.int32)))))
            nodes = self._region(given.values(), side, is_switch)
            switches += [node for node in _producers(given.values(), nodes) if is_switch(node)]
            aliases = {value: switch.reads()[0] for switch in switches for value in switch.outputs}
            bodies[name] = outline((), [given[value] for value in old], nodes, aliases)
            contents += nodes
        condition = with_bodies("tf", "If", [switches[0].reads()[1]], bodies, old)
        self._replace(merges, condition, dict(zip(old, condition.outputs)), contents)

    # Loops

    def _replace_loop(self, frame: str, exits: list[Node]) -> None:
        def is_border(node: Node) -> bool:
            return node.op in ("Enter", "Merge") or (node.op == "Switch" and node not in self._true_sides)

        test = _source(_source(exits[0].reads()[0], slot=1))  # through a Switch and the LoopCond
        # Each variable is known by its Merge. Following one to its next value may find more of them.
        following: dict[Value, Value] = {}
        aliases: dict[Value, Value] = {}
        pending, seen = [test, *(end.reads()[0] for end in exits)], set[Node]()
        while pending:
            nodes = self._region(pending, frame, lambda node: is_border(node) or node in seen)
            border = [node for node in _producers(pending, nodes) if is_border(node) and node not in seen]
            seen.update(nodes, border)
            pending = []
            for node in (node for node in border if frame in self._scope(node.outputs)):
                if node.op != "Merge":
                    aliases |= dict.fromkeys(node.outputs, node.reads()[0])
                    pending += node.reads()[: node.op == "Switch"]
                elif (end := self._back_edge(node)) and _frame_of(node) == frame:
                    following[node.outputs[0]] = end.reads()[0]
                    pending.append(end.reads()[0])
                else:
                    return  # a condition inside it could not be structured

        variables, steps = list(following), list(following.values())
        cond, body = (self._region(results, frame, is_border) for results in ([test], steps))
        bodies = {"cond": outline(variables, [test], cond, aliases), "body": outline(variables, steps, body, aliases)}
        initial = [_source(_source(variable)) for variable in variables]
        loop = with_bodies("tf", "While", initial, bodies, variables)
        finals = dict(zip(variables, loop.outputs))
        replaced = {end.outputs[0]: finals[aliases[end.reads()[0]]] for end in exits}
        self._replace(exits, loop, replaced, [*cond, *body])

    def _back_edge(self, merge: Node) -> Node | None:
        if len(merge.inputs) != 2 or None not in merge.inputs:
            return None
        return self._back_edges.get(merge.source.input[merge.inputs.index(None)].removesuffix(":0"))


def _opposite(side: _Side) -> _Side:
    return side._replace(is_true=not side.is_true)


def _results(nodes: Iterable[Node]) -> list[Value]:
    return [node.outputs[0] for node in nodes]


def _producers(values: Iterable[Value], nodes: Iterable[Node]) -> list[Node]:
    """The nodes that compute these values, or those that these nodes read."""
    read = [*values, *(value for node in nodes for value in reads_with_bodies(node))]
    return list(dict.fromkeys(value.producer for value in read if value.producer))


def _source(value: Value, slot: int = 0) -> Value:
    """An operand of the node that computes a value."""
    assert value.producer
    return value.producer.reads()[slot]


def _is_loop_test(predicate: Value) -> bool:
    return predicate.producer is not None and predicate.producer.op == "LoopCond"


def _frame_of(merge: Node) -> str | None:
    """The frame of the loop that this Merge is a variable of."""
    enter = merge.reads()[0].producer if merge.op == "Merge" and None in merge.inputs else None
    return enter.attributes.get("frame_name") if enter and enter.op == "Enter" else None


def _frame_left_by(end: Node) -> str | None:
    switch = end.reads()[0].producer
    if switch is None or switch.op != "Switch" or not _is_loop_test(switch.reads()[1]):
        return None
    merge = switch.reads()[0].producer
    return _frame_of(merge) if merge else None
