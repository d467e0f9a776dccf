"""Compiling patterns into generators.

A pattern takes a subject and a scope, and yields once for each way that it matches, with its names
bound in the scope. Asked for the next way, it first undoes its bindings.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import permutations
from typing import Any

from rewrite.errors import Declined, Unknown
from rewrite.graph.nodes import Node, Value
from rewrite.graph.tensor import SMALL
from rewrite.language import syntax as s
from rewrite.language.expressions import Carried, assign, compile_expression, compile_list
from rewrite.language.functions import near
from rewrite.language.scope import Context, Defined, Scope
from rewrite.language.syntax import RuleError
from rewrite.language.values import MISTAKES, Axis, describe, plain, same, truth
from rewrite.ops.dialect import MANY, Operator

Pattern = Callable[[Any, Scope], Iterator[None]]
Step = Callable[[Scope], Iterator[None]]
# Matches subjects from a position on, and must get at least as far as `needed`.
Run = Callable[[Sequence[Any], int, int, Scope], Iterator[None]]

_ONCE = (None,)


def compile_pattern(tree: s.Syntax, context: Context, what: str = "it") -> Pattern:
    """`what` is the subject's name in the reason for a miss."""
    match tree:
        case s.Name(name="_"):
            return lambda subject, scope: iter(_ONCE)
        case s.Name(name="const"):
            return _constant(tree, what)
        case s.Name() if tree.name not in context.constants:
            return _name(tree)
        case s.Bind():
            return _both(compile_pattern(tree.pattern, context, what), compile_pattern(tree.name, context, what))
        case s.Either():
            options = [compile_pattern(option, context, what) for option in tree.options]
            return lambda subject, scope: (None for option in options for _ in option(subject, scope))
        case s.NodeCall() if defined := context.pattern(context.operator_name(tree.callee)):
            return _named_pattern(tree, defined, context)
        case s.NodeCall():
            return _output(tree, 0, context, what)
        case s.Index(subject=s.NodeCall() as call, index=s.Literal(value=int() as slot)):
            return _output(call, slot, context, what)
        case s.List() if not all(isinstance(item, s.Literal) for item in tree.items):
            return _list(tree, context, what)
        case s.Call(callee=s.Name(name="near")):
            arguments = compile_list(tree.arguments, context)
            return _test(tree, what, lambda subject, scope: _is_near(subject, *arguments(scope)))
    expected = compile_expression(tree, context)
    return _test(tree, what, lambda subject, scope: same(subject, expected(scope)))


def _both(first: Pattern, second: Pattern) -> Pattern:
    return lambda subject, scope: (None for _ in first(subject, scope) for _ in second(subject, scope))


def _test(tree: s.Syntax, what: str, holds: Callable[[Any, Scope], bool]) -> Pattern:
    def match(subject: Any, scope: Scope) -> Iterator[None]:
        reason = ""
        try:
            passed = holds(subject, scope)
        except (Unknown, *MISTAKES) as error:
            passed, reason = False, str(error)
        if passed:
            yield
        elif scope.attempt.misses is not None:
            scope.attempt.miss(tree, reason or f"{what} is {describe(subject)}, not {tree.text}", scope)

    return match


def _is_near(subject: Any, target: Any, *tolerance: float) -> bool:
    return getattr(subject, "shape", ()) == ((len(target),) if type(target) is tuple else ()) and near(
        subject, target, *tolerance
    )


def _constant(tree: s.Syntax, what: str) -> Pattern:
    def match(subject: Any, scope: Scope) -> Iterator[None]:
        if type(subject) is not Value or subject.tensor:
            yield
        elif scope.attempt.misses is not None:
            scope.attempt.miss(tree, f"{what} ({subject}) is not a constant", scope)

    return match


def _name(tree: s.Name) -> Pattern:
    name = tree.name

    def match(subject: Any, scope: Scope) -> Iterator[None]:
        names = scope.names
        if name not in names:
            names[name] = subject
            yield
            del names[name]
        elif names[name] is subject or _surely_same(names[name], subject):
            yield
        elif scope.attempt.misses is not None:
            scope.attempt.miss(tree, f"{name} is {describe(names[name])}, but here it is {describe(subject)}", scope)

    return match


