"""The clock that nextpnr reaches on ECP5, beside the one that was asked for."""

from typing import Any

import numpy as np
from scipy.special import erf

import tailrace as tr
from benchmarks import baselines
from benchmarks.support import heading, row
from tailrace.hw.hls.library import CORES

PART = "ecp5-85k"
CORE_MHZ = 160
KERNEL_MHZ = (50, 100, 150)

# Each with its options for `tr.compile`.
KERNELS: dict[str, tuple[Any, dict[str, Any]]] = {
    "axpy": (lambda x, y, *, a: a * x + y, {"format": "e8m31"}),
    "norm": (lambda v: np.linalg.norm(v), {"format": "e8m7", "shapes": {"v": (3,)}}),
    "cubic": (lambda x: np.polyval([0.3, -1.7, 0.9, 2.1], x), {"format": "e5m10"}),
    "sigmoid": (lambda x: 1 / (1 + np.exp(-x)), {"format": "binary16"}),
    "gelu": (lambda x: 0.5 * x * (1 + erf(x * 0.5**0.5)), {"format": "bfloat16"}),
    "wrap": (lambda x, *, box: np.clip(x - box * np.rint(x / box), -1, 1), {"format": "e5m10"}),
    "wave": (lambda t, *, omega: np.sin(omega * t), {"format": "e5m10"}),
    "gravity": (lambda m, r2: m * (r2 + 0.01) ** -1.5, {"format": "e8m16"}),
    "blend": (lambda a, b, t: a + t * (b - a), {"format": "q8.24"}),
    "slab": (baselines.slab, {"format": "e5m10"}),
}


def main() -> None:
    heading(f"e8m31, for {CORE_MHZ} MHz", ("MHz", "latency", "LUTs", "multipliers", "smallest peer, MHz"))
    for name in baselines.UNITS:
        pipe = tr.compile(CORES[name], format="e8m31", part=PART, mhz=CORE_MHZ)
        used = tr.synthesize(pipe, bare=True, route=True)
        peer = baselines.SMALLEST_PEERS[name].mhz if name in baselines.SMALLEST_PEERS else ""
        row(name, f"{used.mhz:.1f}", pipe.latency, used.luts, used.dsps, peer)

    heading("kernel with AXI ports", ("format", *(f"{mhz} MHz: reached (latency)" for mhz in KERNEL_MHZ)))
    for name, (function, options) in KERNELS.items():
        pipes = [tr.compile(function, part=PART, mhz=mhz, **options) for mhz in KERNEL_MHZ]
        reached = [f"{tr.synthesize(pipe, route=True).mhz:.1f} ({pipe.latency})" for pipe in pipes]
        row(name, options["format"], *reached)
