"""Atomic file output."""

import contextlib
import hashlib
import os
import secrets
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from hornbeam.utils.file_kinds import FileKind, check_replaceable

type FilePath = str | os.PathLike[str]


def _lock_file(file: BinaryIO) -> None:
    """Lock `file` until it is closed or its process dies. Raise `BlockingIOError` if another writer holds the lock."""
    if sys.platform != "win32":  # Windows already refuses to delete an open file
        import fcntl

        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)


def _remove_stale_files(directory: Path, prefix: str) -> None:
    """Remove the temporary files with `prefix` that killed processes left in `directory`."""
    for path in directory.glob(f"{prefix}*.tmp"):
        with contextlib.suppress(OSError):
            with open(path, "rb") as file:
                _lock_file(file)
            path.unlink()


@contextlib.contextmanager
def open_atomic(path: FilePath, kind: FileKind) -> Iterator[BinaryIO]:
    """Open a temporary file that replaces `path` once the block succeeds. An existing file must be of `kind`."""
    if Path(path).exists() and not Path(path).is_file():  # a pipe or a device cannot be replaced
        with open(path, "wb") as stream:
            yield stream
        return
    check_replaceable(path, kind)
    target = Path(path).resolve()
    prefix = f".hornbeam-{hashlib.sha256(os.fsencode(target.name)).hexdigest()[:12]}-"
    _remove_stale_files(target.parent, prefix)
    temporary_path = target.with_name(f"{prefix}{secrets.token_hex(6)}.tmp")
    try:
        with open(temporary_path, "xb") as file:
            with contextlib.suppress(OSError):  # some network file systems have no locks
                _lock_file(file)
            if target.exists():
                shutil.copymode(target, temporary_path)
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(target)
    except OSError as error:
        if error.errno is not None and error.filename in (None, str(temporary_path)):
            raise OSError(error.errno, error.strerror, os.fspath(path)) from None
        raise
    finally:
        with contextlib.suppress(OSError):
            temporary_path.unlink()


def write_atomic(path: FilePath, content: str | bytes, kind: FileKind) -> None:
    with open_atomic(path, kind) as file:
        file.write(content.encode() if isinstance(content, str) else content)


def emit_text(content: str, path: FilePath | None, kind: FileKind = "export") -> str:
    """Return `content`, and also write it to `path` unless that is None."""
    if path is not None:
        write_atomic(path, content, kind)
    return content
