"""Finding the few rules that could match at a node."""

from collections.abc import Hashable, Sequence, Set
from math import isclose

from rewrite.graph.nodes import Node
from rewrite.language.outline import CONSTANT, Head, Labels
from rewrite.language.rule import Rule
from rewrite.ops.dialect import Dialect


class Index:
    """By root operator, then by what produces each operand, and by attributes.

    `present` holds the operators that the graph has had so far, and grows.
    """

    def __init__(self, rules: Sequence[Rule], dialect: Dialect, present: Set[str] | None = None) -> None:
        self._dialect, self._present, self._seen = dialect, present, 0
        self._by_root: dict[Hashable, list[tuple[Rule, Head]]] = {}
        self._answers: dict[tuple, list[Rule]] = {}
        self._numbers: set[Hashable] = set()
        self._spelt_out: dict[Hashable, dict[str, None]] = {}  # attributes, by root operator
        self.depths: dict[Hashable, int] = {}  # of the deepest rule for each root operator
        for rule in rules:
            for head in rule.outline.heads or ():
                self._by_root.setdefault(head.label, []).append((rule, head))
                self.depths[head.label] = max(self.depths.get(head.label, 0), rule.outline.depth)
                self._spelt_out.setdefault(head.label, {}).update(dict.fromkeys(name for name, _ in head.settings))
                self._numbers.update(n for labels in head.operands for n in labels or () if not isinstance(n, str))

    def candidates(self, node: Node) -> Sequence[Rule]:
        """In order of priority."""
        if node.op not in self._by_root:
            return ()
        if self._present is not None and len(self._present) != self._seen:
            self._seen = len(self._present)
            self._answers.clear()
        labels: list[Hashable] = [node.op]
        for value in node.operands:
            if value is None or value.tensor is None:
                labels.append(value.producer.op if value and value.producer else None)
            elif value.shape == () and (number := value.tensor.array().item()) in self._numbers:
                labels.append(number)
            else:
                labels.append(CONSTANT)
        names = self._spelt_out[node.op]
        key = (*labels, *[_comparable(node.settings.get(name)) for name in names]) if names else tuple(labels)
        answer = self._answers.get(key)
        if answer is None:
            answer = self._answers[key] = self._search(
                node.op, key[1 : len(labels)], dict(zip(names, key[len(labels) :]))
            )
        return answer

    def _search(self, op: str, labels: tuple, settings: dict[str, Hashable]) -> list[Rule]:
        operator, distinct = self._dialect.operator(op), set(labels)
        commutative = operator is not None and operator.commutative

        def admits(wanted: Labels, label: Hashable) -> bool:
            return label in wanted or (CONSTANT in wanted and isinstance(label, int | float))

        def fits(head: Head) -> bool:
            if any(_differ(written, settings[name]) for name, written in head.settings):
                return False
            if head.in_order and not commutative:
                pairs = zip(head.operands, labels + (None,) * len(head.operands))
                return all(wanted is None or admits(wanted, label) for wanted, label in pairs)
            return all(wanted is None or any(admits(wanted, label) for label in distinct) for wanted in head.operands)

        possible = (pair for pair in self._by_root[op] if self._present is None or pair[0].outline.ops <= self._present)
        return list(dict.fromkeys(rule for rule, head in possible if fits(head)))


def _comparable(setting: object) -> Hashable:
    return setting if isinstance(setting, int | float | str | tuple) else None


def _differ(written: Hashable, actual: Hashable) -> bool:
    """Beyond doubt, that is: a negative number may be an axis, and a dialect may accept other spellings."""
    if isinstance(written, tuple) and isinstance(actual, tuple):
        return len(written) != len(actual) or any(map(_differ, written, actual))
    if isinstance(written, int | float) and isinstance(actual, int | float):
        return min(written, actual) >= 0 and not isclose(written, actual, rel_tol=1e-6, abs_tol=1e-37)
    return False
