"""Lookup tables.

In a file, a table is empty until some other node fills it, which a session runs beforehand. Here the table's own node
has its keys and its values as operands, so that they stay for as long as the table does and rules can see them.
"""

from collections.abc import Callable, Iterable, Sequence

from rewrite.dialects.tensorflow.signatures import FIXED_TABLE, TABLES, signature
from rewrite.dialects.tensorflow.values import skip_copies
from rewrite.graph.nodes import Node, Value
from rewrite.graph.order import detached_nodes

FILLS = ("LookupTableImportV2", "InitializeTableV2")
FILL_FROM_FILE = "InitializeTableFromTextFileV2"

Contents = Callable[[Node], Sequence[Value]]  # the keys and values that a node fills its table with


def fill_tables(tables: Iterable[Node], setup: Iterable[Node], contents: Contents) -> list[Node]:
    """Give each table the contents that the nodes of `setup` put in it, if one does and they depend on no input.

    Return the detached nodes that compute those contents.
    """
    fills: dict[str, list[Node]] = {}
    for node in setup:
        if node.op in (*FILLS, FILL_FROM_FILE) and node.inputs and (table := skip_copies(node.reads()[0]).producer):
            fills.setdefault(_identity(table), []).append(node)
    computing = []
    for table in tables:
        if len(found := fills.get(_identity(table), [])) == 1:
            values = contents(found[0])
            nodes = detached_nodes(values)
            sources = [*values, *(value for node in nodes for value in node.reads())]
            if all(map(_is_pure, nodes)) and all(value.producer or value.tensor for value in sources):
                table.inputs = [*values]
                computing += nodes
    return computing


def settled_tables(nodes: Sequence[Node]) -> list[Node]:
    """A frozen graph's tables that always hold the same: fixed ones, and mutable ones that each run fills anew."""
    tables = [node for node in nodes if node.op in TABLES]
    readers: dict[Value | None, list[Node]] = {table.outputs[0]: [] for table in tables}
    for node in nodes if tables else ():
        for value in readers.keys() & node.inputs:
            readers[value].append(node)
    return [table for table in tables if table.op == FIXED_TABLE or _is_refilled(readers[table.outputs[0]])]


def listed_contents(fill: Node) -> list[Value]:
    return fill.reads()[1:3] if fill.op in FILLS else []


def lacks_fill(node: Node) -> bool:
    """Whether this is a table with contents that no node of its graph puts in it."""
    is_filled_table = node.op in TABLES and bool(node.inputs)
    return is_filled_table and not any(reader.op in FILLS for reader in node.outputs[0].readers)


def _identity(table: Node) -> str:
    """Nodes with the same shared name stand for one table."""
    return str(table.attributes.get("shared_name") or table.name)


def _is_refilled(readers: Sequence[Node]) -> bool:
    """Whether each of a table's readers fills it, or waits for one that does."""
    fills = {node.outputs[0] for node in readers if node.op in FILLS}
    return all(node.op in FILLS or not fills.isdisjoint(node.control_inputs) for node in readers)


def _is_pure(node: Node) -> bool:
    found = signature(node.op)
    return found is not None and found.operator.pure
