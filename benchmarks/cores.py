"""The area of the bare cores under Yosys, beside the best open peers and the supercapacitor paper."""

import sys
from statistics import geometric_mean

import tailrace as tr
from benchmarks import baselines
from benchmarks.support import SideBySide, heading, row, run_parts
from tailrace.cores.families import ULTRASCALE_PLUS
from tailrace.cores.formats import parse_format
from tailrace.cores.graph.staging import Staging
from tailrace.cores.graph.timing import Timing
from tailrace.cores.operators.dot import dot_circuit
from tailrace.cores.parts import parse_part
from tailrace.export.synthesis import Resources, measure
from tailrace.hw.hls.library import CORES
from tailrace.netlist import to_verilog

FORMATS = ("e8m31", "e11m31", "e10m35", "binary64")
TERMS = 16


def area(used: Resources) -> int:
    """The share of a VU9P, in LUTs."""
    return used.luts + ULTRASCALE_PLUS.dsp_area * used.dsps + ULTRASCALE_PLUS.bram_area * used.brams


def beside_peers() -> None:
    """The peers' inverters were not counted, so one ratio leaves ours out too."""
    columns = "latency", "LUTs", "FFs", "DSPs", "area", "smallest peer", "ratio", "without inverters"
    heading("e8m31", columns)
    ratios = []
    for name in baselines.UNITS:
        pipe = _compile(name, "e8m31")
        used, against = tr.synthesize(pipe, bare=True), [""] * 3
        if peer := baselines.SMALLEST_PEERS.get(name):
            ratios.append([(area(used) - left_out) / peer.area for left_out in (0, used.cells.get("INV", 0))])
            against = [f"{peer.area:,}", *(f"{ratio:.2f}" for ratio in ratios[-1])]
        row(name, pipe.latency, used.luts, used.ffs, used.dsps, area(used), *against)
    row("geometric mean", *[""] * 6, *(f"{geometric_mean(own):.3f}" for own in zip(*ratios, strict=True)))


def dot_product() -> None:
    """A cell's arithmetic in the product coprocessor: 16 binary32 products and an addend, rounded once."""
    heading("for each product", ("latency", "LUTs", "FFs", "DSPs"))
    for name in "xcvu9p", "xcvu9p+primitives":
        timing = Timing(parse_part(name), 300, dsp_price=0)
        staging = Staging(dot_circuit(parse_format("binary32"), TERMS), timing)
        used = measure(to_verilog(SideBySide([staging]), "dot"), timing.part)
        row(name, staging.latency, round(used.luts / TERMS), round(used.ffs / TERMS), used.dsps / TERMS)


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


def main(*names: str) -> None:
    run_parts(names, beside_peers, dot_product, beside_paper)


def _compile(name: str, format: str) -> tr.Pipeline:
    return tr.compile(CORES[name], format=format, part="xcvu9p", mhz=300)


if __name__ == "__main__":
    main(*sys.argv[1:])
