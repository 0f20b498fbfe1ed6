"""The area of the bare cores under Yosys, beside the best open peers and the supercapacitor paper."""

from statistics import geometric_mean

import tailrace as tr
from benchmarks import baselines
from benchmarks.support import heading, row
from tailrace.cores.families import ULTRASCALE_PLUS
from tailrace.export.synthesis import Resources
from tailrace.hw.hls.library import CORES

FORMATS = ("e8m31", "e11m31", "e10m35", "binary64")


def area(used: Resources) -> int:
    """The share of a VU9P, in LUTs."""
    return used.luts + ULTRASCALE_PLUS.dsp_area * used.dsps + ULTRASCALE_PLUS.bram_area * used.brams


def beside_peers() -> None:
    heading("e8m31", ("latency", "LUTs", "FFs", "DSPs", "BRAM18", "area", "smallest peer", "ratio"))
    ratios = []
    for name in baselines.UNITS:
        pipe = _compile(name, "e8m31")
        used, against = tr.synthesize(pipe, bare=True), ["", ""]
        if peer := baselines.SMALLEST_PEERS.get(name):
            ratios.append(area(used) / peer.area)
            against = [f"{peer.area:,}", f"{ratios[-1]:.2f}"]
        row(name, pipe.latency, used.luts, used.ffs, used.dsps, used.brams, area(used), *against)
    row("geometric mean", *[""] * 7, f"{geometric_mean(ratios):.2f}")


def beside_paper() -> None:
    papers = {"Maxeler": baselines.MAXELER, "oneAPI": baselines.ONEAPI}
    names = [*baselines.PAPER_UNITS, "log", "erf"]
    heading("LUTs / DSPs", names)
    for format in FORMATS:
        ours = [tr.synthesize(_compile(name, format), bare=True) for name in names]
        row(
            f"**{format}**",
            *(f"{x.luts:,} / {x.dsps}" + f" + {x.brams} BRAM18" * bool(x.brams) for x in ours),
        )
        for tool, table in papers.items():
            if theirs := table.get(format):
                row(tool, *(f"{luts:,} / {dsps}" for luts, dsps in theirs), "", "")


def main() -> None:
    beside_peers()
    beside_paper()


def _compile(name: str, format: str) -> tr.Pipeline:
    return tr.compile(CORES[name], format=format, part="xcvu9p", mhz=300)
