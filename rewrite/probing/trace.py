"""The numbers that a model's values hold for one feed, computed as they are asked for."""

from collections.abc import Sequence

import numpy as np

from rewrite.graph.nodes import Node, Value
from rewrite.graph.order import detached_nodes, topological_sort
from rewrite.probing.excerpt import Case, excerpt, free_values, is_constant
from rewrite.probing.judge import Judge, NoReference


class Trace:
    """Gives nodes the inputs that they get in the whole model, so that indices are in range and sizes fit.

    The model may be rewritten meanwhile, since a value keeps its numbers for as long as it exists.
    """

    def __init__(self, whole: Case, judge: Judge) -> None:
        self._model, self._judge = whole.model, judge
        self._known = {value: whole.feed[value.name] for value in whole.model.graph.inputs if value.name in whole.feed}

    def case(self, nodes: Sequence[Node], outputs: Sequence[Value]) -> Case:
        """These nodes as a model, with their inputs. They may be detached. Raises NoReference."""
        inputs = _inputs_of(nodes)
        # What detached nodes compute is not kept, as a search goes through many of them.
        proposed = [value for value in inputs if value.producer and value.producer.graph is None]
        makers = detached_nodes(proposed)
        self._compute([value for value in (*inputs, *_inputs_of(makers)) if value not in proposed])
        arrays = self._known | (self._run(makers, proposed) if proposed else {})
        return excerpt(self._model, nodes, {value: arrays[value] for value in inputs}, outputs)

    def _compute(self, values: Sequence[Value]) -> None:
        """Learn these values, by running the nodes between them and what is known."""
        unknown = [value for value in dict.fromkeys(values) if value not in self._known]
        self._known.update({value: self._initial(value) for value in unknown if value.producer is None})
        if computed := [value for value in unknown if value.producer]:
            self._known.update(self._run(self._ancestors(computed), computed))

    def _run(self, nodes: Sequence[Node], outputs: Sequence[Value]) -> dict[Value, np.ndarray]:
        return dict(zip(outputs, self._judge.expected(self.case(nodes, outputs))))

    def _ancestors(self, values: Sequence[Value]) -> list[Node]:
        needed, pending = dict[Node, None](), list(values)
        while pending:
            value = pending.pop()
            if value.producer and value not in self._known and value.producer not in needed:
                needed[value.producer] = None
                pending += free_values([value.producer])
        return topological_sort(needed, needed.__contains__)

    def _initial(self, value: Value) -> np.ndarray:
        """What an input that is not fed holds: its default or, in a body, what it gets in the first iteration."""
        if (default := self._model.defaults.get(value)) and default.tensor:
            return default.tensor.array()
        bodies = (body for node in self._model.graph.walk() for body in node.bodies.values())
        body = next((body for body in bodies if value in body.inputs), None)
        owner = body.owner if body else None
        if body is None or owner is None or owner.op not in ("Loop", "Scan"):
            raise NoReference("its inputs are unknown")
        slot = body.inputs.index(value)
        if owner.op == "Loop" and slot < 2:
            return np.array(True) if slot else np.array(0, np.int64)
        outer = owner.inputs[slot]
        assert outer
        self._compute([] if outer.tensor else [outer])
        array = outer.tensor.array() if outer.tensor else self._known[outer]
        scanned = slot - len(body.inputs) + owner.attributes.get("num_scan_inputs", 0)
        if scanned < 0:
            return array
        axes = owner.attributes.get("scan_input_axes")
        return np.asarray(array.take(0, axes[scanned] if axes else 0))


def _inputs_of(nodes: Sequence[Node]) -> list[Value]:
    return [value for value in free_values(nodes) if not is_constant(value)]