def _surely_same(a: Any, b: Any) -> bool:
    try:
        return same(a, b)
    except (Unknown, *MISTAKES):
        return False


def _list(tree: s.List, context: Context, what: str) -> Pattern:
    run = _run(tree, tree.items, context, lambda slot: f"an item of {what}", "items")

    def match(subject: Any, scope: Scope) -> Iterator[None]:
        if (
            type(subject) is Value
            and subject.tensor
            and len(subject.tensor.shape) == 1
            and subject.tensor.nbytes <= SMALL
        ):
            subject = plain(subject)
        if type(subject) is tuple:
            yield from run(subject, 0, len(subject), scope)
        elif scope.attempt.misses is not None:
            scope.attempt.miss(tree, f"{what} is {describe(subject)}, not a constant list", scope)

    return match


# Nodes


def _output(call: s.NodeCall, slot: int, context: Context, what: str) -> Pattern:
    op, node_pattern = context.operator_name(call.callee), compile_node(call, context)

    def match(subject: Any, scope: Scope) -> Iterator[None]:
        node, attempt = subject.producer if type(subject) is Value else None, scope.attempt
        if node is not None and node.op == op and slot < len(node.outputs) and node.outputs[slot] is subject:
            attempt.reached.append(subject)
            yield from node_pattern(node, scope)
            attempt.reached.pop()
        elif attempt.misses is not None:
            origin = "a constant" if getattr(subject, "tensor", None) else "an input"
            if node:
                origin = f"output {node.outputs.index(subject)} of {node}" if node.op == op else f"from {node}"
            attempt.miss(call.callee, f"{what} is {origin}, not from {op}" + f"[{slot}]" * bool(slot), scope)

    return match


def compile_node(call: s.NodeCall, context: Context) -> Callable[[Node, Scope], Iterator[None]]:
    """For a node whose operator's name is already known to be right."""
    dialect = context.source
    operator = dialect.operator(context.operator_name(call.callee))
    if operator is None:
        raise RuleError(call.callee, f"unknown operator {call.callee.name}")
    operands = _operands(call, operator, context)
    mentioned = frozenset(attribute.name for attribute in call.attributes)
    steps = [_attribute(attribute, operator, context) for attribute in call.attributes]
    for rest in call.rest:
        steps.append((lambda node: Carried(node, mentioned), compile_pattern(rest.name, context)))

    def attributes(node: Node, index: int, scope: Scope) -> Iterator[None]:
        read, pattern = steps[index]
        for _ in pattern(read(node), scope):
            yield from attributes(node, index + 1, scope) if index + 1 < len(steps) else _ONCE

    def match(node: Node, scope: Scope) -> Iterator[None]:
        attempt = scope.attempt
        if node.graph is not attempt.graph or node.dialect != dialect.name or node.bodies:
            if attempt.misses is not None:
                attempt.miss(call, f"{node} {'has a body' if node.bodies else 'is in another graph'}", scope)
            return
        if node.stale:
            dialect.view(node)
        attempt.spend()
        attempt.nodes.append(node)
        if not node.stated or call.rest or node.stated.keys() <= mentioned:
            for _ in operands(node, scope):
                yield from attributes(node, 0, scope) if steps else _ONCE
        elif attempt.misses is not None:
            name = min(node.stated.keys() - mentioned)
            attempt.miss(call, f"{name} is {describe(node.stated[name])}, and the pattern leaves it out", scope)
        attempt.nodes.pop()

    return match


def _attribute(tree: s.Attribute, operator: Operator, context: Context) -> tuple[Callable[[Node], Any], Pattern]:
    name, value = tree.name, tree.value
    if isinstance(value, s.Literal):
        meant = context.source.attribute_value(operator.name, name, value.value)
        value = s.Literal(value.source, value.start, value.end, meant)
    pattern = compile_pattern(value, context, name)
    if name == "outputs":
        return lambda node: len(node.outputs), pattern
    if name in operator.axes:
        return lambda node: _as_axes(node.settings.get(name), node), pattern
    return lambda node: node.settings.get(name), pattern


def _as_axes(axes: Any, node: Node) -> Any:
    return axes if node.axis_rank is None else Axis.of(axes, node.axis_rank)


