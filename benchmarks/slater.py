"""The design slater: accuracy and cycles from simulated RTL, and resources from Yosys.

The whole takes about half an hour. `python -m benchmarks.slater PART ...` runs single parts.
"""

import sys

import numpy as np

import tailrace as tr
from benchmarks.support import heading, route, row, run_parts
from tailrace.apps.slater.arguments import Selection
from tailrace.apps.slater.listing import BATCH
from tailrace.designs.slater import hydrogen
from tailrace.designs.slater.coupling import random_tuples
from tailrace.designs.slater.design import build
from tailrace.designs.slater.mesh import Indices
from tailrace.designs.slater.presets import ARCHITECTURES
from tailrace.golden import slater as golden
from tailrace.running.designs import execute, predict

RANDOM_TUPLES = 2000
MOST_SIMULATED = 200_000
BOX = hydrogen.box_orbitals(hydrogen.RADIUS)


def accuracy() -> None:
    """Each architecture's model on free hydrogen, on the box's own references, and on random tuples."""
    free = golden.free_hydrogen(hydrogen.RADIUS, BOX.shape[1])
    tuples = random_tuples(hydrogen.ANGULAR, RANDOM_TUPLES, np.random.default_rng(0))
    expected = golden.integrals(BOX, hydrogen.RADIUS, tuples)
    heading("", ["hydrogen, relative", "box, absolute", "median relative", "largest absolute"])
    for architecture in ARCHITECTURES:
        design = build("paper", architecture=architecture)
        values = design.model(tuples)
        figures = (
            np.abs(design.model(list(golden.FREE), orbitals=free) / list(golden.FREE.values()) - 1).max(),
            np.abs(design.model(list(golden.BOXED)) - list(golden.BOXED.values())).max(),
            np.median(np.abs(values / expected - 1)),
            np.abs(values - expected).max(),
        )
        row(architecture, *(f"{error:.1e}" for error in figures))


def _lists() -> dict[str, Indices]:
    rng, cases = np.random.default_rng(0), {}
    for symmetry, limit in (0, 200_000), (0, 4 * BATCH), (2, 4 * BATCH):
        with Selection(symmetry=symmetry, limit=limit).open(None) as (_, listing):
            *_, cases[f"L = {symmetry}, the last batch of {limit:,}"] = listing.batches()
    cases["random"] = random_tuples(hydrogen.ANGULAR, RANDOM_TUPLES, rng)
    cases["100 Ys"] = unrelated = rng.integers(len(BOX), size=(100_000, 5))
    unrelated[:, 4], unrelated[:, 1:4:2] = 0, rng.integers(len(BOX), size=(100, 2)).repeat(1000, 0)
    return cases


def _speed(preset: str, cases: dict[str, Indices]) -> None:
    design = build(preset)
    heading(preset, ["by plan", "cycles an integral", "on the device", "largest error"])
    for name, tuples in cases.items():
        planned, simulated = predict(design, (tuples,), {}).cycles or 0, []
        if len(tuples) <= MOST_SIMULATED:
            values, cost = execute(design, (tuples,), {"long_run": True})
            error = np.abs(values - golden.integrals(BOX, hydrogen.RADIUS, tuples)).max()
            simulated = [
                *(f"{(x or 0) / len(tuples):,.2f}" for x in (cost.cycles, cost.device_cycles)),
                f"{error:.1e}",
            ]
        row(name, f"{planned / len(tuples):,.2f}", *simulated)


def speed() -> None:
    """Loading included: `vu9p` on lists that share more or less, and `paper` on random tuples."""
    cases = _lists()
    _speed("vu9p", cases)
    _speed("paper", {"random": cases["random"]})


def resources() -> None:
    """The paper's architectures with one engine, and `vu9p`."""
    designs = {name: build("paper", architecture=name) for name in ("f1", "f2", "fixed")}
    heading("", ["LUTs", "flip-flops", "DSPs", "BRAM18", "URAM", "LUTs by plan"])
    for name, design in (designs | {"vu9p": build("vu9p")}).items():
        used = tr.synthesize(design)
        row(name, used.luts, used.ffs, used.dsps, used.brams, used.urams, design.area.counts()["luts"])


def board() -> None:
    """`board`, placed and routed."""
    route(build("board"))


def main(*parts: str) -> None:
    run_parts(parts, accuracy, speed, resources, board)


if __name__ == "__main__":
    main(*sys.argv[1:])
