"""Users' .npy and .npz files."""

import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tailrace.cores.errors import InputError
from tailrace.files import reading


def read_arrays(path: Path, most_bytes: int, advice: str) -> NDArray[Any] | dict[str, NDArray[Any]]:
    """The array of an .npy, which stays on disk until it is used, or those of an .npz by name.

    An .npz is refused unread if it would unpack to more than `most_bytes`. `advice` says how to write one.
    """
    with reading(path):
        try:
            loaded = np.load(path, mmap_mode="r")
            if isinstance(loaded, np.ndarray):
                return loaded
            with loaded:
                if sum(member.file_size for member in loaded.zip.infolist()) <= most_bytes:
                    return {name: np.asarray(array) for name, array in loaded.items()}
        except (ValueError, EOFError, zipfile.BadZipFile, zlib.error):
            raise InputError(f"{path} is damaged, or is no .npy or .npz file of numbers; {advice}") from None
    raise InputError(f"{path} holds more than the limit of {most_bytes >> 20:,} MiB")
