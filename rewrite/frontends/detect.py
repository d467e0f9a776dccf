"""Detects a file's format, and explains the usual mistakes."""

import re
from pathlib import Path

from rewrite.errors import InputError
from rewrite.frontends.encoding import read_varint
from rewrite.frontends.registry import FORMATS
from rewrite.frontends.tensorflow import SAVED_MODEL_NAMES
from rewrite.frontends.wire import TEXT_SUFFIXES
from rewrite.graph.model import Model
from rewrite.support import files

_ORDER_HINT = "give the definition first and the weights second"
_SUFFIX_ERRORS = {
    ".caffemodel": f"holds weights, not the definition; {_ORDER_HINT}",
    **dict.fromkeys([".solverstate", ".binaryproto"], "is not a model; give the .prototxt and the .caffemodel"),
    **dict.fromkeys([".ckpt", ".meta", ".index"], "is part of a TensorFlow checkpoint; export a SavedModel first"),
}
_UNSUPPORTED_MAGIC = {
    rb"version https://git-lfs": "a Git LFS pointer; fetch the real file with `git lfs pull`",
    rb"PK\x03\x04|\x80[\x02-\x05]": "a PyTorch, Keras or other archive; export the model to ONNX first",
    rb"....TFL3": "a TFLite model, which rewrite does not read",
    rb"....ORTM": "an ONNX Runtime .ort file; use the .onnx that it was made from",
    rb"\x89HDF": "an HDF5 file; export the model as a SavedModel or to ONNX first",
    rb"GGUF|\x93NUMPY|.....\0\0\0\{\"": "a file of tensors without a graph",
    rb"\x1f\x8b": "compressed with gzip; unpack it first",
    rb"(?i)\s*+<(!doctype|html)": "a web page, as a failed download leaves",
}
_UNSUPPORTED_TEXT = {
    r"\bir_version\s*:": "an ONNX model as protobuf text; rewrite reads .onnx and .onnxtxt",
    r"\b(base_lr|max_iter|lr_policy)\s*:": "a Caffe solver; give the definition that it names as its net",
}
_COMMENT_OR_STRING = re.compile(r"""#.*|"(?:[^"\\\n]|\\.)*+"?|'(?:[^'\\\n]|\\.)*+'?""")


def load(path: Path, weights: Path | None = None) -> Model:
    try:
        record = FORMATS[_format_of(path, weights)]
        if weights and not record.has_separate_weights:
            raise InputError(f"{path} holds its own weights, so {weights} is not needed; the output follows -o")
        return record.load(path, weights)
    except OSError as error:
        raise InputError(f"{error.filename or path}: {error.strerror}") from None


def _format_of(path: Path, weights: Path | None) -> str:
    weights_are_text = weights is not None and _is_text(_first_bytes(weights))
    if path.is_dir():
        return "tf"
    start, suffix = _first_bytes(path), path.suffix.lower()
    if suffix in _SUFFIX_ERRORS:
        raise InputError(f"{path} {_SUFFIX_ERRORS[suffix]}")
    if suffix in (".onnx", ".onnxtxt"):
        return "onnx"
    if path.name in SAVED_MODEL_NAMES:
        return "tf"
    if suffix in TEXT_SUFFIXES or _is_text(start):
        format = _format_of_text(path)
        if format == "caffe" and weights_are_text:
            raise InputError(f"{weights} is text, not a caffemodel")
        if format != "caffe" and suffix not in TEXT_SUFFIXES:
            raise InputError(f"{path} is text; give it a name that ends in .pbtxt")
        return format
    if weights and weights_are_text and _format_of_text(weights) == "caffe":
        raise InputError(f"{weights} is a definition, and {path} is not; {_ORDER_HINT}")
    if start[0] == 0x08:  # field 1 is a varint: ONNX's ir_version
        return "onnx"
    if start[0] in (0x0A, 0x12, 0x22):
        return "tf" if _is_graph_def(start) else "caffe2"
    raise InputError(f"{path} is not an ONNX, TensorFlow, Caffe or Caffe2 model")


def _is_text(start: bytes) -> bool:
    """Whether a file that starts with these bytes is protobuf text.

    The keys and lengths of a binary message include control characters. A caffemodel that holds only its name may have
    none, so a brace is required too.
    """
    return re.search(rb"[\0-\x08\x0e-\x1f]", start) is None and b"{" in start


def _format_of_text(path: Path) -> str:
    text = _COMMENT_OR_STRING.sub("", files.read_text(path)[: 1 << 20])
    for mark, what in _UNSUPPORTED_TEXT.items():
        if re.search(mark, text.partition("{")[0]):
            raise InputError(f"{path} is {what}")
    marks = [
        (found.start(), name)
        for name, record in FORMATS.items()
        if record.text_mark and (found := re.search(record.text_mark, text))
    ]
    if not marks:
        raise InputError(f"{path} has no TensorFlow nodes, Caffe layers or Caffe2 operators")
    return min(marks)[1]


def _first_bytes(path: Path) -> bytes:
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not an ordinary file")
    with path.open("rb") as stream:
        start = stream.read(1 << 16)
    if not start:
        raise InputError(f"{path} is empty")
    for mark, what in _UNSUPPORTED_MAGIC.items():
        if re.match(mark, start, re.DOTALL):
            raise InputError(f"{path} is {what}")
    return start


def _is_graph_def(start: bytes) -> bool:
    """Whether a binary message is a GraphDef rather than a NetDef.

    A GraphDef begins with a node, which has a name and an operator. A NetDef begins with its name or an operator.
    """
    try:
        length, position = read_varint(start, 1)
        if start[0] != 0x0A or not length or start[position] != 0x0A:
            return start[0] == 0x22
        name_length, position = read_varint(start, position + 1)
        return start[position + name_length] == 0x12
    except (IndexError, ValueError):
        return False
