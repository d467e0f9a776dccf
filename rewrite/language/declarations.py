"""`op` statements: operators that a rule file adds to a dialect."""

from collections.abc import Callable, Sequence
from typing import Any

from rewrite.dialects.base import MANY, Dialect, Operator, Type
from rewrite.errors import Declined, Unknown
from rewrite.graph.nodes import Node
from rewrite.language.evaluate.build import as_stored
from rewrite.language.evaluate.expressions import compile_expression, compile_list
from rewrite.language.evaluate.scope import Attempt, Context, Scope
from rewrite.language.evaluate.values import MISTAKES, LimitExceeded
from rewrite.language.rule import read_tags
from rewrite.language.syntax import tree as s
from rewrite.language.syntax.tree import RuleError
from rewrite.language.validate import Checker

_TAGS = ("version", "pure", "commutative")


def declare(declaration: s.Declaration, dialect: Dialect, context: Context, attempt: Attempt) -> None:
    """Add the operator of an `op` statement to the dialect. One that the dialect has keeps its meaning."""
    signature, tags = declaration.signature, read_tags(declaration.tags)
    name = signature.callee.name
    for tree, tag in zip(declaration.tags, tags):
        if tag not in _TAGS:
            raise RuleError(tree, f"unknown tag {tag}; a declaration's tags are {', '.join(_TAGS)}")

    operands = tuple(map(_operand, signature.operands))
    defaults = {given.name: evaluate_now(given.value, context, attempt, as_stored) for given in signature.attributes}
    if name not in dialect.declared and dialect.operator(name):
        dialect.amend(name, defaults)
        return
    checker = Checker(context)
    checker.bound = dict.fromkeys([*(operand.strip("*?") for operand in operands), *defaults], signature.callee)
    checker.expressions(declaration.results)
    results = compile_list(declaration.results, context)

    def infer(node: Node) -> Sequence[Type]:
        names = dict(node.canonical_attributes)
        for slot, operand in enumerate(operands[: len(node.canonical_inputs)]):
            names[operand.strip("*?")] = (
                tuple(node.canonical_inputs[slot:]) if "*" in operand else node.canonical_inputs[slot]
            )
        try:
            return [found if isinstance(found, Type) else Type() for found in results(Scope(Attempt(), names))]
        except (Unknown, Declined, RecursionError, *MISTAKES):
            return ()

    dialect.declared[name] = Operator(
        name,
        operands,
        defaults,
        min_outputs=max(len(declaration.results), 1),
        max_outputs=MANY,
        pure="pure" in tags,
        commutative="commutative" in tags,
        results=infer if declaration.results else None,
        version=int(tags.get("version", 1)),
    )


def evaluate_now(tree: s.Syntax, context: Context, attempt: Attempt, convert: Callable[[Any], Any]) -> Any:
    """Evaluate an expression at load time, such as a default or the list of a rule's `for`."""
    Checker(context).expression(tree)
    try:
        return convert(compile_expression(tree, context)(Scope(attempt, {})))
    except (Unknown, Declined, LimitExceeded, RecursionError, *MISTAKES) as error:
        raise RuleError(tree, str(error)) from None


def _operand(tree: s.Syntax) -> str:
    match tree:
        case s.Name():
            return tree.name
        case s.Optional(pattern=None):
            return f"{tree.name.name}?"
        case s.Splat(inner=s.Name(name=name)):
            return f"*{name}"
    raise RuleError(tree, "a declared operand is x, x? or *xs")
