"""The design spgemm: accuracy and cycles from simulated RTL, and resources from Yosys.

The whole takes about an hour. `python -m benchmarks.spgemm PART ...` runs single parts.
"""

import sys
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import irregular
from benchmarks.irregular import footprint, simulate
from benchmarks.support import find_data, heading, route, row, run_parts
from tailrace.apps.spgemm.files import read_factors
from tailrace.designs.spgemm.design import build
from tailrace.designs.spgemm.forecast import Forecast
from tailrace.designs.spgemm.matrices import Matrix, count_products, finite_elements
from tailrace.designs.spgemm.resources import area
from tailrace.golden import spgemm as golden
from tailrace.sim.server import Latency
from tailrace.sim.store_forecast import predict

LARGE = (31, 30, 30)
"""Nodes with three unknowns each: 83,700 rows and 6.3 million entries, about as in the paper's consph."""


def read(path: Path) -> tuple[Matrix, Matrix]:
    factors = read_factors(path, None)
    return factors.a, factors.b


def is_same(c: Matrix, other: Matrix) -> bool:
    return all(
        np.array_equal(getattr(c, name), getattr(other, name)) for name in ("indptr", "indices", "data")
    )


def matrices() -> None:
    """Each on `vu9p`, and then on `small` with a remote store and a tenth of the memory that it took."""
    if not (folder := find_data("matrices")):
        return
    heading(
        "vu9p",
        ["products", "cycles", "by plan", "products a cycle", "error", "SciPy's float32", "small, remote"],
    )
    hardware, rates = build("vu9p"), []
    for path in sorted(folder.glob("*.mtx")):
        a, b = read(path)
        run, products = simulate(hardware, a, b), int(count_products(a, b).sum())
        cramped = simulate(build(memory=footprint(run)), a, b, latency=Latency.REMOTE)
        rates.append(products / run.cycles)
        others = golden.product(a.astype(np.float32), b.astype(np.float32)), cramped.result
        row(
            path.stem,
            products,
            run.cycles,
            predict(hardware, Forecast(hardware.plan, a, b).load(hardware), Latency.NONE),
            f"{products / run.cycles:.2f}",
            f"{np.abs(run.result - a @ b).max() / np.abs(a @ b).max():.1e}",
            *("equal" if is_same(run.result, other) else "DIFFERENT" for other in others),
        )
    print(f"\nThe median is {np.median(rates):.2f} products a cycle.")


def latency() -> None:
    """`vu9p` on a large matrix. It stops the benchmark unless every bit is SciPy's."""
    a, hardware = finite_elements(LARGE), build("vu9p")
    print(f"\n{a.shape[0]:,} rows and {a.nnz:,} entries.")
    expected, load = golden.product(*[a.astype(np.float32)] * 2), Forecast(hardware.plan, a, a).load(hardware)
    runs = irregular.latencies(
        hardware, [a], int(count_products(a, a).sum()), partial(predict, hardware, load)
    )
    if not all(is_same(run.result, expected) for run in runs):
        raise SystemExit("the product differs from SciPy's")


def elements() -> None:
    """With the row cache of `vu9p` and each latency, on a matrix of 12,288 rows."""
    a = finite_elements((16, 16, 16))
    cases = {each.value: (int(count_products(a, a).sum()), [a], each) for each in Latency}
    irregular.sweep("spgemm", "products", {n: build("vu9p", elements=n) for n in (4, 8, 16, 32, 64)}, cases)


def cache() -> None:
    """s3rmt3m3 without a row cache, and with one."""
    if not (folder := find_data("matrices")):
        return
    a, b = read(folder / "s3rmt3m3.mtx")
    heading("s3rmt3m3", ["cycles", "products a cycle", "memory occupied"])
    for preset, count in ("paper", 16), ("vu9p", 32), ("vu9p", 40), ("vu9p", 48), ("vu9p", 64):
        run = simulate(build(preset, elements=count), a, b)
        rate = count_products(a, b).sum() / run.cycles
        row(
            f"{preset}, {count} elements",
            run.cycles,
            f"{rate:.2f}",
            f"{run.activity['memory_occupancy']:.1%}",
        )


def resources() -> None:
    irregular.resources({preset: build(preset) for preset in ("paper", "vu9p")}, area)


def board() -> None:
    """`board`, placed and routed."""
    route(build("board"))


def main(*parts: str) -> None:
    run_parts(parts, matrices, latency, elements, cache, resources, board)


if __name__ == "__main__":
    main(*sys.argv[1:])
