"""The lowest version of ONNX's file format that can hold a model."""

from collections.abc import Iterator

from rewrite.dialects.onnx.messages import TYPE_CODES
from rewrite.dialects.onnx.package import TensorProto, onnx
from rewrite.frontends.onnx import functions
from rewrite.frontends.onnx.format import OnnxFormat
from rewrite.graph.model import Model
from rewrite.graph.nodes import Value

# The version that brought each run of element types, by the code of its first. Later types have higher codes.
_TYPES = {TensorProto.BFLOAT16: 4, TensorProto.FLOAT8E4M3FN: 9, TensorProto.UINT4: 10, 23: 11, 24: 12, 25: 13, 27: 14}
_CONTAINERS = {"sequence_type": 6, "map_type": 6, "sparse_tensor_type": 8, "optional_type": 8}


def lowest_ir_version(model: Model) -> int:
    """Fields that only describe the model, such as a node's metadata, do not count: an old reader skips them."""
    format = model.format
    assert isinstance(format, OnnxFormat)
    return max(*_by_header(format), *_by_values(model), *_by_functions(model, format))


def trim_imports(model: Model) -> None:
    """Drop the domains that no node is of, and import ONNX's others at the oldest version that has the same operators.

    A runtime refuses a version that it does not know, even of a domain that the model never uses.
    """
    format = model.format
    assert isinstance(format, OnnxFormat)
    if format.header.training_info:  # its nodes are not looked into
        return
    operators = model.operator_counts()
    of_functions = {function.domain for function in format.functions.values()}
    of_functions |= {entry.domain for function in format.functions.values() for entry in function.opset_import}
    for domain in format.imports.keys() - {"", *of_functions}:
        version = format.imports[domain]
        names = [op.removeprefix(f"{domain}.") for op in operators if op.startswith(f"{domain}.")]
        if not names:
            del format.imports[domain]
        elif all(name.isascii() and onnx.defs.has(name, version, domain) for name in names):
            format.imports[domain] = max(onnx.defs.get_schema(name, version, domain).since_version for name in names)


def _by_header(format: OnnxFormat) -> Iterator[int]:
    imports = [onnx.helper.make_opsetid(*entry) for entry in (format.imports | {"": format.opset}).items()]
    yield onnx.helper.find_min_ir_version_for(imports, ignore_unknown=True)
    yield 5 if format.header.graph.quantization_annotation else 3
    yield 7 if format.header.training_info else 3
    yield 11 if format.header.configuration else 3


def _by_values(model: Model) -> Iterator[int]:
    values = {*model.graph.inputs, *(vertex for vertex in model.flow if isinstance(vertex, Value))}
    newest_type = max((TYPE_CODES.get(value.dtype or "", 0) for value in values), default=0)
    yield from (version for first, version in _TYPES.items() if newest_type >= first)
    for value in values:
        if isinstance(value.source, onnx.SparseTensorProto):
            yield 6
        elif isinstance(value.source, onnx.ValueInfoProto):
            yield _CONTAINERS.get(value.source.type.WhichOneof("value"), 3)
    if model.defaults:  # before version 4 a caller could not override an initializer
        yield 4


def _by_functions(model: Model, format: OnnxFormat) -> Iterator[int]:
    calls = (functions.callee(node.source) for node in model.graph.walk() if format.functions and node.source)
    if format.functions.keys() & calls:  # their bodies are not looked into
        yield format.ir_version
