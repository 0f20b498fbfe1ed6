"""A record of a finished folder's files, by which later damage to them shows."""

import json
import os
import stat
import zlib
from contextlib import suppress
from functools import partial
from pathlib import Path

# The record is inside the folder, so that deleting any folder of the cache is safe.
_RECORD = ".complete"
# A folder of more bytes, such as an installed compiler, is too slow to read on every use. It is checked once
# in a process, and only those of its files are read that changed after its record.
_LARGE = 1 << 27
_PIECE = 1 << 20  # bytes

_checked: set[tuple[Path, int]] = set()  # large folders, each with the time of its record


def apply(folder: Path) -> None:
    """Records each file's kind, size and checksum."""
    files = {}
    for path in sorted(folder.rglob("*")):
        status, name = path.lstat(), path.relative_to(folder)
        # Python rewrites its byte code as it sees fit.
        if not stat.S_ISDIR(status.st_mode) and "__pycache__" not in name.parts:
            files[str(name)] = [*_outline(status), _checksum(str(path), status)]
    (folder / _RECORD).write_text(json.dumps({"files": files}), encoding="utf-8")


def is_intact(folder: Path) -> bool:
    """Whether the folder has a record, and every file in that is as it was."""
    record = folder / _RECORD
    try:
        sealed = record.stat().st_mtime_ns
        if (folder, sealed) in _checked:
            return True
        files = json.loads(record.read_bytes())["files"]
        is_large, was_touched = sum(size for _, size, _ in files.values()) > _LARGE, False
        for name, (*outline, checksum) in files.items():
            status = os.lstat(path := f"{folder}{os.sep}{name}")
            is_newer = status.st_ctime_ns >= sealed
            if outline != _outline(status):
                return False
            if (is_newer or not is_large) and checksum != _checksum(path, status):
                return False
            was_touched |= is_newer
    except (OSError, ValueError, TypeError, KeyError, AttributeError):  # the record may be the damaged file
        return False
    if is_large:
        if was_touched:  # as by a copy of the whole cache
            with suppress(OSError):
                os.utime(record)
        _checked.add((folder, sealed))
    return True


def _outline(status: os.stat_result) -> list[int]:
    """A file's type, with whether it can be run, and its size."""
    return [stat.S_IFMT(status.st_mode) | status.st_mode & stat.S_IXUSR, status.st_size]


def _checksum(path: str, status: os.stat_result) -> int:
    if stat.S_ISLNK(status.st_mode):
        return zlib.crc32(os.fsencode(Path(path).readlink()))
    checksum = 0
    with Path(path).open("rb") as file:
        for piece in iter(partial(file.read, _PIECE), b""):
            checksum = zlib.crc32(piece, checksum)
    return checksum
