"""Writing a model's large tensors to a file beside it."""

import filecmp
from collections.abc import Callable
from itertools import count
from pathlib import Path

from rewrite.dialects.onnx.package import onnx
from rewrite.frontends import wire
from rewrite.support import files

_PAGE = 4096  # runtimes can memory-map a tensor that is page-aligned


class ExternalData:
    """Collects the tensors of an external data file, and writes it together with the model."""

    def __init__(self) -> None:
        self._pieces: list[bytes | wire.Payload] = []
        self._locations: list[onnx.StringStringEntryProto] = []
        self._end = 0

    def refer(self, payload: wire.Payload, message: onnx.TensorProto) -> None:
        """Append a payload to the data file, and make the message point at it."""
        padding = -self._end % (_PAGE if payload.length >= 16 * _PAGE else 16)
        message.data_location = onnx.TensorProto.EXTERNAL
        self._locations.append(message.external_data.add(key="location"))
        message.external_data.add(key="offset", value=str(self._end + padding))
        message.external_data.add(key="length", value=str(payload.length))
        self._pieces += [bytes(padding), payload]
        self._end += padding + payload.length

    def save(self, model: Callable[[], list[bytes | wire.Payload]], path: Path) -> str | None:
        """Write the model and its data. Return the data file's name, or None if there is no external data.

        An existing data file is never replaced, since the input or another model may need it. An identical one is
        reused. `model` serializes the model, once its tensors know the file's name.
        """
        if not self._pieces:
            with files.replacing(path) as (stream,):
                wire.write(model(), stream)
            return None
        candidates = (path.with_name(f"{path.name}.{n}.data" if n else f"{path.name}.data") for n in count())
        earlier = []
        data = next(candidates)
        while data.exists() or data.is_symlink():
            if not data.is_symlink():
                earlier.append(data)
            data = next(candidates)
        with files.replacing(data, path) as (data_stream, stream):
            wire.write(self._pieces, data_stream)
            data_stream.flush()
            chosen = next((old for old in earlier if filecmp.cmp(old, data_stream.name, shallow=False)), data)
            for entry in self._locations:
                entry.value = chosen.name
            wire.write(model(), stream)
        if chosen != data:
            data.unlink()
        return chosen.name
