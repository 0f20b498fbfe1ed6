"""A content-addressed store of build products, which any number of processes may share."""

import hashlib
import os
import shutil
from collections.abc import Callable, Iterable
from pathlib import Path

import platformdirs
from filelock import FileLock

from tailrace.cores.errors import TailraceError
from tailrace.tools import seal


def root() -> Path:
    """$TAILRACE_CACHE, or else the user's cache folder."""
    return (
        Path(os.environ.get("TAILRACE_CACHE") or platformdirs.user_cache_dir("tailrace"))
        .expanduser()
        .absolute()
    )


def cached(kind: str, key: Iterable[str | bytes], build: Callable[[Path], None]) -> Path:
    """The folder that `build` fills, built at most once for each `kind` and `key`. Do not write to it.

    `build` gets an empty folder at its final path, so what it makes may refer to that path. The folder
    counts only once `build` has returned: what a failed or killed build leaves is never handed out. One
    whose files have since been damaged or deleted is built again.
    """
    folder = root() / kind / _digest(key)
    lock = FileLock(folder.with_suffix(".lock"))
    try:
        if seal.is_intact(folder):
            return folder
        folder.parent.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except OSError as error:
        raise TailraceError(
            f"cannot write to the cache {root()}: {error.strerror}; set TAILRACE_CACHE to a writable folder"
        ) from None
    try:
        if not seal.is_intact(folder):
            _fill(folder, build)
    finally:
        lock.release()
    return folder


def is_cached(kind: str, key: Iterable[str | bytes]) -> bool:
    """Whether `cached` would build nothing."""
    return seal.is_intact(root() / kind / _digest(key))


def _fill(folder: Path, build: Callable[[Path], None]) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.unlink(missing_ok=True)  # whatever else has its name
    folder.mkdir()
    try:
        build(folder)
        seal.apply(folder)
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise


def _digest(key: Iterable[str | bytes]) -> str:
    digest = hashlib.sha256()
    for item in key:
        digest.update(hashlib.sha256(os.fsencode(item)).digest())
    return digest.hexdigest()[:24]
