"""Choosing the type of each node that could have either, so that few Casts are needed.

This is a minimum cut, in which the source stands for half precision and the sink for float32.
"""

from collections.abc import Collection, Sequence
from math import inf

from rewrite.conversion.precision.half.cut import Network
from rewrite.conversion.precision.half.ends import after_last_product
from rewrite.conversion.precision.half.operators import NORMALIZATIONS, SHAPE_READERS, floats
from rewrite.graph.nodes import Node, Value

# Costs. A Cast is worth leaving some light nodes in float32, but not a large weight.
_CAST, _NODE, _BYTES_PER_UNIT = 8, 1, 4096


def place(nodes: Sequence[Node], halves: Collection[Node], free: Collection[Node]) -> set[Node]:
    """The free nodes that are to have half precision. The others have it if they are among `halves`."""
    network, last, undecided = Network(), after_last_product(nodes), [node for node in nodes if node in free]
    for node in undecided:
        weights = sum(value.tensor.nbytes for value in floats(node) if value.tensor) // _BYTES_PER_UNIT
        network.supply[node] = weights + (-_NODE if node in last else 0 if node.op in NORMALIZATIONS else _NODE)
    for value in dict.fromkeys(value for node in undecided for value in (*floats(node), *node.outputs)):
        if value.dtype == "float32" and not value.tensor:
            ends = [value.producer, *(reader for reader in value.readers if reader.op not in SHAPE_READERS)]
            decided = {end in halves for end in ends if end not in free}
            _price_cast(network, value, [end for end in ends if end and end in free], decided)
    return set(undecided) - network.sink_side()


def _price_cast(network: Network, value: Value, ends: list[Node], decided: set[bool]) -> None:
    """Make it cost one Cast if a value's producer and readers are not all of one type.

    `ends` are the free ones among them. `decided` says of the others whether they have half precision.
    """
    if len(decided) == 2:  # the Cast is there anyway
        return
    entry, exit = (value, value) if decided else ((value, "in"), (value, "out"))
    if decided:
        network.supply[value] = _CAST if True in decided else -_CAST
    else:
        network.connect(entry, exit, _CAST)
    for end in ends:
        if True not in decided:
            network.connect(end, entry, inf)
        if False not in decided:
            network.connect(exit, end, inf)
