"""Matching a left side as a whole: one root or several, the siblings that fit a template, or inputs or outputs."""

from collections.abc import Collection, Iterator, Sequence
from operator import attrgetter

from rewrite.graph.dataflow import successors
from rewrite.graph.nodes import Graph, Node, Value
from rewrite.language.evaluate.scope import Context, Scope
from rewrite.language.match.index_key import is_found_by_name
from rewrite.language.match.matchers import Matches
from rewrite.language.match.nodes import NodePattern
from rewrite.language.match.patterns import compile_all_outputs, compile_pattern, compile_template
from rewrite.language.match.sequences import Template
from rewrite.language.syntax import tree as s


def compile_roots(rule: s.RuleText, context: Context, depth: int, shared: bool) -> NodePattern:
    """Compile a left side. Its first root matches the given node, and the others are searched for nearby."""
    if isinstance(call := rule.left[0], s.Call) and rule.interface_side:
        return _interface(call, context)
    patterns = [_root(tree, context, depth, shared) for tree in rule.left]
    if len(patterns) == 1:
        return patterns[0]
    names = [variables_in(tree, context) for tree in rule.left]
    order = _search_order(names)
    # A `where` clause may connect two roots through a value above the ones that they name.
    height = depth if any(isinstance(clause, s.Where) for clause in rule.clauses) else 0

    is_anywhere = [is_found_by_name(tree, context) for tree in rule.left]

    def candidates(slot: int, scope: Scope) -> list[Node]:
        graph = scope.attempt.graph
        return list(graph.nodes) if graph and is_anywhere[slot] else _candidates(scope, names[slot], height, depth)

    def match_from(step: int, node: Node, scope: Scope, found: dict[int, list[Value]]) -> Iterator[None]:
        attempt = scope.attempt
        if step == len(order):
            as_found, attempt.roots[:] = list(attempt.roots), [root for slot in sorted(found) for root in found[slot]]
            yield
            attempt.roots[:] = as_found
            return
        slot, count = order[step], len(attempt.roots)
        attempt.is_nonlocal |= step > 0
        for candidate in candidates(slot, scope) if step else [node]:
            for _ in patterns[slot](candidate, scope):
                if len(set(attempt.roots)) == len(attempt.roots):
                    yield from match_from(step + 1, node, scope, found | {slot: attempt.roots[count:]})

    return lambda node, scope: match_from(0, node, scope, {})


def variables_in(tree: s.Syntax, context: Context) -> set[str]:
    """The names in a pattern or a clause that stand for parts of the match."""
    callees = {part.callee.name for part in tree.walk() if isinstance(part, s.Call | s.NodeCall)}
    return tree.names_in() - callees - {"_", "const", *context.constants}


def _search_order(names: Sequence[set[str]]) -> list[int]:
    """Order the roots so that each shares a name with an earlier one, wherever that is possible."""
    order, bound, remaining = [0], names[0], list(range(1, len(names)))
    while remaining:
        slot = next((slot for slot in remaining if names[slot] & bound), remaining[0])
        remaining.remove(slot)
        order.append(slot)
        bound = bound | names[slot]
    return order


def _root(tree: s.Syntax, context: Context, depth: int, shared: bool) -> NodePattern:
    match tree:
        case s.Splat(inner=s.NodeCall() as call):
            all_outputs = compile_all_outputs(call, context)
            return lambda node, scope: _as_roots(node.outputs, all_outputs(node, scope), scope)
        case s.Splat(inner=s.Each() as each):
            return _siblings(compile_template(each, context), depth, shared)
    pattern = compile_pattern(tree, context)

    def match(node: Node, scope: Scope) -> Iterator[None]:
        roots = scope.attempt.roots
        for value in node.outputs:
            roots.append(value)
            yield from pattern(value, scope)
            roots.pop()

    return match


