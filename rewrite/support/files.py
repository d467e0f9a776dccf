"""Reading text, and writing files so that a failure loses nothing."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO

from rewrite.errors import InputError
from rewrite.support import handles, limits, resources


def read_text(path: Path, limit: int = limits.TEXT_BYTES) -> str:
    try:
        if path.stat().st_size > limit:
            raise InputError(f"{path}: a text file of this kind may hold at most {limit // limits.MB} MB")
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: byte {error.start} is not UTF-8 text; save the file as UTF-8") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def _temporary_name(path: Path, ending: str) -> Path:
    """An unused name in the path's folder, so that renaming it to the path is atomic."""
    return path.with_name(f"{path.name[:100]}.{os.urandom(4).hex()}.{ending}")


@contextmanager
def replacing(*paths: Path) -> Iterator[list[BinaryIO]]:
    """Open temporary files to write. They replace the given paths, in order, only once all are complete."""
    targets = [path.resolve() for path in paths]
    drafts = [_temporary_name(target, "partial") for target in targets]
    with resources.explained():
        try:
            with ExitStack() as stack:
                yield [stack.enter_context(draft.open("xb")) for draft in drafts]
            with handles.closed_around(targets):
                _commit(drafts, targets)
        except OSError as error:
            if error.errno in resources.FULL:
                raise resources.NoSpace(str(paths[-1]), error, "write to another disk") from None
            raise InputError(f"cannot write {paths[-1]}: {error.strerror}") from None
        finally:
            for draft in drafts:
                draft.unlink(missing_ok=True)


def write_all(stream: BinaryIO, data: bytes | memoryview) -> None:
    """Write all the bytes. An unbuffered stream takes only some when space runs out, and fails at the next call."""
    rest = memoryview(data)
    while rest:
        rest = rest[stream.write(rest) :]


def _commit(drafts: list[Path], targets: list[Path]) -> None:
    """Rename the drafts to their targets. Replaced files are kept as backups until the last rename succeeds."""
    for draft, target in zip(drafts, targets):
        if target.is_file():
            draft.chmod(target.stat().st_mode)
        elif target.exists():
            raise InputError(f"cannot write {target}: it is not an ordinary file")
    backups = {target: _temporary_name(target, "backup") for target in targets[:-1] if target.exists()}
    try:
        for draft, target in zip(drafts, targets):
            if target in backups:
                target.replace(backups[target])
            draft.replace(target)
    finally:
        committed = not drafts[-1].exists()
        for draft, target in zip(drafts[:-1], targets):
            backup = backups.get(target)
            if committed and backup:
                backup.unlink()
            elif backup and backup.exists():
                backup.replace(target)
            elif not committed and not draft.exists():
                target.unlink()


def require_writable(path: Path, what: str, suffixes: Sequence[str]) -> None:
    """Check, before any work is done, that the path has a known suffix and can be written."""
    if path.suffix.lower() not in suffixes:
        raise InputError(f"cannot write {path}: {what} is saved as {' or '.join(suffixes)}")
    try:
        if path.exists() and not path.is_file():
            raise InputError(f"cannot write {path}: it is not an ordinary file")
        probe = _temporary_name(path.resolve(), "partial")
        try:
            probe.touch(exist_ok=False)
        finally:
            probe.unlink(missing_ok=True)
    except FileNotFoundError:
        raise InputError(f"cannot write {path}: there is no folder {path.parent} to make files in") from None
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
