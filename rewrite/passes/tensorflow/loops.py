"""Simplifying TensorFlow's loops and conditions on the way to ONNX."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from rewrite.dialects.tensorflow.signatures import CASES, IFS, REPEAT, WHILES
from rewrite.dialects.tensorflow.values import known_number, operands_of, skip_copies
from rewrite.graph import sizes
from rewrite.graph.clone import Cloner
from rewrite.graph.nodes import Graph, Node, Value
from rewrite.graph.order import detached_nodes, reads_with_bodies
from rewrite.passes.tensorflow.bodies import BuildingPass, ancestors, outline, with_bodies


class SimplifyLoops(BuildingPass):
    """Turns Case into Ifs, removes the results of Ifs and loops that nothing needs, and counts a loop's trips.

    A list that a counted loop fills item by item becomes a result that the loop stacks.
    """

    name = "loops"

    def visit(self, node: Node) -> bool:
        results: dict[Value, Value] | None
        if not node.bodies or not node.is_read():
            return False
        if node.op in CASES:
            results = self._case_as_ifs(node)
        elif not self.dialect.is_removable(node):
            return False
        elif node.op in IFS:
            results = _trimmed_if(node)
        elif node.op in WHILES:
            results = self._counted(node) or _trimmed_while(node)
        else:
            results = self._stacked(node) or _trimmed_repeat(node)
        return bool(results and self.replace(node, results, may_grow=True))

    def _case_as_ifs(self, case: Node) -> dict[Value, Value]:
        """The last branch also runs for any index that is out of range."""
        *branches, otherwise = (Cloner().graph(body) for body in case.bodies.values())
        for index, branch in reversed([*enumerate(branches or [Cloner().graph(otherwise)])]):
            test = self.build("Equal", case.reads()[0], index)
            choice = with_bodies("tf", "If", [test], {"then_branch": branch, "else_branch": otherwise}, case.outputs)
            if index:
                otherwise = Graph()
                otherwise.fill([*detached_nodes([test]), choice], choice.outputs)
        return dict(zip(case.outputs, choice.outputs))

    def _counted(self, loop: Node) -> dict[Value, Value] | None:
        """A While that only tests counters against fixed limits, as a Repeat."""
        cond, body, initial = loop.bodies["cond"], loop.bodies["body"], loop.reads()
        counters = [
            slot for slot, value in enumerate(body.inputs) if _counts_trips(value, initial[slot], body.outputs[slot])
        ]
        limits = _limits(cond.outputs[0], [cond.inputs[slot] for slot in counters])
        nodes = ancestors(limits, cond.nodes.__contains__)
        read = {*limits, *(value for node in nodes for value in reads_with_bodies(node))}
        if not limits or not read.isdisjoint(cond.inputs) or not all(map(self.dialect.is_pure, nodes)):
            return None
        cloner = Cloner()
        cloner.nodes(nodes)
        count = self._least([cloner[limit] for limit in limits])

        others = [slot for slot in range(len(initial)) if slot not in counters]
        step = body.inputs[counters[0]]
        aliases = {body.inputs[slot]: step for slot in counters[1:]}
        inputs, outputs = [step, *(body.inputs[slot] for slot in others)], [body.outputs[slot] for slot in others]
        bodies = {"body": _part_of(body, inputs, outputs, aliases)}
        bodies["body"].inputs[0].shape = ()
        results = _rebuilt(loop, REPEAT, [count, *(initial[slot] for slot in others)], bodies, others)
        return {loop.outputs[slot]: count for slot in counters} | results

    def _least(self, limits: Sequence[Value]) -> Value:
        """The least of these numbers, but at least 0."""
        count = limits[0]
        for limit in limits[1:]:
            count = self.build("Minimum", count, limit)
        trips = known_number(count)
        return count if trips is not None and sizes.at_most(0, trips) else self.build("Maximum", count, 0)

    def _stacked(self, loop: Node) -> dict[Value, Value] | None:
        """A Repeat that stacks the items which it wrote into lists, one in each trip, and writes them afterwards."""
        body, (count, *initial) = loop.bodies["body"], loop.reads()
        step, *carried = body.inputs
        rows = {}
        for slot, items in enumerate(carried):
            match operands_of(body.outputs[slot], "TensorListSetItem"):
                case [written, index, item] if (written, index) == (items, step) and loop.outputs[slot].readers:
                    is_alone = len(items.readers) == 1 and len(skip_copies(body.outputs[slot]).readers) == 1
                    if is_alone and _may_stack(item, count, initial[slot], loop.outputs[slot]):
                        rows[slot] = item
        if not rows:
            return None
        outputs = [carried[slot] if slot in rows else value for slot, value in enumerate(body.outputs)]
        bodies = {"body": _part_of(body, body.inputs, [*outputs, *rows.values()])}
        repeat = with_bodies("tf", REPEAT, loop.reads(), bodies, [*loop.outputs, *(Value() for _ in rows)])
        self.dialect.refresh(repeat)
        results = dict(zip(loop.outputs, repeat.outputs))
        for slot, stacked in zip(rows, repeat.outputs[len(loop.outputs) :]):
            places = self.build("Range", 0, count, 1)
            results[loop.outputs[slot]] = self.build(
                "TensorListScatterIntoExistingList", initial[slot], stacked, places
            )
        return results


def _may_stack(item: Value, count: Value, before: Value, after: Value) -> bool:
    """Whether the stacked items will fit a list. Without trips, ONNX Runtime gives 0 for their open sizes."""
    if sizes.is_static(item.shape) or (isinstance(trips := known_number(count), int) and trips > 0):
        return True
    reserved = operands_of(before, "TensorListReserve")[:1]
    return bool(reserved) and all(skip_copies(stated).tensor for stated in (*reserved, *_stated_by_readers(after)))


def _stated_by_readers(items: Value) -> Iterator[Value]:
    """The shapes that the readers of a list state for its items."""
    for reader in items.readers:
        if reader.op in ("TensorListStack", "TensorListGather", "TensorListGetItem"):
            yield reader.reads()[len(reader.inputs) - 1]
        elif reader.op == "Identity":
            yield from _stated_by_readers(reader.outputs[0])


def _counts_trips(carried: Value, first: Value, following: Value) -> bool:
    """Whether a carried value is the number of trips so far."""
    terms = operands_of(following, "Add", "AddV2")
    increments = [known_number(term) for term in terms if term is not carried]
    return first.dtype == "int32" and known_number(skip_copies(first)) == 0 and len(terms) == 2 and increments == [1]


def _limits(test: Value, counters: Sequence[Value]) -> list[Value]:
    """The limits that a test keeps the counters below, or none if it tests anything else."""
    match operands_of(test, "LogicalAnd"), operands_of(test, "Less"):
        case [left, right], _ if (first := _limits(left, counters)) and (second := _limits(right, counters)):
            return list(dict.fromkeys(first + second))
        case _, [counter, limit] if counter in counters and limit.shape == ():
            return [limit]
    return []


def _trimmed_if(node: Node) -> dict[Value, Value] | None:
    slots = [slot for slot, value in enumerate(node.outputs) if value.readers]
    if len(slots) == len(node.outputs):
        return None
    bodies = {name: _part_of(body, (), [body.outputs[slot] for slot in slots]) for name, body in node.bodies.items()}
    return _rebuilt(node, node.op, node.inputs, bodies, slots)


def _trimmed_while(loop: Node) -> dict[Value, Value] | None:
    cond, body = loop.bodies["cond"], loop.bodies["body"]
    tested = _needed(cond, cond.outputs, {})
    wanted = [new for new, old, final in zip(body.inputs, cond.inputs, loop.outputs) if old in tested or final.readers]
    slots, fixed = _varying_slots(body, body.inputs, wanted)
    if len(slots) == len(loop.inputs):
        return None
    initial = loop.reads()
    bodies = {
        name: _part_of(
            each,
            [each.inputs[slot] for slot in slots],
            cond.outputs if each is cond else [body.outputs[slot] for slot in slots],
            {each.inputs[slot]: initial[slot] for slot in fixed},
        )
        for name, each in loop.bodies.items()
    }
    unchanged = {loop.outputs[slot]: initial[slot] for slot in fixed}
    return unchanged | _rebuilt(loop, loop.op, [initial[slot] for slot in slots], bodies, slots)


def _trimmed_repeat(loop: Node) -> dict[Value, Value] | None:
    body, (count, *initial) = loop.bodies["body"], loop.reads()
    step, *carried = body.inputs
    rows = [slot for slot in range(len(carried), len(loop.outputs)) if loop.outputs[slot].readers]
    wanted = [value for value, final in zip(carried, loop.outputs) if final.readers]
    slots, fixed = _varying_slots(body, carried, [*wanted, *(body.outputs[slot] for slot in rows)])
    if len(slots + rows) == len(loop.outputs):
        return None
    inputs, outputs = [step, *(carried[slot] for slot in slots)], [body.outputs[slot] for slot in slots + rows]
    bodies = {"body": _part_of(body, inputs, outputs, {carried[slot]: initial[slot] for slot in fixed})}
    unchanged = {loop.outputs[slot]: initial[slot] for slot in fixed}
    return unchanged | _rebuilt(loop, REPEAT, [count, *(initial[slot] for slot in slots)], bodies, slots + rows)


def _rebuilt(
    node: Node, op: str, operands: Sequence[Value | None], bodies: Mapping[str, Graph], slots: Iterable[int]
) -> dict[Value, Value]:
    """Map the node's results at these slots to those of a new node."""
    old = [node.outputs[slot] for slot in slots]
    return dict(zip(old, with_bodies("tf", op, operands, bodies, old).outputs))


def _varying_slots(body: Graph, carried: Sequence[Value], wanted: Iterable[Value]) -> tuple[list[int], list[int]]:
    """The slots of the carried values that change and that the wanted values need, and those that never change."""
    following = dict(zip(carried, body.outputs))
    needed = _needed(body, wanted, following)
    fixed = [slot for slot, value in enumerate(carried) if skip_copies(following[value]) is value]
    needed -= {carried[slot] for slot in fixed}
    return [slot for slot, value in enumerate(carried) if value in needed], fixed


def _needed(body: Graph, wanted: Iterable[Value], following: Mapping[Value, Value]) -> set[Value]:
    """All that the wanted values depend on. A carried value depends on what the trip before gave for it."""
    pending, needed = list(wanted), set()
    while pending:
        if (value := pending.pop()) not in needed:
            needed.add(value)
            if value in following:
                pending.append(following[value])
            elif value.producer and value.producer in body.nodes:
                pending += reads_with_bodies(value.producer)
    return needed


def _part_of(
    body: Graph, inputs: Sequence[Value], outputs: Sequence[Value], aliases: Mapping[Value, Value] = {}
) -> Graph:
    return outline(inputs, outputs, ancestors(outputs, body.nodes.__contains__), aliases)
