"""HEALPix's directions."""

from typing import TypeAlias

import healpix
import numpy as np
from numpy.typing import NDArray

from tailrace.kit import whole

Array: TypeAlias = NDArray[np.float64]

LARGEST_NSIDE = 1024


def directions(nside: int) -> Array:
    """[direction, axis]: the centres of HEALPix's 12 nside² pixels, in RING order."""
    nside = whole("nside", nside, 1, LARGEST_NSIDE)
    return np.column_stack(healpix.pix2vec(nside, np.arange(12 * nside**2)))
