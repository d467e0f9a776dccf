"""The right side of a rule that changes the interface: new inputs, and named outputs."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from rewrite.graph import sizes
from rewrite.graph.nodes import Value
from rewrite.language.evaluate.expressions import compile_list, compile_name
from rewrite.language.evaluate.functions import CONSTANTS
from rewrite.language.evaluate.scope import Context, Scope
from rewrite.language.evaluate.values import describe, items
from rewrite.language.syntax import tree as s
from rewrite.support import limits


class NewOutput(NamedTuple):
    name: str
    value: Value


def new_input(shape: Any, dtype: str = "float32") -> Value:
    """Implements `input` on a right side. The label before it gives the name."""
    if not isinstance(dtype, str) or CONSTANTS.get(dtype) != dtype:
        raise TypeError(f"{describe(dtype)} is not an element type")
    if isinstance(shape, str) or len(items(shape)) > limits.RANK:
        raise TypeError(f"an input's shape is a list of at most {limits.RANK} sizes")
    return Value(None, dtype, tuple(map(_size, items(shape))))


def _size(size: Any) -> sizes.Dim:
    if isinstance(size, str | None):
        return sizes.unknown(size or "")
    if isinstance(size, sizes.Size) or (type(size) is int and 0 <= size <= sizes.LARGEST):
        return size
    raise TypeError(f"a size is a whole number, a name or none, not {describe(size)}")


def compile_outputs(trees: Sequence[s.Syntax], context: Context) -> Callable[[Scope], list[NewOutput]]:
    """Compile the results of an `output` rule.

    A result without a label keeps its name if it is a matched output, and else takes that of the one in its position.
    """
    names = [compile_name(tree, context) if isinstance(tree, s.Label) else None for tree in trees]
    parts = [compile_list([tree.pattern if isinstance(tree, s.Label) else tree], context) for tree in trees]

    def evaluate(scope: Scope) -> list[NewOutput]:
        old = scope.attempt.roots
        results = [(name and name(scope), value) for name, part in zip(names, parts) for value in part(scope)]
        outputs = []
        for position, (name, value) in enumerate(results):
            if value is None:
                continue
            if not isinstance(value, Value):
                raise TypeError(f"{describe(value)} needs a type to be an output; give it one with cast")
            if name is None and (value in old or position < len(old)):
                name = (value if value in old else old[position]).name
            if not name:
                raise TypeError(f'result {position + 1} needs a name, as in "label": ArgMax(x)')
            outputs.append(NewOutput(name, value))
        return outputs

    return evaluate
