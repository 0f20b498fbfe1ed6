"""Where rays are found and traced. NumPy hands its functions on to CuPy, so both run the same code."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tailrace import TailraceError


class Processor(NamedTuple):
    send: Callable[[Any], Any]  # an array from the host
    fetch: Callable[[Any], Any]  # and back
    batch: int  # rays at a time: they fit a CPU's cache, or fill a GPU


CPU = Processor(np.asarray, np.asarray, 2**14)


def find_gpu() -> Processor:
    """CUDA's current device."""
    try:
        import cupy
    except ImportError as error:
        raise TailraceError(
            f"point sources on a GPU need CuPy ({str(error).strip().splitlines()[0]}); "
            "install tailrace[gpu], or use the CPU"
        ) from None
    try:
        cupy.cuda.runtime.getDeviceCount()
    except RuntimeError as error:
        raise TailraceError(
            f"CuPy finds no GPU ({error}); check NVIDIA's driver with nvidia-smi, or use the CPU"
        ) from None
    return Processor(cupy.asarray, cupy.asnumpy, 2**21)
