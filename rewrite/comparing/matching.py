"""Pairing the nodes that two graphs have in common.

Two nodes can pair if they have the same operator, attributes and constants. The surest evidence is used first: the same
computation from the inputs, then the same name, then being the only two alike, and last the order in the graph. Each
pair spreads to its neighbours.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import zip_longest

from rewrite.dialects.base import Dialect, Operator
from rewrite.graph.model import Model
from rewrite.graph.nodes import Graph, Node, Value
from rewrite.graph.order import renumber
from rewrite.passes.cse import setting_key

ValuePair = tuple[Value | None, Value | None]


def pair_by_name(first: Sequence[Value], second: Sequence[Value]) -> list[ValuePair]:
    """Pair inputs or outputs by name, and those that are left by their order."""
    theirs = {value.name: value for value in second}
    named: list[ValuePair] = [(value, theirs[value.name]) for value in first if value.name in theirs]
    names = {value.name for value in first} & theirs.keys()
    left = [[value for value in side if value.name not in names] for side in (first, second)]
    return [*named, *zip_longest(left[0], left[1])]


class Matching:
    """`nodes` and `values` map those of the first model to those of the second."""

    def __init__(self, first: Model, second: Model, dialects: Mapping[str, Dialect]) -> None:
        self._models, self._dialects = (first, second), dialects
        self.sides = renumber(first.graph), renumber(second.graph)
        self._depths = {**dict(_depths(first.graph)), **dict(_depths(second.graph))}
        self._key = cache(self._local_key)
        self.nodes: dict[Node, Node] = {}
        self._paired: set[Node] = set()
        self.values = {a: b for a, b in pair_by_name(first.graph.inputs, second.graph.inputs) if a and b}
        self._numbers = self._value_numbers()
        self._pending: list[ValuePair] = [
            *self.values.items(),
            *self.operand_pairs(first.graph.sink, second.graph.sink),
        ]

        self._pair_groups(*self.sides, self._numbers.__getitem__)
        for evidence in (lambda node: (self._key(node), node.label), self._key):
            self._pair_groups(*self.sides, evidence, most=1)
            self._spread()
        self._pair_groups(*self.sides, lambda node: (self._key(node), *(str(value.shape) for value in node.outputs)))
        self._spread()

    def is_paired(self, node: Node) -> bool:
        return node in self._paired

    def agree(self, a: Value | None, b: Value | None) -> bool:
        """Whether two operands are both absent, equal constants, a pair, or computed alike."""
        if a is None or b is None:
            return a is b
        if a.tensor and b.tensor:
            return a.tensor.key == b.tensor.key
        return self.values.get(a) is b or self._numbers.get(a, a) == self._numbers.get(b, b)

    def operand_pairs(self, a: Node, b: Node) -> list[ValuePair]:
        """What two paired nodes read, side by side. So are the results of their bodies, and two models' outputs."""
        if a is self._models[0].graph.sink:
            return pair_by_name(a.reads(), b.reads())
        ours, theirs = self._operands(a), self._operands(b)
        if self._commutes(a):
            theirs = max(theirs, theirs[::-1], key=lambda order: sum(map(self.agree, ours, order)))
        results = (zip_longest(body.outputs, b.bodies[name].outputs) for name, body in a.bodies.items())
        return [*zip(ours, theirs), *(pair for pairs in results for pair in pairs)]

    def _pair_groups(self, ours: Iterable[Node], theirs: Iterable[Node], key: Callable, most: float = 1e9) -> None:
        """Pair, in order, the nodes of each key that both sides have equally often and at most `most` times."""
        groups: defaultdict[Hashable, tuple[list[Node], list[Node]]] = defaultdict(lambda: ([], []))
        for side, nodes in enumerate((ours, theirs)):
            for node in (node for node in nodes if node.dialect and node not in self._paired):
                groups[key(node)][side].append(node)
        for a, b in (pair for x, y in groups.values() if len(x) == len(y) <= most for pair in zip(x, y)):
            self.nodes[a] = b
            self._paired.update((a, b))
            results = [*zip(a.outputs, b.outputs)]
            results += (pair for name, body in a.bodies.items() for pair in zip(body.inputs, b.bodies[name].inputs))
            self.values.update(results)
            self._pending += [*results, *self.operand_pairs(a, b)]

    def _spread(self) -> None:
        seen = set()
        while self._pending:
            a, b = pair = self._pending.pop()
            if a and b and not a.tensor and pair not in seen:
                seen.add(pair)
                self._pair_groups(filter(None, [a.producer]), filter(None, [b.producer]), self._key)
                self._pair_groups(a.readers, b.readers, self._key, most=1)

    def _value_numbers(self) -> dict[Node | Value, Hashable]:
        """Equal numbers for the nodes, and for the values, that are computed alike from paired inputs."""
        known: dict[Hashable, int] = {}
        numbers: dict[Node | Value, Hashable] = {value: pair for pair in self.values.items() for value in pair}
        for node, depth in self._depths.items():
            for body in node.bodies.values():
                numbers.update((value, ("input", depth, slot)) for slot, value in enumerate(body.inputs))
        draws: Counter[Hashable] = Counter()
        for side, node in ((side, node) for side, nodes in enumerate(self.sides) for node in nodes):
            reads = [*self._operands(node), *(value for body in node.bodies.values() for value in body.outputs)]
            operands = [value and (value.tensor.key if value.tensor else numbers.get(value, value)) for value in reads]
            key: Hashable = self._key(node), frozenset(operands) if self._commutes(node) else tuple(operands)
            if (operator := self._operator(node)) and not operator.pure and not node.bodies:
                draws[side, key] += 1  # two random nodes give different numbers, however alike they are
                key = key, draws[side, key]
            numbers[node] = number = known.setdefault(key, len(known))
            numbers.update((value, (number, slot)) for slot, value in enumerate(node.outputs))
        return numbers

    def _local_key(self, node: Node) -> Hashable:
        attributes = frozenset((name, setting_key(setting)) for name, setting in node.nondefault_attributes.items())
        constants = tuple(
            value and (value.tensor.key if value.tensor else "computed") for value in self._operands(node)
        )
        operator = self._operator(node)
        results = len(node.outputs) if operator is None or operator.has_variadic_outputs else None
        setting = self._depths[node], len(node.control_inputs), frozenset(node.bodies)
        return node.dialect, node.op, attributes, constants, results, setting

    def _operands(self, node: Node) -> list[Value | None]:
        operands = list(node.canonical_inputs)
        return sorted(operands, key=_constants_last) if self._commutes(node) else operands

    def _operator(self, node: Node) -> Operator | None:
        return self._dialects[node.dialect].operator(node.op) if node.dialect else None

    def _commutes(self, node: Node) -> bool:
        operator = self._operator(node) if len(node.canonical_inputs) == 2 else None
        return operator is not None and operator.commutative


def _constants_last(value: Value | None) -> tuple[int, ...]:
    """A key that puts equal constants in the same order in both models."""
    return (hash(value.tensor.key),) if value and value.tensor else ()


def _depths(graph: Graph, depth: int = 0) -> Iterator[tuple[Node, int]]:
    """Each node, with the number of bodies around it."""
    for node in (*graph.nodes, graph.sink):
        yield node, depth
        for body in node.bodies.values():
            yield from _depths(body, depth + 1)
