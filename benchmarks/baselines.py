"""What other implementations cost. docs/performance.md says how each was measured."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import erf


class Peer(NamedTuple):
    area: int
    mhz: int  # routed on ECP5


UNITS = ("add", "mul", "div", "sqrt", "exp", "log", "erf")

# In e8m31, where each is FloPoCo's. No peer has a floating-point erf.
SMALLEST_PEERS = {
    "add": Peer(520, 119),
    "mul": Peer(866, 89),
    "div": Peer(2275, 66),
    "sqrt": Peer(1384, 89),
    "exp": Peer(1837, 56),
    "log": Peer(4706, 73),
}

# LUTs and DSPs in Table 4 of Prouveur, Haefele, Kenter and Voss, "FPGA acceleration for HPC supercapacitor
# simulations", as printed. Its 40-bit entries for add and mul look swapped.
PAPER_UNITS = ("add", "mul", "div", "sqrt", "exp", "sin")
MAXELER = {  # on a VU9P
    "e8m31": ((95, 4), (427, 0), (1247, 0), (673, 0), (555, 16), (771, 10)),
    "binary64": ((582, 3), (132, 7), (3135, 0), (1653, 0), (1290, 38), (1261, 28)),
}
ONEAPI = {  # on a Stratix 10; its sine comes with the cosine
    "e10m35": ((1696, 5), (504, 1), (1864, 21), (1029, 6.5), (2218, 9), (7548, 43)),
    "binary64": ((3484, 18), (3253, 14), (6034, 50), (2613, 28), (5504, 20), (7548, 43)),
}


def slab(z: Any, q: Any) -> Any:
    """The potential of a sheet of charge: the kernel that the figures for whole formulas refer to."""
    return q * (np.exp(-z * z) + np.sqrt(np.pi) * z * erf(z))
