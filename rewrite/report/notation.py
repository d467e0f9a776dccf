"""Formats constants, attributes and types in the syntax of the rule language."""

import json
import math
import re
from typing import Any

import numpy as np

from rewrite.graph.nodes import Value
from rewrite.graph.tensor import Tensor

_LONGEST = 8  # items of a constant that is written out
_LITERAL_TYPES = re.compile(r"bool|u?int(8|16|32|64)|float(16|32|64)")


def type_of(value: Value) -> str:
    sizes = "[...]" if value.shape is None else f"[{', '.join(map(str, value.shape))}]"
    return f"{value.dtype or '?'}{sizes}"


def literal(content: Any) -> str | None:
    """The text that matches exactly this in a pattern, or None if the language has none."""
    match content:
        case Tensor():
            return _tensor(content)
        case bool() | np.bool_():
            return "true" if content else "false"
        case float() if not math.isnan(content):
            with np.errstate(over="ignore"):
                single = np.float32(content)
            return str(single if float(single) == content else content)
        case int() | np.integer():
            return str(content)
        case str():
            return json.dumps(content, ensure_ascii=False) if content.isprintable() else repr(content)
        case tuple():
            items = [literal(item) for item in content]
            return None if None in items else f"[{', '.join(map(str, items))}]"
    return None


def operator_name(op: str) -> str:
    return op if re.fullmatch(r"([a-z]\w*\.)*[A-Z]\w*", op) else f"`{op}`"


def _tensor(tensor: Tensor) -> str | None:
    if len(tensor.shape) > 1 or math.prod(tensor.shape) > _LONGEST or not _LITERAL_TYPES.fullmatch(tensor.dtype):
        return None
    array = tensor.array()
    if array.ndim == 0:
        return None if np.isnan(array) else str(array[()]).lower()
    return f"[{', '.join(str(item).lower() for item in array)}]" if np.isfinite(array).all() else None
