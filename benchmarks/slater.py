"""The design slater: accuracy and cycles from simulated RTL, and resources from Yosys.

The whole takes about half an hour. `python -m benchmarks.slater PART ...` runs single parts.
"""

import sys
import time

import numpy as np

import tailrace as tr
from benchmarks.support import heading, route, row, run_parts
from tailrace.apps.slater.arguments import Selection
from tailrace.apps.slater.listing import BATCH
from tailrace.apps.slater.plan import EstimatingHost, forecast
from tailrace.designs.slater import hydrogen
from tailrace.designs.slater.accelerator import Accelerator
from tailrace.designs.slater.coupling import random_tuples
from tailrace.designs.slater.design import build
from tailrace.designs.slater.presets import ARCHITECTURES
from tailrace.designs.slater.problem import Problem
from tailrace.designs.slater.resources import ResourceModel
from tailrace.golden import slater as golden
from tailrace.sim.host import DeviceHost

RANDOM_TUPLES = 2000


def accuracy() -> None:
    """Each architecture on free hydrogen, on the box's own references, and on random tuples."""
    box = Problem.built_in(hydrogen.RADIUS).basis
    free = Problem.of(golden.free_hydrogen(box.radius, box.points), box.radius).basis
    tuples = random_tuples(hydrogen.ANGULAR, RANDOM_TUPLES, np.random.default_rng(0))
    expected = golden.integrals(box.orbitals, box.radius, tuples)
    errors = ["hydrogen, relative", "box, absolute", "median relative", "largest absolute"]
    heading("", [*errors, "cycles an integral", "with loading"])
    for architecture in ARCHITECTURES:
        hardware = build("paper", architecture=architecture)
        with DeviceHost(hardware, long_run=True) as host:
            exact = Accelerator(hardware, free, {0: host})(np.array(list(golden.FREE)))
            boxed = Accelerator(hardware, box, {0: host})(np.array(list(golden.BOXED)))
            accelerator = Accelerator(hardware, box, {0: host})
            values, cycles = accelerator(tuples), [accelerator.cycles]
            for count in 1, 1, 101:  # the first loads the table, and the others differ by 100 integrals
                accelerator(tuples[[0] * count])
                cycles.append(accelerator.cycles)
        first, _, one, more = np.diff(cycles, prepend=0)
        figures = (
            np.abs(exact / list(golden.FREE.values()) - 1).max(),
            np.abs(boxed - list(golden.BOXED.values())).max(),
            np.median(np.abs(values / expected - 1)),
            np.abs(values - expected).max(),
        )
        rates = (more - one) / 100, first / RANDOM_TUPLES
        row(architecture, *(f"{error:.1e}" for error in figures), *(f"{rate:,.0f}" for rate in rates))


def production() -> None:
    """The first 200,000 tuples of the symmetry L = 0 on `vu9p`, in RTL, loading included."""
    start, hardware = time.perf_counter(), build("vu9p")
    with Selection(symmetry=0, limit=200_000).open(hardware.machine) as (problem, listing):
        basis, (tuples,) = problem.basis, listing.batches()
        predicted, _ = forecast(hardware, 1, basis, listing)
    with DeviceHost(hardware, long_run=True) as host:
        values = Accelerator(hardware, basis, {0: host})(tuples)
    seconds, expected = time.perf_counter() - start, golden.integrals(basis.orbitals, basis.radius, tuples)
    each = host.cycles / len(tuples)
    print(
        f"\n{host.cycles:,} cycles, where plan says {predicted:,}: {each:.2f} an integral, or "
        f"{1e3 * each / hardware.mhz:.1f} ns at an assumed {hardware.mhz:g} MHz. Errors: median relative "
        f"{np.median(np.abs(values / expected - 1)):.1e}, largest {np.abs(values - expected).max():.1e}. "
        f"Simulated in {seconds:.0f} s."
    )


def lists() -> None:
    """`vu9p` on lists that share more or less, as `plan` predicts it."""
    hardware, rng = build("vu9p"), np.random.default_rng(0)
    basis, cases = Problem.built_in(hydrogen.RADIUS).basis, {}
    for symmetry, limit in (0, 200_000), (0, 4 * BATCH), (2, 4 * BATCH):
        with Selection(symmetry=symmetry, limit=limit).open(hardware.machine) as (_, listing):
            *_, cases[f"L = {symmetry}, the last batch of {limit:,}"] = listing.batches()
    cases["random"] = random_tuples(hydrogen.ANGULAR, RANDOM_TUPLES, rng)
    cases["100 Ys"] = unrelated = rng.integers(len(basis.orbitals), size=(100_000, 5))
    unrelated[:, 4], unrelated[:, 1:4:2] = 0, rng.integers(len(basis.orbitals), size=(100, 2)).repeat(1000, 0)
    heading("", ["distinct", "cycles an integral"])
    for name, tuples in cases.items():
        accelerator = Accelerator(hardware, basis, {0: (host := EstimatingHost(hardware, basis))})
        accelerator(tuples)
        pairs = np.sort(tuples[:, :4].reshape(-1, 2, 2), axis=1).reshape(-1, 4)
        distinct = len(np.unique(np.column_stack([pairs, tuples[:, 4]]), axis=0))
        row(name, f"{distinct / len(tuples):.0%}", f"{host.cycles / len(tuples):.2f}")


def resources() -> None:
    """The paper's architectures with one engine, and `vu9p`."""
    designs = {
        f"{architecture}, {format}": build("paper", architecture=architecture, format=format)
        for format in ("e11m31", "binary64")
        for architecture in ("f1", "f2")
    }
    heading("", ["LUTs", "flip-flops", "DSPs", "BRAM18", "URAM", "LUTs by plan"])
    for name, hardware in (
        designs | {"fixed": build("paper", architecture="fixed"), "vu9p": build("vu9p")}
    ).items():
        used, predicted = (
            tr.synthesize(hardware),
            ResourceModel(hardware.machine)(hardware.preset.sizes.engines),
        )
        row(name, used.luts, used.ffs, used.dsps, used.brams, used.urams, predicted.counts()["luts"])


def board() -> None:
    """`board`, placed and routed."""
    route(build("board"))


def main(*parts: str) -> None:
    run_parts(parts, accuracy, production, lists, resources, board)


if __name__ == "__main__":
    main(*sys.argv[1:])
