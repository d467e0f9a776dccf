"""The graph that a `fires` or `skips` example describes."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from rewrite.authoring.variations import Leaf, Variation
from rewrite.dialects.intervals import Interval
from rewrite.errors import Declined, Unknown
from rewrite.frontends.onnx.format import OnnxFormat
from rewrite.graph import sizes
from rewrite.graph.clone import Cloner
from rewrite.graph.model import Model
from rewrite.graph.names import Names
from rewrite.graph.nodes import Graph, Value
from rewrite.graph.order import detached_nodes
from rewrite.graph.tensor import is_float
from rewrite.language.evaluate.expressions import compile_list
from rewrite.language.evaluate.functions import CONSTANTS
from rewrite.language.evaluate.scope import Attempt, Context, Scope
from rewrite.language.evaluate.values import MISTAKES, LimitExceeded, check_elements, items
from rewrite.language.syntax import tree as s
from rewrite.language.syntax.tree import RuleError
from rewrite.language.validate import Checker
from rewrite.rewriting.editor import Editor
from rewrite.support import limits
from rewrite.verify.samples import Range, Sampler


class ExampleInputs:
    """Implements `input` and `weight` in an example, as a variation of it has them."""

    def __init__(self, variation: Variation | None = None) -> None:
        self._variation = variation
        self.inputs: dict[str, Value] = {}
        self.intervals: dict[Value, Interval] = {}
        self.leaves: list[Leaf] = []
        self._sizes: dict[str, sizes.Size] = {}
        self._sampler = Sampler(seed=1)  # with the inputs' seed, a weight would equal an input of its shape
        self.functions: dict[str, Callable[..., Value]] = {"input": self.input, "weight": self.weight}

    def input(
        self, shape: Any = None, dtype: str | None = None, low: Any = None, high: Any = None, name: str | None = None
    ) -> Value:
        """In an example: a random input. A size may be a name such as `"N"`; without a shape, the rank is unknown."""
        name = name or f"input{len(self.inputs) + 1}"
        if name not in self.inputs:
            self.inputs[name] = value = self._leaf(str(name), shape, dtype, False, (low, high) != (None, None))
            if within := _range(low, high, value):
                self.intervals[value] = Interval(within[0], within[1] - (not is_float(value.dtype)))
        return self.inputs[name]

    def weight(self, shape: Any, dtype: str | None = None, low: Any = None, high: Any = None) -> Value:
        """In an example: a random constant."""
        label = f"weight {1 + sum(leaf.is_weight for leaf in self.leaves)}"
        spec = self._leaf(label, shape, dtype, True, (low, high) != (None, None))
        if not sizes.is_static(spec.shape):
            raise ValueError("a weight's sizes are numbers")
        check_elements(spec.shape)  # type: ignore[arg-type]
        array = self._sampler.draw(spec, within=_range(low, high, spec))
        change = self._variation and self._variation.weights.get(len(self.leaves) - 1)
        return Value.of(np.asarray(change(array)).astype(array.dtype) if change else array)

    def _leaf(self, label: str, shape: Any, dtype: str | None, is_weight: bool, has_range: bool) -> Value:
        if dtype is not None and CONSTANTS.get(dtype) != dtype:
            raise ValueError(f"{dtype} is not an element type")
        assert self._variation
        written = None if shape is None else tuple(items(shape))
        varied = self._variation.shapes.get(len(self.leaves), written)
        self.leaves.append(Leaf(label, written, is_weight, has_range))
        return Value(label, dtype or self._variation.default_type, self._shape(varied))

    def _shape(self, shape: Any) -> sizes.Shape | None:
        if shape is not None and len(items(shape)) > limits.RANK:
            raise LimitExceeded(f"a tensor may have at most {limits.RANK} axes")
        return None if shape is None else tuple(map(self._size, items(shape)))

    def _size(self, size: Any) -> sizes.Dim:
        if isinstance(size, str):
            return self._sizes.setdefault(size, sizes.unknown(size))
        if not isinstance(size, int | None):
            raise ValueError(f"a size is a whole number or a name, not {size}")
        return sizes.unknown() if size is None or size < 0 else size


def _range(low: Any, high: Any, value: Value) -> Range | None:
    if low is None and high is None:
        return None
    width = 2 if is_float(value.dtype) else 20
    low = (0 if high > 0 and not is_float(value.dtype) else high - width) if low is None else low
    high = low + width if high is None else high
    if not -1e18 < low <= high < 1e18:
        raise ValueError("low must be below high")
    return low, high if is_float(value.dtype) else max(high, low + 1)


def example_context(context: Context, leaves: ExampleInputs) -> Context:
    """The context in which to evaluate an example: as a right side, in the dialect of its rule's left side."""
    return replace(context, target=context.source, functions={**context.functions, **leaves.functions})


class ExampleChecker(Checker):
    """Validates an example, in which `name: value` names a value for later use, and `"name": value` in the model."""

    def __init__(self, context: Context) -> None:
        super().__init__(example_context(context, ExampleInputs()))

    def expression(self, tree: s.Syntax) -> None:
        if isinstance(tree, s.Bind):
            self.expression(tree.pattern)
            if self.bound.setdefault(tree.name.name, tree.name) is not tree.name:
                raise RuleError(tree.name, f"{tree.name.name} already names a value")
        elif isinstance(tree, s.Label):
            self.new_name(tree)
            self.expression(tree.pattern)
        else:
            super().expression(tree)


class ExampleGraph:
    """An example as a model to rewrite, with an untouched copy of its graph. Creating one may raise Declined."""

    def __init__(self, variation: Variation, context: Context, opset: int) -> None:
        self.inputs = ExampleInputs(variation)
        scope = Scope(Attempt(), {})
        try:
            outputs = compile_list(variation.example.outputs, example_context(context, self.inputs))(scope)
        except (Unknown, LimitExceeded, RecursionError, *MISTAKES) as error:
            raise Declined(str(error)) from None
        if not all(isinstance(value, Value) for value in outputs):
            raise Declined("its outputs must be values of a graph")
        self.original: Sequence[Value] = outputs
        for name, value in scope.names.items():
            if isinstance(value, Value) and value not in scope.attempt.interface:
                value.name = name

        cloner, graph, names = Cloner(), Graph(), Names(scope.names)
        nodes = cloner.nodes(detached_nodes(outputs))
        for node in nodes:
            for value in node.outputs:
                value.name = value.name or names.claim(node.op.lower())
        graph.inputs = list(self.inputs.inputs.values())
        graph.fill(nodes, ())
        self.model = Model(OnnxFormat.blank(opset), graph)
        # A model's own outputs keep their names, which would stop a rule such as `Identity(x) => x`.
        self._readers = Graph()
        self._readers.fill((), [cloner[value] for value in outputs])
        self.model.flow.insert_graph(self._readers)

    @property
    def outputs(self) -> list[Value]:
        return self._readers.outputs

    def expose_outputs(self, editor: Editor) -> None:
        """Make the example's outputs those of its model, for a rule that changes the interface."""
        editor.set_outputs(self.outputs)
        self.model.flow.rewire(self._readers.sink, ())

    @property
    def has_lost_a_rank(self) -> bool:
        """Whether inference fails at a node with operands of known ranks. A runtime may run it by accident."""
        return any(
            node.outputs[0].shape is None and all(value.shape is not None for value in node.reads())
            for node in detached_nodes(self.original)
        )
