"""Copying parts of a protobuf message, with the fields that the installed onnx does not know."""

from typing import Any

from google.protobuf.message import Message

from rewrite.dialects.onnx.package import AttributeProto, onnx
from rewrite.frontends.encoding import header, unknown_fields


def copy_remarks(source: onnx.TensorProto | AttributeProto, target: Any) -> None:
    """Copy the documentation, metadata and unknown fields, without touching the data."""
    if text := source.doc_string:
        data = text if isinstance(text, bytes) else text.encode()
        target.MergeFromString(header(source.DOC_STRING_FIELD_NUMBER, len(data)) + data)
    if isinstance(source, onnx.TensorProto) and source.metadata_props:
        target.metadata_props.extend(source.metadata_props)
    if unknown := unknown_fields(source):
        target.MergeFromString(unknown)


def copy_fields(source: Message, target: Message, leaving: set[str]) -> None:
    """Copy all other fields, the unknown ones too."""
    if unknown := unknown_fields(source):
        target.MergeFromString(unknown)
    for field, content in source.ListFields():
        if field.name not in leaving:
            if isinstance(content, bytes):  # text in another encoding, which cannot be assigned
                target.MergeFromString(header(field.number, len(content)) + content)
            elif isinstance(content, str | int):
                setattr(target, field.name, content)
            else:
                getattr(target, field.name).MergeFrom(content)
