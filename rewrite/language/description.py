"""`target`, `legal` and `illegal` statements: what a rule file says of a target."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from rewrite.graph.nodes import Node
from rewrite.language.evaluate.functions import CONSTANTS
from rewrite.language.evaluate.scope import Attempt, Context, Miss, Scope
from rewrite.language.evaluate.values import LimitExceeded
from rewrite.language.match.clauses import ClauseMatcher
from rewrite.language.match.index_key import index_key, root_operators
from rewrite.language.match.nodes import NodePattern
from rewrite.language.match.patterns import compile_all_outputs, compile_clauses, compile_pattern
from rewrite.language.syntax import tree as s
from rewrite.language.syntax.tree import RuleError
from rewrite.language.validate import Checker
from rewrite.support.text import suggestion

ANY_OPERATOR = "_"
_LIMITS = {
    "opset": "opset=11",
    "ir": "ir=6",
    "rank": "rank=4",
    "static": "static",
    "kernels": 'kernels="onnxruntime"',
    "types": "types=[float32, int32]",
}


@dataclass(eq=False, repr=False)
class Usage:
    """One item of a `legal` or `illegal` statement: an operator in any use, or a pattern of one node."""

    statement: s.Legality
    item: s.Syntax
    context: Context

    @property
    def operators(self) -> frozenset[str]:
        if isinstance(self.item, s.Name):
            return frozenset({self.item.name})
        return root_operators(self.item, self.context) or frozenset()

    def validate(self) -> None:
        item, checker = self.item, Checker(self.context)
        if not isinstance(item, s.Name):
            checker.patterns([item])
            as_rule = s.RuleText(
                item.source, item.start, item.end, None, [], [], [item], self.statement.clauses, [], []
            )
            if index_key(as_rule, self.context).depth > 1:
                raise RuleError(item, "a target judges one node at a time, so this pattern cannot have a second")
        elif item.name != ANY_OPERATOR:
            checker.operator(item, self.context.source)
        checker.clauses(self.statement.clauses)

    def covers(self, node: Node, misses: list[Miss] | None = None) -> bool:
        """Whether the node is such a use. If not, the reasons are added to `misses`."""
        if isinstance(self.item, s.Name) and not self.statement.clauses:
            return True
        scope = Scope(Attempt(node.graph, misses=misses), {})
        try:
            return any(True for _ in self._pattern(node, scope) for _ in self._clauses(scope))
        except (LimitExceeded, RecursionError) as error:
            raise RuleError(self.statement, f"this goes past a limit: {error}") from None

    @cached_property
    def _clauses(self) -> ClauseMatcher:
        return compile_clauses(self.statement.clauses, self.context)

    @cached_property
    def _pattern(self) -> NodePattern:
        item = self.item
        if isinstance(item, s.Name):
            return lambda node, scope: [None]
        if isinstance(item, s.Splat) and isinstance(item.inner, s.NodeCall):
            return compile_all_outputs(item.inner, self.context)
        first_output = compile_pattern(item, self.context)

        def match(node: Node, scope: Scope) -> Iterator[None]:
            if not self._has_optional_outputs(node):
                yield from first_output(node.outputs[0], scope)
            elif scope.attempt.misses is not None:
                scope.attempt.miss(item, "it has optional outputs, and the pattern leaves them out", scope)

        return match

    def _has_optional_outputs(self, node: Node) -> bool:
        operator = self.context.source.operator(node.op)
        if operator is None or operator.has_variadic_outputs:
            return False
        return not all(value.is_omitted for value in node.outputs[max(operator.min_outputs, 1) :])


@dataclass(eq=False, repr=False)
class Description:
    """The statements of a target's file, and of the files that it uses."""

    limits: dict[str, Any] = field(default_factory=dict)
    legal: defaultdict[str, list[Usage]] = field(default_factory=lambda: defaultdict(list))  # by operator
    illegal: defaultdict[str, list[Usage]] = field(default_factory=lambda: defaultdict(list))

    def __bool__(self) -> bool:
        return bool(self.limits or self.legal or self.illegal)

    def add(self, statement: s.TargetLine | s.Legality, context: Context, validating: bool) -> None:
        """Add a statement. A limit replaces an earlier one of its name, so a file can adjust a target that it uses."""
        if isinstance(statement, s.TargetLine):
            self.limits.update(map(_read_limit, statement.limits))
            return
        for usage in (Usage(statement, item, context) for item in statement.items):
            if validating:
                usage.validate()
            for op in usage.operators:
                (self.legal if statement.is_legal else self.illegal)[op].append(usage)


def _read_limit(tree: s.Syntax) -> tuple[str, Any]:
    match tree:
        case s.Name(name="static"):
            return "static", True
        case s.Attribute(name="kernels", value=s.Literal(value="onnxruntime" as runtime)):
            return "kernels", runtime
        case s.Attribute(name="opset" | "ir" | "rank", value=s.Literal(value=int() as number)) if number > 0:
            return tree.name, number
        case s.Attribute(name="types", value=s.List(items=[_, *_] as types)):
            return "types", frozenset(map(_read_type, types))
        case s.Name(name=name) | s.Attribute(name=name) if name in _LIMITS:
            raise RuleError(tree, f"this limit is written as in [{_LIMITS[name]}]")
    hint = suggestion(getattr(tree, "name", ""), _LIMITS) or f"; the limits are {', '.join(_LIMITS)}"
    raise RuleError(tree, f"unknown limit{hint}")


def _read_type(tree: s.Syntax) -> str:
    types = [name for name, value in CONSTANTS.items() if name == value]
    if tree.text not in types:
        raise RuleError(tree, f"{tree.text} is not an element type{suggestion(tree.text, types)}")
    return tree.text
