"""How functions and operators are described to authors."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from rewrite.authoring.example_graph import ExampleInputs
from rewrite.dialects.base import Dialect, Operator
from rewrite.language.evaluate.expressions import SPECIAL_FORMS
from rewrite.language.evaluate.functions import FUNCTIONS
from rewrite.language.evaluate.values import describe

# These look like functions, but stand in patterns.
_PATTERNS = {
    "region": ("region(*starts)", "In a pattern: whatever computes a value from these starts and from constants."),
    "output": ("output(*patterns)", "As a left side: outputs of the model, which the results replace."),
}
_INPUT_IN_RULES = "As a left side: inputs of the model. In an `input` or `output` rule, after a name: a new input."


def function_entries(own: Mapping[str, Callable[..., Any]] = {}) -> dict[str, tuple[str, str]]:
    """Each function's signature and meaning, by name."""
    entries = {name: (f"{name}({', '.join(form.parameters)})", form.meaning) for name, form in SPECIAL_FORMS.items()}
    for name, function in {**FUNCTIONS, **Dialect().functions(), **ExampleInputs().functions, **own}.items():
        parameters = map(_parameter, inspect.signature(function).parameters.values())
        entries[name] = f"{name}({', '.join(parameters)})", " ".join((function.__doc__ or "").split())
    if "input" not in own:
        entries["input"] = entries["input"][0], f"{entries['input'][1]} {_INPUT_IN_RULES}"
    return entries | {name: entry for name, entry in _PATTERNS.items() if name not in own}


def _parameter(parameter: inspect.Parameter) -> str:
    if parameter.default is parameter.empty:
        return f"*{parameter.name}" if parameter.kind is parameter.VAR_POSITIONAL else parameter.name
    return _with_default(parameter.name, parameter.default)


def _with_default(name: str, default: Any) -> str:
    return f"{name}?" if default is None else f"{name}={describe(default)}"


def operator_signature(operator: Operator) -> str:
    attributes = [
        f"{name}=..." if default is None else _with_default(name, default)
        for name, default in operator.attributes.items()
    ]
    return f"{operator.name}({', '.join([*operator.operands, *attributes])})"


def attribute_meaning(operator: Operator, name: str) -> str:
    default = operator.attributes[name]
    if name in operator.derived:
        usual = "It follows from the operands, so a pattern need not mention it."
    elif name in operator.required:
        usual = "It is required."
    else:
        usual = "It has no fixed default." if default is None else f"Its default is `{describe(default)}`."
    return f"An attribute of {operator.name}. {usual}"
