"""Finding out before the work whether its results can be written."""

from collections.abc import Sequence
from pathlib import Path

from rewrite import files
from rewrite.errors import InputError


def require_target(path: Path, what: str, suffixes: Sequence[str]) -> None:
    if path.suffix.lower() not in suffixes:
        raise InputError(f"cannot write {path}: {what} is saved as {' or '.join(suffixes)}")
    try:
        if path.exists() and not path.is_file():
            raise InputError(f"cannot write {path}: it is not an ordinary file")
        probe = files.spare_name(path.resolve(), "partial")
        try:
            probe.touch(exist_ok=False)
        finally:
            probe.unlink(missing_ok=True)
    except FileNotFoundError:
        raise InputError(f"cannot write {path}: there is no folder {path.parent} to make files in") from None
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
