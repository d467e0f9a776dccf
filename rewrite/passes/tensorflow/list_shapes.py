"""Finding the lists whose items may differ in shape, and the arrays that no list can stand for."""

from collections import Counter
from collections.abc import Iterator, Sequence

from networkx.utils import UnionFind

from rewrite.dialects.tensorflow.signatures import WHILES
from rewrite.dialects.tensorflow.values import known_number, operands_of, skip_copies
from rewrite.graph.nodes import Graph, Node, Value
from rewrite.graph.sizes import Dim, Shape, is_static

# The operators that make a list, with the slot of the shape that they state for its items.
_MAKERS = {"TensorListReserve": 0, "EmptyTensorList": 0, "TensorListFromTensor": 1, "TensorListScatterV2": 2}
# The operators that write to a list, with the slot of the item, or of the rows that become items.
_WRITERS = {"TensorListSetItem": 2, "TensorListPushBack": 1, "TensorListScatterIntoExistingList": 1}
_ARRAY_WRITERS = ("TensorArrayWriteV3", "TensorArrayScatterV3")
_EMPTY = ("TensorListReserve", "EmptyTensorList")
_CHANGERS = (*_WRITERS, "TensorListResize", "TensorListPopBack")


def nodes_of_ragged_lists(graph: Graph) -> list[Node]:
    """The nodes that make, write or read a list whose items may differ in shape."""
    return [node for nodes in _nodes_by_list(graph) if _may_be_ragged(nodes) for node in nodes if not node.bodies]


def mixed_up_arrays(graph: Graph) -> set[Node]:
    """The TensorArrays whose flow meets that of another, so that it cannot stand for their contents."""
    flows: UnionFind[Value] = UnionFind()
    arrays = []
    for node in graph.walk():
        for values in _passed_on(node):
            flows.union(*values)
        if node.op == "TensorArrayV3":
            arrays.append(node)
        elif node.op.startswith("TensorArray") and len(node.inputs) > 1:
            handle, *_, flow = node.reads()[: len(node.inputs)]
            flows.union(handle, flow, *(node.outputs if node.op in _ARRAY_WRITERS else ()))
    for array in arrays:
        flows.union(*array.outputs)
    counts = Counter(flows[array.outputs[0]] for array in arrays)
    return {array for array in arrays if counts[flows[array.outputs[0]]] > 1}


def _nodes_by_list(graph: Graph) -> list[list[Node]]:
    """For each list, in all its versions, the nodes that work on it and the loops that carry it."""
    versions: UnionFind[Value] = UnionFind()
    uses = []
    for node in graph.walk():
        for values in _passed_on(node):
            versions.union(*values)
        if "TensorList" in node.op:
            uses.append((node.outputs[0] if node.op in _MAKERS else node.reads()[0], node))
        elif node.op in WHILES and node.bodies:
            body = node.bodies["body"]
            uses += [(old, node) for old, new in zip(body.inputs, body.outputs) if new is not old]
    groups: dict[Value, list[Node]] = {}
    for value, node in uses:
        groups.setdefault(versions[value], []).append(node)
    return list(groups.values())


def _passed_on(node: Node) -> Iterator[Sequence[Value]]:
    """The sets of values around a node that are versions of one list, if they are lists."""
    if node.op in WHILES and node.bodies:
        cond, body = node.bodies["cond"], node.bodies["body"]
        yield from zip(node.reads(), cond.inputs, body.inputs, body.outputs, node.outputs)
    elif node.bodies:
        yield from zip(node.outputs, *(body.outputs for body in node.bodies.values()))
    elif node.op in _CHANGERS:
        yield node.reads()[0], node.outputs[0]
    else:
        yield from ((value, source) for value in node.outputs if (source := skip_copies(value)) is not value)


