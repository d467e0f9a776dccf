"""Writing a model's large tensors to a file beside it."""

import filecmp
from itertools import count
from pathlib import Path

import onnx

from rewrite.frontends import wire
from rewrite.support import files

_PAGE = 4096  # a runtime can map a tensor that starts on one


class ExternalData:
    def __init__(self) -> None:
        self._pieces: list[bytes | wire.Payload] = []
        self._locations: list[onnx.StringStringEntryProto] = []
        self._end = 0

    def refer(self, payload: wire.Payload, message: onnx.TensorProto) -> None:
        padding = -self._end % (_PAGE if payload.length >= 16 * _PAGE else 16)
        message.data_location = onnx.TensorProto.EXTERNAL
        self._locations.append(message.external_data.add(key="location"))
        message.external_data.add(key="offset", value=str(self._end + padding))
        message.external_data.add(key="length", value=str(payload.length))
        self._pieces += [bytes(padding), payload]
        self._end += padding + payload.length

    def save(self, message: onnx.ModelProto, path: Path) -> str | None:
        """Returns the data file's name, if it takes one.

        The data never replaces a file, which the input or another model may need, but an identical one is reused.
        """
        if not self._pieces:
            with files.replacing(path) as (stream,):
                stream.write(message.SerializeToString())
            return None
        candidates = (path.with_name(f"{path.name}.{n}.data" if n else f"{path.name}.data") for n in count())
        earlier = []
        while (data := next(candidates)).exists() or data.is_symlink():
            earlier += [] if data.is_symlink() else [data]
        with files.replacing(data, path) as (data_stream, stream):
            wire.write(self._pieces, data_stream)
            data_stream.flush()
            chosen = next((old for old in earlier if filecmp.cmp(old, data_stream.name, shallow=False)), data)
            for entry in self._locations:
                entry.value = chosen.name
            stream.write(message.SerializeToString())
        if chosen != data:
            data.unlink()
        return chosen.name
