"""Merging what two ONNX files hold besides their graphs."""

from copy import copy

from rewrite.dialects.onnx.package import onnx
from rewrite.dialects.onnx.schemas import schema, split_name
from rewrite.errors import InputError
from rewrite.frontends.onnx.format import OnnxFormat
from rewrite.graph.model import Model


def merge_headers(first: Model, second: Model) -> None:
    """Give the first model the second's domains, functions, metadata and weight files. Their opsets must be equal."""
    ours, theirs = first.format, second.format
    assert isinstance(ours, OnnxFormat) and isinstance(theirs, OnnxFormat)
    if theirs.weights.carries or theirs.header.training_info:
        raise InputError("the second model has training_info or large sparse weights, which cannot be joined")
    for format, model in ((ours, first), (theirs, second)):
        format.functions = format.called_functions(node.source for node in model.graph.walk() if node.source)
    if clashes := [
        key[1] for key, function in theirs.functions.items() if ours.functions.get(key, function) != function
    ]:
        raise InputError(f"the models define the function {clashes[0]} differently, and it cannot be inlined")
    for domain, version in theirs.imports.items():
        versions = sorted([version, ours.imports.get(domain, version)])
        _require_same_meaning(first if version == versions[1] else second, domain, *versions)
        ours.imports[domain] = versions[1]

    header = onnx.ModelProto()
    header.CopyFrom(ours.header)
    keys = {entry.key for entry in header.metadata_props}
    header.metadata_props.extend(entry for entry in theirs.header.metadata_props if entry.key not in keys)
    ours.header, ours.weights = header, copy(ours.weights)
    ours.functions = ours.functions | theirs.functions
    ours.annotations = ours.annotations | theirs.annotations
    ours.ir_version = max(ours.ir_version, theirs.ir_version)
    ours.stored_bytes += theirs.stored_bytes
    ours.weights.packed = ours.weights.packed | theirs.weights.packed
    ours.weights.external_files = theirs.weights.external_files | ours.weights.external_files


def _require_same_meaning(older: Model, domain: str, old: int, new: int) -> None:
    for op in older.operator_counts() if old != new else ():
        if split_name(op)[0] == domain and (schema(op, old) is None or schema(op, old) is not schema(op, new)):
            raise InputError(f"the models use versions {old} and {new} of {domain}, between which {op} may differ")
