"""Variants of the original model that show which parts of it an input exercises."""

from collections.abc import Collection

import numpy as np

from rewrite.backends.base import Arrays
from rewrite.graph.nodes import Graph, Value
from rewrite.graph.order import detached_nodes
from rewrite.graph.tensor import is_float, is_integer, numpy_type
from rewrite.rewriting.edit import Edit
from rewrite.rewriting.editor import Editor
from rewrite.verify.running.executable import Executable


class Traced(Executable):
    """Tells which bodies, such as the branches of an If, do not run."""

    def idle_bodies(self, feed: Arrays) -> set[Graph]:
        """The bodies of the model itself in which nothing ran. Raises CannotRun."""
        _, path, feed = self._prepare(feed)
        names = self.pipeline.rulebook.backend.trace(path, feed)
        busy = {body for name, body in self._bodies.items() if name in names}

        def has_run(body: Graph) -> bool:
            copies = (self.counterpart(value) for node in body.nodes for value in node.outputs)
            found = {copy.producer.graph for copy in copies if copy and copy.producer} & {*self._bodies.values()}
            # A loop's body, which has inputs, may have no counterpart: the lowering does its work without a loop.
            return found <= busy and bool(found or body.inputs or not body.nodes)

        return {body for node in self.model.graph.walk() for body in node.bodies.values() if not has_run(body)}

    def _instrument(self, editor: Editor) -> None:
        self._bodies: dict[str, Graph] = {}
        for number, node in enumerate(editor.model.graph.walk()):
            node.name = f"node{number}"
            if node.graph and node.graph.owner:
                self._bodies[node.name] = node.graph


class Observed(Executable):
    """Computes `values`, which are inputs or results in the main graph, in place of the outputs."""

    values: Collection[Value] = ()

    def arrays(self, feed: Arrays) -> dict[Value, np.ndarray]:
        """Those of the values that are tensors. Raises CannotRun."""
        self.as_onnx({name: array.shape for name, array in feed.items()})
        computed = dict(zip(self.outputs, self.results(feed))) if self.outputs else {}
        found = {}
        for value in self.values:
            copy = self._copies.get(value) or self.model.defaults.get(value, value)
            if value.producer is None and value.name in feed:
                found[value] = feed[str(value.name)]
            elif copy.tensor:
                found[value] = copy.tensor.array()
            elif copy.name in computed.get(copy, ()):
                found[value] = computed[copy][str(copy.name)]
        return {value: array for value, array in found.items() if isinstance(array, np.ndarray)}

    def _instrument(self, editor: Editor) -> None:
        self.outputs = list(dict.fromkeys(filter(None, map(self.counterpart, self.values))))
        editor.set_outputs(self.outputs)


class Disturbed(Executable):
    """Computes 1 - x in place of each x among `values`, or its negation if it is boolean."""

    values: Collection[Value] = ()
    is_disturbed = False  # whether any of them has a type that allows it

    def _instrument(self, editor: Editor) -> None:
        onnx = editor.dialects["onnx"]
        for old in filter(None, map(self.counterpart, self.values)):
            if old.dtype == "bool":
                new = onnx.build("Not", [old], {}, 1).outputs[0]
            elif is_float(old.dtype) or is_integer(old.dtype):
                new = onnx.build("Sub", [Value.of(np.ones((), numpy_type(old.dtype))), old], {}, 1).outputs[0]
            else:
                continue
            assert old.producer
            editor.commit(Edit(old.producer, {old: new}, detached_nodes([new])))
            self.is_disturbed = True
