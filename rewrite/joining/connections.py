"""Which of the first model's values feeds each of the second's inputs."""

from collections.abc import Mapping, Sequence

from rewrite.errors import InputError
from rewrite.frontends.onnx.declarations import type_name
from rewrite.graph import sizes
from rewrite.graph.model import Model
from rewrite.graph.nodes import Value
from rewrite.support import wildcards
from rewrite.support.text import some_of, suggestion

Connections = dict[Value, Value]  # from an input of the second model to an output or an input of the first


def find_connections(first: Model, second: Model, given: Sequence[tuple[str, str]]) -> Connections:
    """Those that the user gave, else those between equal names, else those that the types leave no doubt about.

    Inputs of one name that remain become one input.
    """
    outputs, inputs = _by_name(first.graph.outputs), _by_name(second.graph.inputs)
    shared = _by_name([value for value in first.graph.inputs if value not in first.defaults])
    required = {name: value for name, value in inputs.items() if value not in second.defaults}
    found = (
        _requested(given, shared | outputs, inputs)
        or {value: outputs[name] for name, value in inputs.items() if name in outputs}
        or _by_type(outputs, required)
    )
    found = {value: shared[name] for name, value in required.items() if name in shared} | found
    for value, source in found.items():
        if not _fits(source, value):
            raise InputError(f"the first model's {_typed(source)} cannot feed the second's {_typed(value)}")
    return found


def _requested(
    given: Sequence[tuple[str, str]], sources: Mapping[str, Value], inputs: Mapping[str, Value]
) -> Connections:
    found: Connections = {}
    for pattern, wanted in given:
        if not (names := wildcards.matching(pattern, sources)):
            raise InputError(
                f"--connect: the first model has no output named {pattern!r}{suggestion(pattern, sources)}"
            )
        for name in names:
            target = wildcards.filled(wanted, wildcards.captures(pattern, name) or [])
            if not (targets := wildcards.matching(target, inputs)):
                raise InputError(
                    f"--connect: the second model has no input named {target!r}{suggestion(target, inputs)}"
                )
            for value in map(inputs.__getitem__, targets):
                if found.setdefault(value, sources[name]) is not sources[name]:
                    raise InputError(f"--connect gives several values for one input, {value}")
    return found


def _by_type(outputs: Mapping[str, Value], inputs: Mapping[str, Value]) -> Connections:
    pairs = [(value, source) for value in inputs.values() for source in outputs.values() if _fits(source, value)]
    found = dict(pairs)
    if not pairs or len(set(found.values())) < len(pairs):
        gives, takes = (some_of([*map(_typed, side.values())], 8) for side in (outputs, inputs))
        problem = "say which feeds which with --connect OUTPUT=INPUT" if pairs else "none of those fit"
        raise InputError(f"the first model gives {gives}, and the second takes {takes or 'nothing'}; {problem}")
    return found


def _fits(source: Value, value: Value) -> bool:
    if type_name(source) not in (None, type_name(value)):
        return False
    return source.shape is None or value.shape is None or not sizes.shapes_differ(source.shape, value.shape)


def _typed(value: Value) -> str:
    return f"{value}: {type_name(value) or 'unknown'}{'' if value.shape is None else list(value.shape)}"


def _by_name(values: list[Value]) -> dict[str, Value]:
    return {str(value.name): value for value in values}
