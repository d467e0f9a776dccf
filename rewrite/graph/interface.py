"""Changing a model's inputs and outputs, which happens only because the user asked."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from rewrite import limits
from rewrite.errors import InputError
from rewrite.graph import sizes
from rewrite.graph.model import Model
from rewrite.graph.nodes import Value
from rewrite.graph.order import in_order, needs, upstream_first


@dataclass
class Interface:
    inputs: Sequence[str] = ()
    outputs: Sequence[str] = ()
    input_shapes: Mapping[str, Sequence[int | str]] = field(default_factory=dict)
    freeze_initializers: bool = False
    signature: str | None = None

    def impose(self, model: Model, infer: Callable[[], None]) -> None:
        """`infer` brings types up to date, as a value that becomes an input keeps its own."""
        if self.signature:
            raise InputError("--signature is for TensorFlow SavedModels")
        if self.freeze_initializers:
            _freeze(model, [value for value in model.defaults if value.name not in self.inputs])
        if self.inputs and not set(model.graph.inputs).issuperset(model.format.find(model, self.inputs)):
            infer()
        if self.inputs or self.outputs:
            self._cut(model)
        self._set_shapes(model)

    def _cut(self, model: Model) -> None:
        graph, find = model.graph, model.format.find
        inputs, outputs = find(model, self.inputs), find(model, self.outputs)
        if len(set(inputs)) < len(inputs) or len(set(outputs)) < len(outputs):
            raise InputError("--inputs and --outputs may name each value once")
        if outputs:
            model.flow.rewire(graph.sink, outputs, graph.sink.after)
            for name, value in zip(self.outputs, outputs):
                value.name = name
        for index, (name, value) in enumerate(zip(self.inputs, inputs)):
            if value not in graph.inputs:
                inputs[index] = Value(name, value.dtype, value.shape)
                model.flow.redirect(value, inputs[index])
                value.name = None
            inputs[index].name = name

        needed = set(upstream_first([graph.sink], graph.nodes.__contains__))
        for node in reversed(in_order(graph)):
            if node not in needed:
                model.flow.delete(node)
        read = {value for node in needed for value in needs(node)}
        others = [value for value in graph.inputs if value in read and value not in inputs]
        if inputs and (missing := [str(value) for value in others if value not in model.defaults]):
            raise InputError(f"the outputs also depend on {', '.join(missing)}; add that to --inputs")
        graph.inputs = inputs + others
        model.defaults = {value: default for value, default in model.defaults.items() if value in graph.inputs}

    def _set_shapes(self, model: Model) -> None:
        inputs = model.graph.inputs
        dims = [size for value in inputs for size in value.shape or ()]
        named = {atom.name: size for size in dims if (atom := sizes.atom_of(size))}
        for value, (name, wanted) in zip(model.format.find(model, self.input_shapes), self.input_shapes.items()):
            if value not in inputs:
                raise InputError(f"{name} is not an input; the inputs are {', '.join(map(str, inputs))}")
            if value.shape is not None and len(value.shape) != len(wanted):
                raise InputError(f"{name} has {len(value.shape)} axes, and --input-shape gives {len(wanted)}")
            if len(wanted) > limits.RANK or any(isinstance(size, int) and size > sizes.LARGEST for size in wanted):
                raise InputError(f"the shape given for {name} is too large")
            value.shape = tuple(_size(size, named) for size in wanted)


def _size(wanted: int | str, named: dict[str, sizes.Dim]) -> sizes.Dim:
    if isinstance(wanted, int):
        return wanted if wanted >= 0 else sizes.unknown()
    return sizes.unknown() if wanted in ("", "?") else named.setdefault(wanted, sizes.unknown(wanted))


def _freeze(model: Model, inputs: list[Value]) -> None:
    for value in inputs:
        model.flow.redirect(value, model.defaults.pop(value))
    frozen = set(inputs)
    model.graph.inputs = [value for value in model.graph.inputs if value not in frozen]
