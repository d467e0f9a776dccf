"""Whether a pattern is sure to match all that another pattern matches, or all that a right side builds.

This reads the text alone, and answers no wherever it is in doubt.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from rewrite.language.evaluate.scope import Context
from rewrite.language.syntax import tree as s

Bindings = Mapping[str, str]  # a name of the pattern, and the text that it stands for

_STEPS = 2000


@dataclass
class Subsumption:
    """A bounded symbolic match of a pattern against another pattern or a right side."""

    context: Context  # of the pattern
    other: Context  # of the tree that it is matched against
    definitions: Mapping[str, s.Syntax] = field(default_factory=dict)  # what that tree's names stand for
    steps: int = _STEPS

    def matches(self, pattern: s.Syntax, tree: s.Syntax | None, bound: Bindings) -> Iterator[Bindings]:
        """Yield the bindings of each match. A tree of None is an omitted operand or attribute."""
        self.steps -= 1
        if self.steps < 0 or isinstance(tree, s.Splat):
            return
        match pattern, tree:
            case s.Name(name="_"), _:
                yield bound
            case s.Optional(), _:
                inner = (tree.pattern or tree.name) if isinstance(tree, s.Optional) else tree
                for bindings in self.matches(pattern.pattern, inner, bound) if pattern.pattern and inner else [bound]:
                    yield from self._bind(pattern.name, tree, bindings)
            case _, s.Optional() | None:
                return
            case s.Name(name=name), _ if name != "const" and name not in self.context.constants:
                yield from self._bind(pattern, tree, bound)
            case s.Bind(), _:
                for bindings in self.matches(pattern.pattern, tree, bound):
                    yield from self._bind(pattern.name, tree, bindings)
            case _, s.Bind() | s.Label():
                yield from self.matches(pattern, tree.pattern, bound)
            case _, s.Name(name=name) if name in self.definitions:
                yield from self.matches(pattern, self.definitions[name], bound)
            case _, s.Either():
                yield from self._all([(pattern, option) for option in tree.options], bound)
            case s.Either(), _:
                for option in pattern.options:
                    yield from self.matches(option, tree, bound)
            case s.Name(name="const"), s.Name(name="const") | s.Literal() | s.List() | s.Binary() | s.Unary():
                yield bound
            case s.NodeCall(), s.NodeCall():
                yield from self._node(pattern, tree, bound)
            case s.List(), s.List() if len(pattern.items) == len(tree.items):
                yield from self._all(list(zip(pattern.items, tree.items)), bound)
            case s.Literal() | s.Name(), s.Literal() | s.Name():
                if _value(pattern, self.context) == _value(tree, self.other):
                    yield bound

    def _bind(self, name: s.Name, tree: s.Syntax | None, bound: Bindings) -> Iterator[Bindings]:
        text = tree.name.name if isinstance(tree, s.Bind | s.Optional | s.Rest) else tree.text if tree else "none"
        if name.name == "_" or name.name not in bound:
            yield {**bound, name.name: text}
        elif bound[name.name] == text and not (tree and tree.names_in() & {"_", "const"} and text == tree.text):
            yield bound

    def _all(self, pairs: Sequence[tuple[s.Syntax, s.Syntax | None]], bound: Bindings) -> Iterator[Bindings]:
        if not pairs:
            yield bound
        elif len(pairs) < 50:
            for bindings in self.matches(*pairs[0], bound):
                yield from self._all(pairs[1:], bindings)

    def _node(self, pattern: s.NodeCall, call: s.NodeCall, bound: Bindings) -> Iterator[Bindings]:
        op = self.context.operator_name(pattern.callee)
        given = {attribute.name: attribute.value for attribute in call.attributes}
        wanted = {attribute.name: attribute.value for attribute in pattern.attributes}
        if op != self.other.operator_name(call.callee) or self.context.pattern(op) != self.other.pattern(op):
            return
        if not pattern.rest and (call.rest or given.keys() - wanted.keys()):
            return
        # An attribute that the call leaves out has some value, which a free name accepts.
        pairs = [
            (value, given.get(name) or s.Name(call.source, call.start, call.end, "_")) for name, value in wanted.items()
        ]
        patterns, operands = pattern.operands, call.operands
        if patterns and isinstance(last := patterns[-1], s.Splat) and isinstance(last.inner, s.Name):
            patterns, operands = patterns[:-1], operands[: len(patterns) - 1]
        if len(operands) <= len(patterns):
            operator = self.context.source.operator(op)
            for order in (operands, operands[::-1])[: 2 if operator and operator.commutative else 1]:
                absent = [None] * (len(patterns) - len(order))
                yield from self._all([*zip(patterns, [*order, *absent]), *pairs], bound)


def _value(tree: s.Literal | s.Name, context: Context) -> object:
    return tree.value if isinstance(tree, s.Literal) else context.constants.get(tree.name, tree)
