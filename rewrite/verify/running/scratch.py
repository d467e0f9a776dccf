"""A model in temporary files that a runtime can load."""

from collections.abc import Hashable
from pathlib import Path
from uuid import uuid4

from rewrite.backends.empty_sequences import guard_recurrent_layers
from rewrite.backends.older_opset import at_older_opset, standard_opset
from rewrite.backends.onnxruntime import newest_opset
from rewrite.dialects.onnx.package import onnx
from rewrite.frontends import wire
from rewrite.frontends.onnx.format import OnnxFormat
from rewrite.graph.model import Model

_PAGE = 4096  # a runtime maps aligned weights into memory instead of reading them
_IR_VERSION = 10  # a runtime refuses a version that is newer than itself, but takes any model under an older one


class ScratchModel:
    """A model's file and a file of its weights. Those that `base` has written, in the same folder, are shared."""

    def __init__(self, folder: Path, base: "ScratchModel | None" = None) -> None:
        self.path, self._base = folder / f"{uuid4().hex}.onnx", base
        self._data = self.path.with_suffix(".data")
        self._places: dict[Hashable, tuple[str, int]] = {}  # the file and offset of each weight

    def write(self, model: Model) -> None:
        """Write an ONNX model, in place of any earlier one."""
        self._places = dict(self._base._places) if self._base else {}
        pieces: list[bytes | wire.Payload] = []
        end = 0

        def place(payload: wire.Payload, message: onnx.TensorProto) -> None:
            nonlocal end
            # `chunks` is a method of the tensor, which clones share, so it tells the weights apart.
            if payload.chunks not in self._places:
                self._places[payload.chunks] = self._data.name, end
                padding = -payload.length % _PAGE
                pieces.extend([payload, bytes(padding)])
                end += payload.length + padding
            location, offset = self._places[payload.chunks]
            message.data_location = onnx.TensorProto.EXTERNAL
            for key, content in {"location": location, "offset": offset, "length": payload.length}.items():
                message.external_data.add(key=key, value=str(content))

        assert isinstance(model.format, OnnxFormat)
        proto = model.format.to_proto(model, place)
        guard_recurrent_layers(proto)
        self.path.write_bytes(_for_older_runtime(proto))
        with self._data.open("wb", buffering=0) as stream:
            wire.write(pieces, stream)

    def delete(self) -> None:
        self.path.unlink(missing_ok=True)
        self._data.unlink(missing_ok=True)


def _for_older_runtime(message: onnx.ModelProto) -> bytes:
    """Serialize a model under versions that the runtime knows, where that keeps its meaning."""
    message.ir_version = min(message.ir_version, _IR_VERSION)
    is_too_new = standard_opset(message) > newest_opset()
    return (at_older_opset(message, newest_opset()) if is_too_new else None) or message.SerializeToString()
