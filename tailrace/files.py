"""A user's files: outputs are written whole or not at all, and a failure names the file."""

import errno
import os
import secrets
import shutil
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from tailrace.cores.errors import InputError


def write_atomically(path: str | Path, content: str | bytes | Iterable[bytes]) -> None:
    """Writes bytes, whole or in pieces, or text as UTF-8, making the folder if need be.

    A failure leaves what was there. A symbolic link is followed and kept. A device or a pipe, such as
    /dev/stdout, is written as it is.
    """
    data = content.encode() if isinstance(content, str) else content
    pieces = [data] if isinstance(data, bytes) else data
    with _reporting(path):
        if _is_stream(Path(path)):
            sys.stdout.flush()
            descriptor = _descriptor(Path(path))
            # Opening a redirected standard output anew would write at an offset of its own.
            with open(path if descriptor is None else os.dup(descriptor), "wb") as stream:  # noqa: PTH123
                stream.writelines(pieces)
            return
        target = _target(Path(path))
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_name(f".tailrace-{secrets.token_hex(8)}")
        try:
            with draft.open("xb") as file:
                file.writelines(pieces)
                file.flush()
                os.fsync(file.fileno())
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)


def write_folder(folder: Path, files: Mapping[str, str | bytes]) -> list[Path]:
    """Checks that every file can be written before it writes any, and gives their paths."""
    paths = {folder / name: content for name, content in files.items()}
    for path in paths:
        check_writable(path)
    for path, content in paths.items():
        write_atomically(path, content)
    return list(paths)


def check_writable(path: str | Path) -> None:
    """Raises, before a long run, what `write_atomically` would raise after it. Changes nothing."""
    with _reporting(path):
        if not _is_stream(Path(path)):
            probe = _nearest(_target(Path(path))) / f".tailrace-{secrets.token_hex(8)}"
            probe.touch()
            probe.unlink()


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turns the system's refusal of that file into a message."""
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from None


def _is_stream(path: Path) -> bool:
    return _descriptor(path) is not None or path.is_char_device() or path.is_fifo()


def _descriptor(path: Path) -> int | None:
    """The open file that the path stands for. It may be a regular one, which must not be replaced."""
    if str(path.parent) in ("/dev/fd", "/proc/self/fd") and path.name.isdecimal():
        return int(path.name)
    return {"/dev/stdout": 1, "/dev/stderr": 2}.get(str(path))


def _target(path: Path) -> Path:
    """The file to be replaced or made."""
    target = Path(os.path.realpath(path))
    if target.is_symlink():
        raise OSError(errno.ELOOP, "its symbolic links form a loop")
    if target.is_dir():
        raise OSError(errno.EISDIR, "it is a folder")
    if target.exists() and not os.access(target, os.W_OK):
        raise OSError(errno.EACCES, "it is read-only")
    if not (folder := _nearest(target)).is_dir():
        raise OSError(errno.ENOTDIR, f"{folder} is not a folder")
    return target


def _nearest(target: Path) -> Path:
    return next(parent for parent in target.parents if parent.exists())


@contextmanager
def _reporting(path: str | Path) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}; choose another place") from None
