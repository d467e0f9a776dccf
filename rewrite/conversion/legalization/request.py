"""Reading what `--target` and `--without` ask for."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from os import PathLike
from os.path import isfile
from pathlib import Path

from rewrite.conversion.legalization.fusions import Invitations
from rewrite.conversion.legalization.target import Target, Without, described_by
from rewrite.dialects.onnx.schemas import split_name
from rewrite.errors import InputError
from rewrite.graph.model import Model
from rewrite.language.load import LIBRARY, Loader, Phase
from rewrite.support.text import suggestion

_BUILT_IN = LIBRARY / "targets"


@dataclass
class Request:
    """All the targets of a run as one."""

    target: Target = field(default_factory=Target)
    phases: list[Phase] = field(default_factory=list)  # the rules in their files
    opset: int | None = None
    ir_version: int | None = None
    needs_kernels: bool = False  # whether the installed ONNX Runtime must be able to run every node
    invitations: Invitations = field(default_factory=Invitations)


def read_request(
    sources: Sequence[str | PathLike[str]], without: Sequence[str], model: Model, loader: Loader
) -> Request:
    request = Request(Target([Without(frozenset(without), model)] if without else []))
    for source in sources:
        description, phases = loader.load_target(find_target(source), "onnx")
        if not description:
            raise InputError(f"{source} describes no target: it has no `target`, `legal` or `illegal` statement")
        request.target &= described_by(description)
        request.phases += phases
        request.opset = _least(request.opset, description.limits.get("opset"))
        request.ir_version = _least(request.ir_version, description.limits.get("ir"))
        request.needs_kernels |= "kernels" in description.limits
        request.invitations.add(description)
    return request


def built_in_targets() -> dict[str, Path]:
    return {path.stem: path for path in sorted(_BUILT_IN.glob("*.rules"))}


def find_target(source: str | PathLike[str]) -> Path:
    known = built_in_targets()
    if isinstance(source, str) and source in known:
        return known[source]
    if not isfile(source):
        hint = suggestion(str(source), known) or f"; those are {', '.join(known)}"
        raise InputError(f"{source} is neither a rule file nor a built-in target{hint}")
    return Path(source)


def require_operators(names: Sequence[str], known: set[str]) -> None:
    """Refuse a misspelt operator, which would otherwise be taken for one that the model does not have."""
    for name in sorted(set(names) - known - {split_name(op)[1] for op in known}):
        raise InputError(f"--without names the unknown operator {name}{suggestion(name, known)}")


def _least(a: int | None, b: int | None) -> int | None:
    return min(filter(None, (a, b)), default=None)