def _may_be_ragged(nodes: Sequence[Node]) -> bool:
    """Whether a list may hold items of different shapes in a run that TensorFlow completes."""
    makers, writers = ([node for node in nodes if node.op in ops] for ops in (_MAKERS, _WRITERS))
    rewriters = [node for node in writers if not operands_of(node.reads()[0], *_EMPTY)]
    if not rewriters or all(map(_enforces_one_shape, makers)):
        return False
    shapes = {_shape_written(node) for node in (*makers, *writers) if node.op not in _EMPTY}
    if len(shapes) == 1 and is_static(*shapes):
        return False
    # Stacking fails unless all items have one shape. Only those that were overwritten can then have had another.
    loops = [node for node in nodes if node.bodies]
    readers = [node for node in nodes if not (node.bodies or node.op in _MAKERS or node.op in _WRITERS)]
    readers = [node for node in readers if node.op != "TensorListLength"] or readers
    is_only_stacked = all(_reads_all(reader, nodes) for reader in readers)
    return not (is_only_stacked and (_has_length(nodes, 1) or _write_apart(rewriters, loops)))


def _enforces_one_shape(maker: Node) -> bool:
    stated = skip_copies(maker.reads()[_MAKERS[maker.op]]).tensor
    return stated is not None and bool((stated.array() >= 0).all())


def _shape_written(node: Node) -> Shape | None:
    shape = node.reads()[_WRITERS.get(node.op, 0)].shape
    return shape if node.op in ("TensorListSetItem", "TensorListPushBack") else shape and shape[1:]


def _has_length(nodes: Sequence[Node], length: Value | int) -> bool:
    """Whether the list that these nodes work on is reserved with this length, and keeps it."""
    if any(_may_grow(node) for node in nodes if node.op in _WRITERS):
        return False
    reserved = [operands_of(node.outputs[0], "TensorListReserve")[1:] for node in nodes if node.op in _MAKERS]
    return all(count and _number_or_value(count[0]) == _number_or_value(length) for count in reserved)


def _number_or_value(scalar: Value | int) -> Value | Dim:
    number = known_number(scalar) if isinstance(scalar, Value) else scalar
    return scalar if number is None else number


def _may_grow(writer: Node) -> bool:
    return writer.op != "TensorListSetItem" or bool(writer.attributes.get("resize_if_index_out_of_bounds"))


def _reads_all(reader: Node, nodes: Sequence[Node]) -> bool:
    """Whether a node stacks all the items of the list that these nodes work on."""
    if reader.op != "TensorListGather":
        return reader.op == "TensorListStack"
    items, places, _ = map(skip_copies, reader.reads())
    match operands_of(places, "Range"):
        case [start, limit, step] if (known_number(start), known_number(step)) == (0, 1):
            return operands_of(limit, "TensorListLength") == [items] or _has_length(nodes, limit)
    if places.tensor is None:
        return False
    listed = places.tensor.array().tolist()
    return listed == list(range(len(listed))) and _has_length(nodes, len(listed))


def _write_apart(writers: Sequence[Node], loops: Sequence[Node]) -> bool:
    """Whether these nodes never write to one place twice, given the loops that carry their list."""
    if all(map(_appends, writers)):
        return True
    if any(writer.op != "TensorListSetItem" for writer in writers):
        return False
    places = [skip_copies(writer.reads()[1]) for writer in writers]
    if loops:
        return len(loops) == len(places) == 1 and _is_counter(places[0], loops[0].bodies["body"])
    return len({known_number(place) for place in places if place.tensor}) == len(places)


def _appends(writer: Node) -> bool:
    items, place, *_ = map(skip_copies, writer.reads())
    return writer.op == "TensorListPushBack" or operands_of(place, "TensorListLength") == [items]


def _is_counter(value: Value, body: Graph) -> bool:
    """Whether a value is carried by a loop that moves it by the same step in each trip."""
    following = dict(zip(body.inputs, body.outputs)).get(value)
    match following and operands_of(following, "Add", "AddV2", "Sub"):
        case [start, step] if start is value and step.tensor:
            return bool(known_number(step))
    return False
