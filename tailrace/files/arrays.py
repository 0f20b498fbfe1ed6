"""Users' .npy and .npz files."""

import math
import tokenize
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tailrace.cores.errors import InputError
from tailrace.files import reading

# What NumPy's parser of headers and the unpacking of an archive raise on a damaged file.
_DAMAGE = (
    *(ValueError, EOFError, OverflowError, SyntaxError, tokenize.TokenError),
    *(RuntimeError, zipfile.BadZipFile, zlib.error),
)


def is_numpy(path: Path) -> bool:
    return path.suffix.lower() in (".npy", ".npz")


def read_arrays(path: Path, most_bytes: int, advice: str) -> NDArray[Any] | dict[str, NDArray[Any]]:
    """The array of an .npy, which stays on disk until it is used, or those of an .npz by name.

    An .npz is refused unread if it would unpack to more than `most_bytes`. `advice` says how to write one.
    """
    with reading(path):
        try:
            with np.errstate(over="ignore"):  # in the size that a damaged header claims
                loaded = np.load(path, mmap_mode="r")
            if isinstance(loaded, np.memmap):
                if loaded.offset + loaded.nbytes == path.stat().st_size:
                    return loaded
                fault = f"has more data after its first array; {advice}"
            else:
                with loaded:
                    if _unpacked_bytes(loaded.zip) <= most_bytes:
                        return dict(loaded.items())
                fault = f"holds more than the limit of {most_bytes >> 20:,} MiB"
        except _DAMAGE:
            fault = f"is damaged, or is no .npy or .npz file of numbers; {advice}"
    raise InputError(f"{path} {fault}")


def read_array(path: Path, most_bytes: int) -> NDArray[Any]:
    """As `read_arrays`, for an .npy or an .npz of one array."""
    loaded = read_arrays(path, most_bytes, "write it with np.save")
    if not isinstance(loaded, dict):
        return loaded
    if len(loaded) != 1:
        raise InputError(f"{path} holds {len(loaded)} arrays; save the one that is meant alone, with np.save")
    return next(iter(loaded.values()))


def _unpacked_bytes(archive: zipfile.ZipFile) -> int:
    """Raises ValueError for a header that belies its array's size, which NumPy would allocate unchecked."""
    for member in archive.infolist():
        with archive.open(member) as file:
            is_first_version = np.lib.format.read_magic(file) == (1, 0)
            read = (
                np.lib.format.read_array_header_1_0
                if is_first_version
                else np.lib.format.read_array_header_2_0
            )
            shape, _, dtype = read(file)
            if file.tell() + math.prod(shape) * dtype.itemsize != member.file_size:
                raise ValueError(member.filename)
    return sum(member.file_size for member in archive.infolist())