def _operands(call: s.NodeCall, operator: Operator, context: Context) -> Callable[[Node, Scope], Iterator[None]]:
    trees = call.operands
    singles = sum(not isinstance(tree, s.Splat) for tree in trees)
    if operator.commutative:
        trees = sorted(trees, key=lambda tree: isinstance(tree, s.Splat))
    run = _run(call, trees, context, lambda slot: f"{operator.name}'s {operator.operand_name(slot)}", "operands",
               optional=operator.max_operands != MANY)  # fmt: skip
    # A literal list of axes is compared in a form that lets -1 mean the last.
    axes = [slot for slot, tree in enumerate(trees)
            if operator.operand_name(slot) in operator.axes and isinstance(tree, s.List | s.Either | s.Literal)]  # fmt: skip

    def in_any_order(node: Node, scope: Scope) -> Iterator[None]:
        values = node.operands
        if len(values) == 2:
            yield from run(values, 0, 2, scope)
            if values[0] is not values[1]:
                yield from run(values[::-1], 0, 2, scope)
        elif len(values) == singles or len(trees) > singles:
            for picks in permutations(range(len(values)), singles):
                scope.attempt.spend()
                others = [value for slot, value in enumerate(values) if slot not in picks]
                yield from run([values[slot] for slot in picks] + others, 0, len(values), scope)
        else:
            yield from run(values, 0, len(values), scope)

    def with_axes(node: Node, scope: Scope) -> Iterator[None]:
        values = [_as_axes(plain(value), node) if slot in axes and value and value.tensor else value
                  for slot, value in enumerate(node.operands)]  # fmt: skip
        return run(values, 0, node.needed, scope)

    if operator.commutative and singles:
        return in_any_order
    return with_axes if axes else lambda node, scope: run(node.operands, 0, node.needed, scope)


# Runs of operands or items


def _run(
    whole: s.Syntax,
    trees: Sequence[s.Syntax],
    context: Context,
    name_of: Callable[[int], str],
    noun: str,
    optional: bool = False,
) -> Run:
    def end(subjects: Sequence[Any], position: int, needed: int, scope: Scope) -> Iterator[None]:
        if position >= needed:
            return iter(_ONCE)
        if scope.attempt.misses is not None:
            extra = f"{name_of(position)} is {describe(subjects[position])}"
            reason = f"{extra}, and the pattern leaves it out" if optional else f"there are {needed} {noun}"
            scope.attempt.miss(whole, reason, scope)
        return iter(())

    run: Run = end
    for slot, tree in reversed(list(enumerate(trees))):
        if isinstance(tree, s.Splat):
            after = trees[slot + 1 :]
            fixed = None if any(isinstance(later, s.Splat | s.Optional) for later in after) else len(after)
            run = _splat(tree, context, run, fixed)
        else:
            run = _single(tree, context, name_of(slot), run, optional)
    return run


def _single(tree: s.Syntax, context: Context, what: str, rest: Run, optional: bool) -> Run:
    absent: Pattern | None = None
    if isinstance(tree, s.Optional):
        absent = compile_pattern(tree.name, context)
        tree = s.Bind(tree.source, tree.start, tree.end, tree.name, tree.pattern) if tree.pattern else tree.name
    elif optional and isinstance(tree, s.Name) and tree.name in ("_", "none"):
        absent = compile_pattern(tree, context)
    present = compile_pattern(tree, context, what)

    def run(subjects: Sequence[Any], position: int, needed: int, scope: Scope) -> Iterator[None]:
        subject = subjects[position] if position < len(subjects) else None
        if pattern := absent if subject is None else present:
            for _ in pattern(subject, scope):
                yield from rest(subjects, position + 1, needed, scope)
        elif scope.attempt.misses is not None:
            scope.attempt.miss(tree, f"{what} is absent", scope)

    return run


