"""Following the batch through a graph, and rewriting the constants that stand for it.

A batch of 1 fits in many places: reshaped from [10, 1, 16] to [10, 16], it may have joined either axis. So a forward
sweep lists every route through each node, and arc consistency then leaves those on which all nodes agree.
"""

from collections.abc import Mapping
from contextlib import suppress
from math import prod

import numpy as np

from rewrite.conversion.resizing.axis_maps import RECURRENT, WINDOWED
from rewrite.conversion.resizing.builder import BatchBuilder
from rewrite.conversion.resizing.places import Place
from rewrite.conversion.resizing.routes import Arrival, Route, routes
from rewrite.dialects.onnx.history import SOFTMAXES
from rewrite.dialects.onnx.inference import INVALID
from rewrite.dialects.onnx.schemas import RANDOM, REDUCTIONS, schema
from rewrite.graph.nodes import Node, Value
from rewrite.graph.order import reads_with_bodies, running_order
from rewrite.graph.sizes import is_static
from rewrite.graph.tensor import is_integer

# Each of these combines all the positions of an axis, or takes one course for them all.
COMBINING = frozenset({*REDUCTIONS, *SOFTMAXES, "ArgMax", "ArgMin", "TopK", "CumSum", "If", "Loop"})


class Obstacle(Exception):
    """A node that the batch cannot be followed through."""

    def __init__(self, node: Node, reason: str, is_certain: bool = True, is_on_signal: bool = False) -> None:
        super().__init__(f"{node} {reason}")
        self.place = str(node)
        self.is_certain = is_certain  # if not, too little is known of the node, and it may work as it is
        self.is_on_signal = is_on_signal  # whether the node steps along the axis, which is then time or space
        self.mixes_items = is_certain and node.op in COMBINING  # even if that shows only on rare inputs


