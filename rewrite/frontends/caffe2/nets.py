"""NetDef files, binary or text, with the floats of large fills left on disk."""

import re
from collections.abc import Iterator
from contextlib import suppress
from io import BytesIO
from itertools import chain
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from rewrite.errors import InputError
from rewrite.frontends import encoding, wire
from rewrite.frontends.schemas import message_classes
from rewrite.frontends.wire import TEXT_SUFFIXES
from rewrite.graph.storage import CHUNK, File, Span
from rewrite.graph.tensor import Tensor
from rewrite.support import files, limits

_classes = message_classes(Path(__file__).with_name("net.proto"))
NetDef, OperatorDef, Argument = (_classes(f"caffe2.{name}") for name in ("NetDef", "OperatorDef", "Argument"))

_ARG = _FLOATS = 5
_LAYOUT: wire.Layout = {2: {_ARG: wire.Item(19500000)}}
_VALUES = Argument(name="values").SerializeToString()
_FLOAT_KEY, _PACKED_KEY = _FLOATS << 3 | 5, _FLOATS << 3 | 2
_KEYED_FLOAT = np.dtype([("key", "u1"), ("number", "<f4")])


class Nets:
    """Reads and writes the nets of one model. It holds their tickets (see `wire`)."""

    def __init__(self) -> None:
        self._tickets = wire.Tickets()

    def read(self, path: Path) -> Any:
        net = _parse_text(path) if path.suffix.lower() in TEXT_SUFFIXES else self._parse_binary(path)
        for op in all_operators(net):
            if op.HasField("arg_ticket") and self.large_floats(op) is None:
                raise InputError(f"{path} is damaged")
            names = (op.type, op.name, *op.input, *op.output, *op.control_input, *(arg.name for arg in op.arg))
            if not op.type or bytes in map(type, names):
                raise InputError(
                    f"{path} is damaged or not a Caffe2 net: an operator has no type, or a name is not text"
                )
        if bytes in map(type, (net.name, *net.external_input, *net.external_output)):
            raise InputError(f"{path} is damaged: a name is not text")
        return net

    def _parse_binary(self, path: Path) -> Any:
        try:
            net = NetDef.FromString(self._tickets.skeleton(File(path), _LAYOUT))
            for op in net.op:
                span = self._tickets.span(op.arg_ticket)
                if span and not (op.type == "GivenTensorFill" and self.large_floats(op)):
                    op.arg.add().ParseFromString(span.read())
                    op.ClearField("arg_ticket")
        except (DecodeError, ValueError, IndexError):
            raise InputError(f"{path} is cut off, damaged, or not a Caffe2 net") from None
        return net

    def large_floats(self, op: Any) -> Tensor | None:
        """The operator's `values` argument as a lazy tensor, if it was left on disk."""
        span = self._tickets.span(op.arg_ticket)
        if span is None or not (start := span.read(32)).startswith(_VALUES):
            return None
        key, rest = start[len(_VALUES)], _from(span, len(_VALUES))
        if key == _FLOAT_KEY and rest.length % _KEYED_FLOAT.itemsize == 0:
            count = rest.length // _KEYED_FLOAT.itemsize
            fits = any(arg.name == "shape" and prod(arg.ints[: limits.RANK]) == count for arg in op.arg)
            return Tensor("float32", (count,), recipe=lambda: _without_keys(rest)) if fits else None
        length, position = encoding.read_varint(start, len(_VALUES) + 1)
        if key == _PACKED_KEY and position + length == span.length and length % 4 == 0:
            return Tensor("float32", (length // 4,), _from(span, position))
        return None

    def attach_floats(self, op: Any, tensor: Tensor) -> None:
        """Set the operator's `values` argument to the tensor. The floats are packed, which Caffe2 also accepts."""
        head = _VALUES + encoding.header(_FLOATS, tensor.nbytes)
        payload = wire.Payload(len(head) + tensor.nbytes, lambda: chain([head], tensor.chunks()), _ARG)
        op.arg_ticket = self._tickets.issue(payload)

    def pieces(self, net: Any) -> list[bytes | wire.Payload]:
        return self._tickets.pieces(net.SerializeToString(), _LAYOUT)

    def whole(self, net: Any) -> Any:
        """The net with its floats in memory."""
        stream = BytesIO()
        wire.write(self.pieces(net), stream)
        return NetDef.FromString(stream.getvalue())

    def text(self, net: Any) -> bytes:
        from google.protobuf import text_format

        net = self.whole(net)
        size = net.ByteSize()
        net.DiscardUnknownFields()
        if net.ByteSize() != size:
            raise InputError("the net has fields that are unknown, which text would lose; save it as .pb")
        return text_format.MessageToString(net, as_utf8=True).encode()


def emptied(net: Any) -> Any:
    """A copy of the net with its name and settings, but no operators, inputs or outputs."""
    result = NetDef()
    result.CopyFrom(net)
    for field in ("op", "external_input", "external_output"):
        result.ClearField(field)
    return result


def nested_nets(op: Any) -> list[Any]:
    return [net for arg in op.arg for net in ([arg.n] if arg.HasField("n") else arg.nets)]


def all_operators(net: Any) -> Iterator[Any]:
    for op in net.op:
        yield op
        for inner in nested_nets(op):
            yield from all_operators(inner)


def _from(span: Span, start: int) -> Span:
    return Span(span.file, span.offset + start, span.length - start)


def _without_keys(span: Span) -> np.ndarray:
    """Read an unpacked repeated float field, in which each float has its own key. Caffe2 writes fills this way."""
    numbers = np.empty(span.length // _KEYED_FLOAT.itemsize, np.float32)
    buffer = np.empty(min(len(numbers), CHUNK // 16), _KEYED_FLOAT)
    for start in range(0, len(numbers), len(buffer)):
        part = buffer[: len(numbers) - start]
        span.read_into(part.view(np.uint8).data, start * _KEYED_FLOAT.itemsize)
        if (part["key"] != _FLOAT_KEY).any():
            return _parsed_floats(span, len(numbers))
        numbers[start : start + len(part)] = part["number"]
    return numbers


def _parsed_floats(span: Span, count: int) -> np.ndarray:
    """Read floats that are mixed with packed runs or other fields."""
    with suppress(DecodeError):
        if len(floats := Argument.FromString(span.read()).floats) == count:
            return np.array(floats, np.float32)
    raise InputError(f"{span.file.path} is damaged: the floats of a fill do not fit its shape")


def _parse_text(path: Path) -> Any:
    from google.protobuf import text_format

    text = re.sub(r"\b(cuda|hip)_gpu_id(?=\s*:)", "device_id", files.read_text(path))  # field names before 2019
    try:
        return text_format.Parse(text, NetDef(), max_recursion_depth=limits.EXPRESSION_NESTING // 2)
    except (text_format.ParseError, ValueError) as error:
        raise InputError(f"{path} is cut off, or not a Caffe2 net as text: {str(error)[:300]}") from None