def _splat(tree: s.Splat, context: Context, rest: Run, fixed: int | None) -> Run:
    """`fixed` is how many subjects the patterns after it take, if that is known."""
    if isinstance(call := tree.inner, s.NodeCall):
        outputs = compile_all_outputs(call, context)

        def all_outputs(subjects: Sequence[Any], position: int, needed: int, scope: Scope) -> Iterator[None]:
            node = getattr(subjects[position], "producer", None) if position < len(subjects) else None
            if node and list(subjects[position : position + len(node.outputs)]) == node.outputs:
                for _ in outputs(node, scope):
                    yield from rest(subjects, position + len(node.outputs), needed, scope)
            elif scope.attempt.misses is not None:
                scope.attempt.miss(tree, "the operands are not all of one node's outputs, in order", scope)

        return all_outputs

    each = Template(tree.inner, context) if isinstance(tree.inner, s.Each) else None
    pattern = each.match_all if each else compile_pattern(tree.inner, context)

    def run(subjects: Sequence[Any], position: int, needed: int, scope: Scope) -> Iterator[None]:
        stops = range(position, len(subjects) + 1) if fixed is None else [max(len(subjects) - fixed, position)]
        for stop in stops:
            if each or fixed is not None:
                for _ in pattern(tuple(subjects[position:stop]), scope):
                    yield from rest(subjects, stop, needed, scope)
            else:  # copying the run last keeps a search through a wide node linear
                for _ in rest(subjects, stop, needed, scope):
                    yield from pattern(tuple(subjects[position:stop]), scope)

    return run


def compile_all_outputs(call: s.NodeCall, context: Context) -> Callable[[Node, Scope], Iterator[None]]:
    op, node_pattern = context.operator_name(call.callee), compile_node(call, context)

    def match(node: Node, scope: Scope) -> Iterator[None]:
        if node.op == op:
            reached = scope.attempt.reached
            reached += node.outputs
            yield from node_pattern(node, scope)
            del reached[len(reached) - len(node.outputs) :]

    return match


class Template:
    """`[Op(x, w) for w in ws if ...]` as a pattern: the loop's names differ from item to item, the others are shared."""

    def __init__(self, tree: s.Each, context: Context) -> None:
        self.private = [name.name for name in tree.loops[0].names]
        self.lists = [compile_pattern(name, context) for name in collected_lists(tree)]
        self.item = compile_pattern(tree.item, context)
        guards = [s.Guard(tree.source, c.start, c.end, c) for c in [tree.condition] if c]
        self.condition = compile_clauses(guards, context)

    def match_one(self, subject: Any, scope: Scope) -> Iterator[list[Any]]:
        """Yields the private names' values, with those names free again."""
        names = scope.names
        for _ in self.item(subject, scope):
            for _ in self.condition(scope):
                row = [names.pop(name, None) for name in self.private]
                yield row
                names.update(zip(self.private, row))

    def match_more(self, rows: list[list[Any]], subject: Any, scope: Scope) -> bool:
        """Add a row for a subject, taking the first way that it matches. `collect` undoes this."""
        scope.attempt.steps += 1  # a wide node is not an endless search
        row = next(self.match_one(subject, Scope(scope.attempt, dict(scope.names))), None)
        rows += [] if row is None else [row]
        return row is not None

    def collect(self, rows: list[list[Any]], scope: Scope, index: int = 0) -> Iterator[None]:
        if index == len(self.lists):
            yield
            return
        for _ in self.lists[index](tuple(row[index] for row in rows), scope):
            yield from self.collect(rows, scope, index + 1)

    def match_all(self, subjects: Sequence[Any], scope: Scope) -> Iterator[None]:
        if not subjects:
            yield from self.collect([], scope)
            return
        attempt = scope.attempt
        for first in self.match_one(subjects[0], scope):
            rows, nodes, reached = [first], len(attempt.nodes), len(attempt.reached)
            if all(self.match_more(rows, subject, scope) for subject in subjects[1:]):
                yield from self.collect(rows, scope)
            del attempt.nodes[nodes:], attempt.reached[reached:]


def collected_lists(tree: s.Each) -> list[s.Syntax]:
    """The names after `in`: one list, or one for each of the loop's names under `zip`."""
    loop = tree.loops[0]
    lists = loop.over.arguments if isinstance(loop.over, s.Call) and loop.over.callee.name == "zip" else [loop.over]
    if tree.loops[1:] or len(lists) != len(loop.names) or not all(isinstance(name, s.Name) for name in lists):
        raise RuleError(loop, "in a pattern, write `for x in xs` or `for x, w in zip(xs, ws)`")
    return lists


