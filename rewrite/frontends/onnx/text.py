"""Parsing of ONNX's text syntax."""

import re
from itertools import accumulate
from pathlib import Path

import onnx
import onnx.parser

from rewrite.errors import InputError
from rewrite.support import files, limits

_BRACKETS = re.compile(r'"(?:[^"\\]|\\.)*"|#.*|([({])|([)}])')


def parse_text(path: Path) -> onnx.ModelProto:
    text = files.read_text(path)
    # The parser is recursive C++, which deep nesting would crash.
    depths = accumulate(bool(opens) - bool(closes) for opens, closes in _BRACKETS.findall(text))
    if max(depths, default=0) > limits.EXPRESSION_NESTING:
        raise InputError(f"{path}: brackets nest more than {limits.EXPRESSION_NESTING} deep")
    try:
        return onnx.parser.parse_model(text)
    except (onnx.parser.ParseError, ValueError, IndexError, RuntimeError) as error:
        reason = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else error
        raise InputError(f"{path} is not valid ONNX text: {reason}") from None
