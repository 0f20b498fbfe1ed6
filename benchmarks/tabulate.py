"""What tabulated functions cost, beside the same formula from operators. Times are CPU seconds."""

import time
from functools import partial
from typing import Any

import numpy as np
from scipy.special import erfc

import tailrace as tr
from benchmarks.baselines import slab
from tailrace.cores.formats import parse_format
from tailrace.cores.scaled import REFERENCE_FAMILY
from tailrace.export.synthesis import Resources


def sheet(z: Any) -> Any:
    return slab(z, 1.0)


def screened(s: Any, a: float, b: float) -> Any:
    """The short-range potential between two Gaussian charges at the distance √s, scaled to start at 1."""
    return (erfc(a * np.sqrt(s)) - erfc(b * np.sqrt(s))) / np.sqrt(s) * (np.sqrt(np.pi) / 2 / (b - a))


FAMILY = [partial(screened, a=a, b=b) for a, b in [(1, 2), (1, 4), *((7, 2**k) for k in range(3, 9))]]

# Each with its argument's format, and the options of `tr.tabulate`.
TABLES: dict[str, tuple[Any, str, dict[str, Any]]] = {
    "slab's function of z on (0, 6), relative 2^-30": (
        sheet,
        "e8m31",
        {"domain": (0, 6), "error": 2**-30, "relative": True},
    ),
    "sin(x)/x on (-5, 7), 1e-9": (lambda x: np.sin(x) / x, "e8m31", {"domain": (-5, 7), "error": 1e-9}),
    "√(1 - x²) on (-1, 1), 1e-6": (
        lambda x: np.sqrt(1 - x * x),
        "binary32",
        {"domain": (-1, 1), "error": 1e-6},
    ),
    "sin 2πt on (0, 1), 2^-27": (
        lambda t: np.sin(2 * np.pi * t),
        "uq0.32",
        {"domain": (0, 1), "error": 2**-27, "format": "q2.28"},
    ),
    "eight screened potentials on (0, 1), 2^-29, loadable": (
        FAMILY[0],
        "uq0.44",
        {"domain": (0, 1), "error": 2**-29, "format": "q2.32", "loadable": True, "also": FAMILY[1:]},
    ),
}


def area(used: Resources) -> int:
    return used.luts + REFERENCE_FAMILY.dsp_area * used.dsps + REFERENCE_FAMILY.bram_area * used.brams


def cost(used: Resources) -> str:
    return f"{used.luts:,} | {used.dsps} | {used.brams} | {area(used):,}"


def main() -> None:
    table = tr.tabulate(sheet, domain=(0, 6), error=2**-30, relative=True)
    kernels = {"operators": slab, "tabulated": lambda z, q: q * table(z)}
    pipes = {name: tr.compile(kernel, format="e8m31") for name, kernel in kernels.items()}
    print("| slab in e8m31 | LUTs | DSPs | BRAM18 | area | share | latency |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for ports, bare in (("bare", True), ("AXI", False)):
        used = {name: tr.synthesize(pipe, bare=bare) for name, pipe in pipes.items()}
        for name, pipe in pipes.items():
            share = area(used[name]) / area(used["operators"])
            print(f"| {name}, {ports} | {cost(used[name])} | {share:.2f} | {pipe.latency} |", flush=True)

    print("\n| table | argument | degree | rows | LUTs | DSPs | BRAM18 | area | seconds to build |")
    print("|---|---|--:|--:|--:|--:|--:|--:|--:|")
    for name, (function, format, options) in TABLES.items():
        start = time.process_time()
        table = tr.tabulate(function, **options)
        pipe = tr.compile(table, format=format)
        seconds = time.process_time() - start
        plan = table.design(parse_format(format), table.format or parse_format(format)).plan
        resources = tr.synthesize(pipe, bare=table.name is None)
        shape = f"{plan.degree} | {plan.layout.rows}"
        print(f"| {name} | {format} | {shape} | {cost(resources)} | {seconds:.1f} |", flush=True)

    start = time.process_time()
    pipe.entries(partial(screened, a=3.3, b=180))
    print(f"\nEntries for another screened potential take {time.process_time() - start:.1f} s.")
