"""The operator sets that a model or a function imports."""

from collections.abc import Iterable

from rewrite.dialects.onnx.package import onnx


def plain_domain(domain: str) -> str:
    """The standard domain has two spellings, of which we use ""."""
    return "" if domain == "ai.onnx" else domain


def versions(imports: Iterable[onnx.OperatorSetIdProto]) -> dict[str, int]:
    """The version of each imported domain."""
    return {plain_domain(entry.domain): entry.version for entry in imports}
