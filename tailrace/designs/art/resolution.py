"""How many directions a medium needs."""

import math

import numpy as np

from tailrace import InputError
from tailrace.designs.art import rays
from tailrace.designs.art.medium import Medium

LEAST_NSIDE = 8
"""The paper's, which is enough for a few broad sources."""
MOST_STEPS = 1 << 32
"""A run of more ray steps takes hours, so the user has to ask for it."""

# With this many times the mesh's longest side, the directions nearest to a plane of cells drift by under half
# a cell across the mesh. With fewer, there are cells that no ray joins.
_NSIDE_A_CELL = 1.75
_TOLERANCE = 0.05  # the share of a cell's J that may hang on one direction
_STEPS_A_CELL = 1.85  # for a direction, on average


def nside_for(medium: Medium, nside: int | None) -> int:
    """HEALPix's Nside, if it is given. By default, enough for each cell's light to reach all others."""
    if nside is not None:
        return nside
    needed = medium.nside or max(_needed(medium, frequency) for frequency in range(medium.frequencies))
    steps = 12 * needed**2 * _STEPS_A_CELL * medium.kappa.size
    if needed > LEAST_NSIDE and (steps > MOST_STEPS or needed > rays.LARGEST_NSIDE):
        raise InputError(
            f"for the light of each cell to reach every other, this medium needs an nside of {needed}, and "
            f"about {steps:.0e} ray steps; choose --nside yourself. For sources that are w cells wide, "
            f"{needed} / w is enough"
        )
    return needed


def _needed(medium: Medium, frequency: int) -> int:
    depth, source = medium.depth(frequency), medium.source[..., frequency]
    gains, side = source * np.minimum(depth, 1), max(depth.shape)
    if not gains.any():
        return 1
    nside = _NSIDE_A_CELL * side
    # A cell's J is at least a third of its own gain. Where all cells glow, that may swamp any one ray.
    if floor := float(gains.min()) / 3:
        brightest = min(float(source.max()), math.sqrt(3) * side * float(gains.max()))
        nside = min(nside, math.sqrt(brightest / floor / _TOLERANCE / 12))
    return max(math.ceil(nside), LEAST_NSIDE)