# Named patterns and clauses


def _named_pattern(call: s.NodeCall, defined: Defined, context: Context) -> Pattern:
    definition, home = defined
    body, clauses = compile_pattern(definition.body, home), compile_clauses(definition.clauses, home)
    parameters = [parameter.name for parameter in definition.parameters]
    patterns = [part.pattern if isinstance(part, s.Where) else part for part in (definition.body, *definition.clauses)]
    set_inside = {
        name.name
        for part in patterns
        for name in (part.names if isinstance(part, s.Let) else () if isinstance(part, s.Guard) else part.walk())
        if isinstance(name, s.Name)
    }
    given = {name: compile_expression(tree, context) for name, tree in zip(parameters, call.operands)
             if name not in set_inside}  # fmt: skip
    known = [(name, tree.name) for name, tree in zip(parameters, call.operands) if type(tree) is s.Name]
    arguments = [(name, compile_pattern(tree, context, name)) for name, tree in zip(parameters, call.operands)
                 if name not in given]  # fmt: skip

    def match_arguments(index: int, inner: Scope, scope: Scope) -> Iterator[None]:
        if index == len(arguments):
            yield
            return
        name, pattern = arguments[index]
        for _ in pattern(inner.names.get(name), scope):
            yield from match_arguments(index + 1, inner, scope)

    def match(subject: Any, scope: Scope) -> Iterator[None]:
        inner = Scope(scope.attempt, {name: scope.names[outer] for name, outer in known if outer in scope.names})
        try:
            inner.names.update({name: value(scope) for name, value in given.items()})
        except (Unknown, *MISTAKES):
            return
        for _ in body(subject, inner):
            for _ in clauses(inner):
                yield from match_arguments(0, inner, scope)

    return match


def compile_clauses(clauses: Sequence[s.Syntax], context: Context) -> Step:
    if not clauses:
        return lambda scope: iter(_ONCE)
    first, rest = _clause(clauses[0], context), compile_clauses(clauses[1:], context)

    def run(scope: Scope) -> Iterator[None]:
        for _ in first(scope):
            scope.attempt.passed += 1
            yield from rest(scope)
            scope.attempt.passed -= 1

    return run


def _clause(clause: s.Syntax, context: Context) -> Step:
    if isinstance(clause, s.Where):
        name, pattern = clause.name.name, compile_pattern(clause.pattern, context, clause.name.name)
        return lambda scope: pattern(scope.names.get(name), scope)
    assert isinstance(clause, s.Let | s.Guard)
    expression = compile_expression(clause.value if isinstance(clause, s.Let) else clause.condition, context)

    def run(scope: Scope) -> Iterator[None]:
        try:
            result = expression(scope)
            bound = assign(clause.names, result) if isinstance(clause, s.Let) else {} if truth(result) else None
        except (Unknown, Declined, *MISTAKES) as error:
            if scope.attempt.misses is not None:
                scope.attempt.miss(clause, str(error), scope)
            return
        if bound is None:
            if scope.attempt.misses is not None:
                scope.attempt.miss(clause, _why_false(clause.condition, context, scope), scope)  # type: ignore[union-attr]
            return
        hidden = {name: scope.names[name] for name in bound if name in scope.names}
        scope.names.update(bound)
        yield
        for name in bound:
            del scope.names[name]
        scope.names.update(hidden)

    return run


def _why_false(condition: s.Syntax, context: Context, scope: Scope) -> str:
    def value_of(tree: s.Syntax) -> Any:
        try:
            return compile_expression(tree, context)(scope)
        except (Unknown, *MISTAKES):
            return None

    while isinstance(condition, s.Binary) and condition.operator == "and":
        left = value_of(condition.left)
        condition = condition.right if left is None or truth(left) else condition.left
    sides = [condition.left, condition.right] if isinstance(condition, s.Binary) else []
    facts = [f"{side.text} is {shown}" for side in sides if (shown := describe(value_of(side))) != side.text]
    return f"`{condition.text}` is false" + (f": {' and '.join(facts)}" if facts else "")
