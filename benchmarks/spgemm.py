"""The design spgemm: accuracy and cycles from simulated RTL, and resources from Yosys.

The whole takes about half an hour. `python -m benchmarks.spgemm PART ...` runs single parts.
"""

import sys
from collections.abc import Iterator, Mapping

import numpy as np
from scipy import sparse

import tailrace as tr
from benchmarks.support import find_data, heading, route, row, run_parts
from tailrace.apps.spgemm.files import read_factors
from tailrace.designs.spgemm.factors import Factors
from tailrace.golden import spgemm as golden


def shared() -> dict[str, Factors]:
    folder = find_data("matrices")
    return {path.stem: read_factors(path, None) for path in sorted(folder.glob("*.mtx"))} if folder else {}


def generated() -> Iterator[tuple[str, Factors]]:
    """Short rows: six at random, six whose row and column both follow a power law, and a stencil's five."""
    rng = np.random.default_rng(0)

    def valued(side: int, rows: np.ndarray, columns: np.ndarray) -> Factors:
        return Factors.of(sparse.csr_array((rng.uniform(-1, 1, len(rows)), (rows, columns)), (side, side)))

    yield "uniform", valued(20_000, np.repeat(np.arange(20_000), 6), rng.integers(0, 20_000, 120_000))
    weights = 1 / np.arange(1, 8001) ** 0.6
    weights = rng.permutation(weights / weights.sum())
    yield "power law", valued(8000, *(rng.choice(8000, 48_000, p=weights) for _ in range(2)))
    line = sparse.diags_array([1.0, -2.0, 1.0], offsets=[-1, 0, 1], shape=(150, 150))
    yield "five-point stencil", Factors.of(sparse.kronsum(line, line))


def table(preset: str, cases: Mapping[str, Factors], latency: str = "none") -> list[float]:
    """Gives each one's products a cycle. It stops the benchmark unless every bit is SciPy's in float32."""
    heading(
        f"{preset}, latency {latency}", ["products", "entries of C", "cycles", "by plan", "products a cycle"]
    )
    design, rates = tr.design("spgemm", preset=preset), []
    for name, factors in cases.items():
        a, b, products = factors.a, factors.b, int(factors.products.sum())
        run, expected = (
            tr.profile(design, a, b, latency=latency),
            golden.product(*(x.astype("f4") for x in (a, b))),
        )
        if any(
            not np.array_equal(*(getattr(c, x) for c in (run.result, expected)))
            for x in ("indptr", "indices", "data")
        ):
            raise SystemExit(f"the product of {name} differs from SciPy's")
        rates.append(products / run.cycles)
        row(
            name,
            products,
            expected.nnz,
            run.cycles,
            design.forecast(a, b, latency=latency).cycles,
            f"{rates[-1]:.2f}",
        )
    return rates


def matrices() -> None:
    """The shared and the generated ones on `vu9p`."""
    if cases := shared():
        print(f"\nThe median is {np.median(table('vu9p', cases)):.2f} products a cycle.")
    table("vu9p", dict(generated()))


def latency() -> None:
    """s3rmt3m3 on `paper`, with the store near and far."""
    if cases := {name: factors for name, factors in shared().items() if name == "s3rmt3m3"}:
        for each in "none", "remote":
            table("paper", cases, each)


def resources() -> None:
    """`vu9p`, and the parts of it that repeat."""
    design = tr.design("spgemm", preset="vu9p")
    used, names = tr.synthesize(design), ("luts", "ffs", "dsps", "brams", "urams")
    heading("", ["LUTs", "flip-flops", "DSPs", "BRAM18", "URAM"])
    row("vu9p", *(getattr(used, name) for name in names))
    row("by plan", *design.area.counts().values())
    for each in used.shared:
        row(f"{each.instances} × {each.name}", *(getattr(each, name) for name in names))


def board() -> None:
    """`board`, placed and routed."""
    route(tr.design("spgemm", preset="board"))


def main(*parts: str) -> None:
    run_parts(parts, matrices, latency, resources, board)


if __name__ == "__main__":
    main(*sys.argv[1:])
