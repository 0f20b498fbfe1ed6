"""Write a user's output files whole or not at all."""

import errno
import os
import secrets
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tailrace.cores.errors import InputError


def write_atomically(path: str | Path, text: str) -> None:
    """Writes UTF-8 to `path`, making its folder if need be. After a failure, what was there is unchanged.

    A symbolic link is followed and kept. A device or a pipe, such as /dev/stdout, is appended to.
    """
    with _reporting(path):
        if _is_stream(Path(path)):
            sys.stdout.flush()
            with Path(path).open("ab") as stream:
                stream.write(text.encode())
            return
        target = _target(Path(path))
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_name(f".tailrace-{secrets.token_hex(8)}")
        try:
            with draft.open("xb") as file:
                file.write(text.encode())
                file.flush()
                os.fsync(file.fileno())
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)


def check_writable(path: str | Path) -> None:
    """Raises, before a long run, what `write_atomically` would raise after it. Changes nothing."""
    with _reporting(path):
        if not _is_stream(Path(path)):
            folder = next(parent for parent in _target(Path(path)).parents if parent.exists())
            probe = folder / f".tailrace-{secrets.token_hex(8)}"
            probe.touch()
            probe.unlink()


def _is_stream(path: Path) -> bool:
    # Standard output may be redirected to a regular file, which must not be replaced under the shell.
    descriptor = str(path) in ("/dev/stdout", "/dev/stderr") or str(path.parent) == "/dev/fd"
    return descriptor or path.is_char_device() or path.is_fifo()


def _target(path: Path) -> Path:
    """The file to be replaced or made."""
    target = Path(os.path.realpath(path))
    if target.is_symlink():
        raise OSError(errno.ELOOP, "its symbolic links form a loop")
    if target.is_dir():
        raise OSError(errno.EISDIR, "it is a folder")
    if target.exists() and not os.access(target, os.W_OK):
        raise OSError(errno.EACCES, "it is read-only")
    return target


@contextmanager
def _reporting(path: str | Path) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}; choose another place") from None
