"""Reading and writing a caffemodel, which holds the blobs of each layer by the layer's name."""

from collections.abc import Iterable, Sequence
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from rewrite.errors import InputError
from rewrite.frontends import wire
from rewrite.frontends.schemas import message_classes
from rewrite.graph.storage import File, Span
from rewrite.graph.tensor import Tensor
from rewrite.support import limits

_NetParameter = message_classes(Path(__file__).with_name("caffemodel.proto"))("caffe.NetParameter")
_DATA, _DIFF = 5, 6
_BLOB: wire.Layout = {_DATA: 19500000, _DIFF: 19500001}
_LAYOUT: wire.Layout = {100: {7: _BLOB}, 2: {6: _BLOB, 1: {50: _BLOB}}}


class Weights:
    """An open caffemodel. Large blobs stay on disk."""

    def __init__(self, path: Path) -> None:
        self.path, self.file, self._tickets = path, File(path), wire.Tickets()
        try:
            net = _NetParameter.FromString(self._tickets.skeleton(self.file, _LAYOUT))
        except DecodeError:
            raise InputError(f"{path} is cut off, damaged, or not a caffemodel") from None
        layers = [*(old.layer if old.HasField("layer") else old for old in net.layers), *net.layer]
        self._blobs = {layer.name.decode(errors="replace"): layer.blobs for layer in layers if layer.blobs}

    def layer_names(self) -> Iterable[str]:
        """The names of the layers that have blobs, in the file's order."""
        return self._blobs.keys()

    def blobs(self, layer: str) -> list[Tensor]:
        return [self._tensor(blob, layer) for blob in self._blobs.get(layer, ())]

    def whole(self) -> list[bytes | wire.Payload]:
        """The whole file, as pieces for `wire.write`."""
        return [wire.Payload(self.file.size, Span(self.file, 0, self.file.size).chunks)]

    def _tensor(self, blob: Any, layer: str) -> Tensor:
        legacy = ("num", "channels", "height", "width")
        shape = tuple(getattr(blob, name) for name in legacy) if any(map(blob.HasField, legacy)) else (*blob.shape.dim,)
        span, numbers = self._tickets.span(blob.data_ticket), blob.double_data or blob.data
        stored = 4 * len(numbers) + (span.length if span else 0)
        if len(shape) > limits.RANK or min(shape, default=1) < 1 or stored != 4 * prod(shape) or (span and numbers):
            raise InputError(f"{self.path}: the data of a blob of layer {layer} does not fit its shape")
        return Tensor("float32", shape, span) if span else Tensor.of(np.array(numbers, np.float32).reshape(shape))


def caffemodel(name: str, layers: Iterable[tuple[str, str, Sequence[Tensor]]]) -> list[bytes | wire.Payload]:
    """The file for these layers, each given by its name, type and blobs."""
    net, tickets = _NetParameter(name=name.encode()), wire.Tickets()
    for layer_name, layer_type, tensors in layers:
        layer = net.layer.add(name=layer_name.encode(), type=layer_type.encode())
        for tensor in tensors:
            if tensor.dtype != "float32":
                raise InputError(f"a blob of layer {layer_name} is {tensor.dtype}, and Caffe has float32 alone")
            layer.blobs.add(shape={"dim": tensor.shape}, data_ticket=tickets.issue(wire.Payload.of(tensor, _DATA)))
    return tickets.pieces(net.SerializeToString(), _LAYOUT)