class BatchPlan:
    """One route through each node that the batch reaches."""

    def __init__(self, nodes: list[Node], inputs: list[Value], axes: Mapping[Value, int], size: int) -> None:
        """`nodes` are in running order with their types inferred, and `axes` has the batch. Raises Obstacle."""
        self._size = size
        self._places = {value: [Place(axis)] for value, axis in axes.items()}
        self._routes: dict[Node, list[Route]] = {}
        self._fed: dict[Value, Value] = {value: value for value in inputs}  # with an input that each is computed from
        self._random: set[Value] = set()
        self.guesses: list[Node] = []  # those with a constant that is taken to count the items
        self._sweep(nodes)
        self._narrow(list(self._routes))
        for node, options in self._routes.items():
            if len(options) > 1:
                self._routes[node] = options[:1]
                self._narrow([node])

    def place(self, value: Value) -> Place | None:
        return self._places[value][0] if value in self._places else None

    def replacements(self, node: Node, build: BatchBuilder) -> list[Value]:
        """New results for a node that needs a repair, else none. Raises Declined if the opset lacks an operator."""
        if node not in self._routes:
            return []
        (route,) = self._routes[node]
        operands = list(node.canonical_inputs)
        for slot, value, place in self._lacking(node, route):
            is_whole_axis = (value.shape or ())[place.axis] == self._size
            operands[slot] = (build.first_item if route.broadcasts and is_whole_axis else build.repeated)(value, place)
        if route.repair:
            return list(route.repair(build, operands))
        return build.like(node, operands) if operands != list(node.canonical_inputs) else []

    # The forward sweep

    def _sweep(self, nodes: list[Node]) -> None:
        """Raise the first obstacle. One that a run may yet excuse gives way to a later one that mixes the items."""
        first = None
        for node in nodes:
            try:
                self._reach(node)
            except Obstacle as obstacle:
                if obstacle.mixes_items or (obstacle.is_on_signal and not first):
                    raise
                first = first or obstacle
        if first:
            raise first

    def _reach(self, node: Node) -> None:
        reads = reads_with_bodies(node)
        if node.op != "Shape" and (source := next((self._fed[v] for v in reads if v in self._fed), None)):
            self._fed.update(dict.fromkeys(node.outputs, source))
        if node.op in RANDOM or self._random.intersection(reads):
            self._random.update(node.outputs)
        if not any(value in self._places for value in reads):
            return
        is_typed = all(value.shape is not None for value in node.outputs if value.readers)
        if node.op == "If" and is_typed:
            self._join_branches(node)
            return
        if node.op == "Loop" and self._decides_when_to_stop(node):
            raise Obstacle(node, "stops at once for all the items of the batch")
        if node.bodies or node.opaque or not is_typed or schema(node.op) is None:
            raise Obstacle(node, "does not tell where the batch goes", is_certain=False)
        places = {slot: self._places[v] for slot, v in enumerate(node.canonical_inputs) if v in self._places}
        if node.op == "CastLike":  # only the type of its second operand matters
            places.pop(1, None)
        if places:
            self._routes[node] = found = self._usable_routes(Arrival(node, places, self._size))
            for slot, value in enumerate(node.outputs):
                if reached := [place for route in found if (place := route.results[slot])]:
                    self._places[value] = list(dict.fromkeys(reached))

    def _join_branches(self, node: Node) -> None:
        """Settle on one place for each result of an If, which both branches must then give."""
        if node.inputs[0] in self._places:
            raise Obstacle(node, "chooses one branch for all the items of the batch")
        for result, *returned in zip(node.outputs, *(body.outputs for body in node.bodies.values())):
            first, second = (self._places.get(value, []) for value in returned)
            if first or second:
                if not (common := [place for place in first if place in second][:1]):
                    raise Obstacle(node, "has branches that do not agree on the batch", is_certain=False)
                self._places.update(dict.fromkeys((result, *returned), common))

    def _decides_when_to_stop(self, loop: Node) -> bool:
        """Whether the items' numbers reach the Loop's condition, in whichever round."""
        body, count = loop.bodies["body"], -1
        reached = {value for value in reads_with_bodies(loop) if value in self._places}
        while count < len(reached):
            count = len(reached)
            for inner, *sources in zip(body.inputs[1:], loop.inputs[1:], body.outputs):
                if reached.intersection(sources):
                    reached.add(inner)
            for node in running_order(body):
                if node.op not in ("Shape", "Size") and reached.intersection(reads_with_bodies(node)):
                    reached.update(node.outputs)
        return body.outputs[0] in reached

    def _usable_routes(self, arrival: Arrival) -> list[Route]:
        node, offered, is_certain = arrival.node, [], False
        with suppress(*INVALID):
            for route in routes(arrival):
                if all(route.operands.get(slot) in places for slot, places in arrival.places.items()):
                    offered.append(route)
            is_certain = True
        objections = [self._objection(node, route, arrival) for route in offered]
        if usable := [route for route, objection in zip(offered, objections) if not objection]:
            return usable
        if not is_certain:
            raise Obstacle(node, "does not tell where the batch goes", is_certain=False)
        if objections:
            raise Obstacle(node, str(objections[0]))
        is_on_signal = node.op in (*WINDOWED, *RECURRENT) and 0 in arrival.places and bool(arrival.own_axes(0))
        raise Obstacle(node, "does not keep the items of the batch apart", is_on_signal=is_on_signal)

    def _objection(self, node: Node, route: Route, arrival: Arrival) -> str | None:
        """Why an operand that lacks the batch cannot serve every item, if one cannot."""
        for slot, value in enumerate(node.canonical_inputs):
            if value in self._random and slot not in arrival.places:
                return f"would give every item the same random numbers, {value}"
        for _, value, place in self._lacking(node, route):
            if value in self._fed and self._size > 1:
                return f"also reads the input {self._fed[value]}, which needs the same batch"
            if place.outer != 1 and not is_static(value.shape):
                return f"reads {value}, whose sizes are not known"
            if value.tensor and self._size > 1:
                items = value.tensor.array().reshape(place.offset(value.shape), self._size, -1)  # type: ignore[arg-type]
                if (items == items[:, :1]).all():
                    continue
                if not is_integer(value.dtype) or np.diff(items, 2, axis=1).any():
                    return f"reads the constant {value}, which differs from item to item"
                self.guesses.append(node)
        return None

    def _lacking(self, node: Node, route: Route) -> list[tuple[int, Value, Place]]:
        """The operands that have room for the old batch, but do not get it from the inputs."""
        return [
            (slot, value, place)
            for slot, place in route.operands.items()
            if (value := node.canonical_inputs[slot]) and value not in self._places and value.shape
            if isinstance(value.shape[place.axis], int) and prod(value.shape) != 0
        ]

    # Arc consistency

    def _narrow(self, pending: list[Node]) -> None:
        """Drop the routes and the places that these nodes rule out, and so on for their neighbours."""
        while pending:
            node = pending.pop()
            options = [(route, self._demands(node, route)) for route in self._routes[node]]
            options = [(route, asked) for route, asked in options if all(p in self._places[v] for v, p in asked)]
            if not options:
                raise Obstacle(node, "needs the batch on another axis than the nodes around it do")
            self._routes[node] = [route for route, _ in options]
            for value in dict(options[0][1]):
                allowed = {dict(asked).get(value) for _, asked in options}
                if len(left := [place for place in self._places[value] if place in allowed]) < len(self._places[value]):
                    self._places[value] = left
                    pending += [other for other in (value.producer, *value.readers) if other in self._routes]

    def _demands(self, node: Node, route: Route) -> list[tuple[Value, Place]]:
        operands = [(node.canonical_inputs[slot], place) for slot, place in route.operands.items()]
        pairs = (*operands, *zip(node.outputs, route.results))
        return [(value, place) for value, place in pairs if value and place and value in self._places]
