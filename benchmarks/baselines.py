"""What other implementations cost. docs/performance.md says how each was measured."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import erf


class Peer(NamedTuple):
    name: str
    area: int
    mhz: int  # routed on ECP5


UNITS = ("add", "mul", "div", "sqrt", "exp", "log", "erf")

# In e8m31. No peer has a floating-point erf.
SMALLEST_PEERS = {
    "add": Peer("FloPoCo", 520, 119),
    "mul": Peer("FloPoCo", 866, 89),
    "div": Peer("FloPoCo", 2275, 66),
    "sqrt": Peer("FloPoCo", 1384, 89),
    "exp": Peer("FloPoCo", 1837, 56),
    "log": Peer("FloPoCo", 4706, 73),
}


def slab(z: Any, q: Any) -> Any:
    """The potential of a sheet of charge: the kernel that the figures for whole formulas refer to."""
    return q * (np.exp(-z * z) + np.sqrt(np.pi) * z * erf(z))