def _interface(call: s.Call, context: Context) -> NodePattern:
    """Match `input(...)` or `output(...)` at a node that reads the candidates. The first of those must match first."""
    patterns = [compile_pattern(tree, context, f"the {call.callee.name}") for tree in call.arguments]

    def match(node: Node, scope: Scope) -> Iterator[None]:
        attempt, roots = scope.attempt, scope.attempt.roots
        if len(roots) == len(patterns):
            attempt.interface = tuple(roots) if call.callee.name == "output" else ()
            yield
            return
        pattern = patterns[len(roots)]
        for value in [other for other in node.reads() if other not in roots] if roots else node.reads()[:1]:
            attempt.spend()
            for _ in pattern(value, scope):
                roots.append(value)
                attempt.passed += 1
                yield from match(node, scope)
                attempt.passed -= 1
                roots.pop()

    return match


def _as_roots(values: list[Value], matches: Matches, scope: Scope) -> Iterator[None]:
    roots = scope.attempt.roots
    roots += values
    yield from matches
    del roots[len(roots) - len(values) :]


def _siblings(template: Template, depth: int, shared: bool) -> NodePattern:
    """Every root that fits the template with the same shared values as this one, in running order."""

    def match(node: Node, scope: Scope) -> Iterator[None]:
        attempt = scope.attempt
        for row in template.match_one(node.outputs[0], scope):
            attempt.is_nonlocal = True
            rows, mark, common = {node: row}, attempt.mark(), set(attempt.nodes)
            for other in _below(_anchors(scope), depth, attempt.graph):
                before = attempt.mark()
                more = other is not node and other.outputs and template.match_more(other.outputs[0], scope)
                if more and (shared or _has_no_outside_readers(attempt.nodes[before[0] :], common)):
                    rows[other] = more
                    attempt.siblings.append(other)
                else:
                    attempt.rewind(before)
            members = sorted(rows, key=attrgetter("order", "serial"))
            roots = [member.outputs[0] for member in members]
            yield from _as_roots(roots, template.collect([rows[member] for member in members], scope), scope)
            attempt.rewind(mark)

    return match


def _has_no_outside_readers(nodes: list[Node], common: set[Node]) -> bool:
    """Whether only the match reads a sibling's inner nodes. If not, the other siblings can still match without it."""
    inner = (node for node in nodes[1:] if node not in common)
    return all(reader in nodes for node in inner for value in node.outputs for reader in value.readers)


def _anchors(scope: Scope) -> list[Value]:
    """The bound values to search from. Constants count only if there is nothing else, as they have many readers."""
    bound = [value for value in scope.names.values() if isinstance(value, Value)]
    return [value for value in bound if value.tensor is None] or bound


def _candidates(scope: Scope, names: Collection[str], height: int, depth: int) -> list[Node]:
    """The nodes at which a further root, which mentions these names, could match."""
    bound = [value for name, value in scope.names.items() if name in names]
    listed = [item for value in bound for item in (value if isinstance(value, tuple) else [value])]
    anchors = level = dict.fromkeys([*_anchors(scope), *(value for value in listed if isinstance(value, Value))])
    for _ in range(height):
        above = (read for value in level if value.producer for read in value.producer.reads())
        level = dict.fromkeys(value for value in above if value.tensor is None and value not in anchors)
        anchors = anchors | level
    graph = scope.attempt.graph
    producers = [value.producer for value in anchors if value.producer and value.producer.graph is graph]
    return list(dict.fromkeys([*_below(anchors, depth, graph), *producers]))


def _below(anchors: Collection[Value], depth: int, graph: Graph | None) -> list[Node]:
    """The graph's nodes that are at most `depth` nodes downstream of an anchor."""
    found = level = dict.fromkeys(reader for value in anchors for reader in value.readers)
    for _ in range(depth - 1):
        level = dict.fromkeys(later for node in level for later in successors(node) if later not in found)
        found = found | level
    return [node for node in found if node.graph is graph]
