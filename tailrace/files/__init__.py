"""A user's files: an output is written whole or not at all and never over an input, and failures name it."""

import errno
import gzip
import os
import secrets
import shutil
import sys
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import TextIO, TypeAlias

from tailrace.cores.errors import InputError

Content: TypeAlias = str | bytes | Iterable[bytes]

# The path of each file that the running command has read, by its device and inode.
_inputs: ContextVar[dict[tuple[int, int], Path] | None] = ContextVar("inputs", default=None)


@contextmanager
def protecting_inputs() -> Iterator[None]:
    """Inside, a file that has gone through `reading` or `note_input` cannot be written, by any name."""
    token = _inputs.set({})
    try:
        yield
    finally:
        _inputs.reset(token)


def note_input(path: Path) -> None:
    if (inputs := _inputs.get()) is not None:
        with suppress(OSError, ValueError):  # whoever opens it reports that
            inputs.setdefault(_identity(path), path)


def write_atomically(path: str | Path, content: Content) -> None:
    """Writes bytes, whole or in pieces, or text as UTF-8, making the folder if need be.

    A failure leaves what was there. A symbolic link is followed and kept. A device or a pipe, such as
    /dev/stdout, is written as it is.
    """
    write_together({Path(path): content})


def write_together(files: Mapping[Path, Content]) -> None:
    """As `write_atomically` for each file. None is replaced until all are on the disk."""
    drafts: dict[Path, tuple[Path, Path]] = {}
    try:
        for path, content in files.items():
            data = content.encode() if isinstance(content, str) else content
            pieces = [data] if isinstance(data, bytes) else data
            with _reporting(path):
                if _is_stream(path):
                    _write_stream(path, pieces)
                    continue
                target = _target(path)
                target.parent.mkdir(parents=True, exist_ok=True)
                draft = target.with_name(f".tailrace-{secrets.token_hex(8)}")
                with draft.open("xb") as file:
                    drafts[path] = draft, target
                    file.writelines(pieces)
                    file.flush()
                    os.fsync(file.fileno())
                if target.exists():
                    shutil.copymode(target, draft)
        for path, (draft, target) in drafts.items():
            with _reporting(path):
                draft.replace(target)
    finally:
        for draft, _ in drafts.values():
            draft.unlink(missing_ok=True)


def check_writable(path: str | Path) -> None:
    """Raises, before a long run, what `write_atomically` would raise after it. Changes nothing."""
    with _reporting(path):
        if not _is_stream(Path(path)):
            probe = _nearest(_target(Path(path))) / f".tailrace-{secrets.token_hex(8)}"
            probe.touch()
            probe.unlink()


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Notes the file as an input, and turns the system's refusal of it into a message."""
    note_input(path)
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from None


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    """Opens a file as UTF-8 with any line ending, and decompresses it if its name ends in .gz."""
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    with reading(path), opener(path, "rt", encoding="utf-8-sig", errors="replace") as file:
        try:
            yield file
        except (EOFError, zlib.error) as error:
            raise InputError(f"{path} is damaged or truncated: {error}") from None


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino


def _write_stream(path: Path, pieces: Iterable[bytes]) -> None:
    sys.stdout.flush()
    descriptor = _descriptor(path)
    # Opening a redirected standard output anew would write at an offset of its own.
    with open(path if descriptor is None else os.dup(descriptor), "wb") as stream:  # noqa: PTH123
        stream.writelines(pieces)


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
    if target.exists() and (source := (_inputs.get() or {}).get(_identity(target))):
        raise OSError(errno.EEXIST, f"that would replace the input {source}")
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
