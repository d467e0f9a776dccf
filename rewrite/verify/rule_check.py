"""Checking a rule as it fires: what it matched and what it built run side by side on random inputs."""

from collections.abc import Hashable

from rewrite.errors import CheckFailed
from rewrite.graph.nodes import Node, Value
from rewrite.graph.sizes import Dim, Size
from rewrite.graph.tensor import Tensor
from rewrite.language.rule import Rule
from rewrite.rewriting.edit import Edit
from rewrite.rewriting.log import Verdict
from rewrite.rulebook import Rulebook
from rewrite.verify.equivalence import EquivalenceChecker, FragmentPair, NotChecked


class RuleCheck:
    """Checks each firing of a user's rule, once for each distinct kind of match. Raises CheckFailed."""

    def __init__(self, rulebook: Rulebook) -> None:
        self._checker = EquivalenceChecker(rulebook)
        self._verdicts: dict[Hashable, Verdict] = {}

    def __call__(self, rule: Rule, edit: Edit) -> Verdict:
        if "unchecked" in rule.tags:
            return Verdict(False, "it is tagged [unchecked]")
        if rule.is_lowering:
            return Verdict(False, "it is a lowering")
        pair = FragmentPair.cut(list(edit.replaced), list(edit.replaced.values()), {*edit.matched, *edit.built})
        kind = (rule, _cache_key(pair))
        if kind not in self._verdicts:
            try:
                if fault := self._checker.fault(pair, rule.tags.get("tolerance")):
                    raise CheckFailed(_message(rule, edit.root, fault))
                self._verdicts[kind] = Verdict(True)
            except NotChecked as reason:
                self._verdicts[kind] = Verdict(False, str(reason))
        return self._verdicts[kind]


def _cache_key(pair: FragmentPair) -> Hashable:
    """A key that is equal for pairs with the same operators, attributes, types, shapes and small constants."""
    _, results, nodes, leaves = pair
    numbers = {value: n for n, value in enumerate([*leaves, *(value for node in nodes for value in node.outputs)])}
    unknowns: dict[Size, str] = {}

    def size_key(size: Dim) -> Hashable:
        return unknowns.setdefault(size, f"{len(unknowns)}:{size}") if isinstance(size, Size) else size

    def leaf_key(leaf: Value) -> Hashable:
        if key := leaf.literal_key:
            return key
        contents = [] if leaf.contents is None else leaf.contents.ravel().tolist()
        return leaf.dtype, bool(leaf.tensor), leaf.shape is None, *map(size_key, [*(leaf.shape or ()), -1, *contents])

    def node_key(node: Node) -> Hashable:
        settings = [(k, v.key if isinstance(v, Tensor) else repr(v)) for k, v in node.attributes.items()]
        return node.op, len(node.outputs), *settings, *map(numbers.get, node.inputs)  # type: ignore[arg-type]

    return *map(leaf_key, leaves), *map(node_key, nodes), *map(numbers.get, results)


def _message(rule: Rule, node: Node, fault: str) -> str:
    text = rule.text
    return (
        f"rule {rule.name} ({text.source.path}:{text.line}) is wrong at {node}: {fault}\n{text.quote()}\n"
        "If it approximates, say how closely: [tolerance=1e-2]. If it changes results on purpose, tag it [unchecked]."
    )
