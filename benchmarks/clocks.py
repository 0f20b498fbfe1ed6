"""The clock that nextpnr reaches on Artix-7 and ECP5, beside the one that was asked for."""

import itertools
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import erf

import tailrace as tr
from benchmarks import baselines
from benchmarks.support import SideBySide, heading, row, run_parts
from tailrace.export import build
from tailrace.export.synthesis import route
from tailrace.hw.hls.library import CORES
from tailrace.netlist import to_verilog

ARTIX, ECP5 = "xc7a100t", "ecp5-85k"
ARTIX_FORMATS, ARTIX_MHZ = ("binary32", "e8m31"), (100, 150, 200)
CORE_MHZ, DESIGNS = 200, 4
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


def on_artix(names: Sequence[str], format: str, mhz: float) -> str:
    """The routed clock of those cores, side by side in one design, in MHz."""
    pipes = [tr.compile(CORES[name], format=format, part=ARTIX, mhz=mhz) for name in names]
    design = to_verilog(SideBySide([pipe.staging for pipe in pipes]), "cores")
    return f"{route(design, pipes[0].timing.part, mhz).mhz:.1f}"


def artix() -> None:
    """Every core, in a few designs that each hold a share of them. This takes over an hour."""
    heading("", (f"design {k + 1}" for k in range(DESIGNS)))
    for format, mhz in itertools.product(ARTIX_FORMATS, ARTIX_MHZ):
        shares = (list(CORES)[k::DESIGNS] for k in range(DESIGNS))
        row(f"{format} for {mhz} MHz", *(on_artix(names, format, mhz) for names in shares))


def ecp5() -> None:
    heading(f"e8m31, for {CORE_MHZ} MHz", ("MHz", "latency", "LUT sites", "smallest peer, MHz"))
    for name in baselines.UNITS:
        pipe = tr.compile(CORES[name], format="e8m31", part=ECP5, mhz=CORE_MHZ)
        timing = route(build(pipe, bare=True).verilog, pipe.timing.part, CORE_MHZ)
        peer = baselines.SMALLEST_PEERS[name].mhz if name in baselines.SMALLEST_PEERS else ""
        row(name, f"{timing.mhz:.1f}", pipe.latency, timing.usage["TRELLIS_COMB"], peer)


def kernels() -> None:
    heading("kernel with AXI ports", ("format", *(f"{mhz} MHz: reached (latency)" for mhz in KERNEL_MHZ)))
    for name, (function, options) in KERNELS.items():
        pipes = [tr.compile(function, part=ECP5, mhz=mhz, **options) for mhz in KERNEL_MHZ]
        reached = [f"{tr.synthesize(pipe, route=True).mhz:.1f} ({pipe.latency})" for pipe in pipes]
        row(name, options["format"], *reached)


def main(*names: str) -> None:
    run_parts(names, artix, ecp5, kernels)


if __name__ == "__main__":
    main(*sys.argv[1:])
