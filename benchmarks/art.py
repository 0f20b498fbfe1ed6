"""The design art: accuracy and cycles from simulated RTL, and resources from Yosys.

The whole takes about an hour. `python -m benchmarks.art PART ...` runs single parts.
"""

import sys
import time

import numpy as np
from scipy.integrate import quad

import tailrace as tr
from benchmarks.support import heading, route, row, run_parts
from tailrace.designs.art import rays
from tailrace.designs.art.design import Art, build
from tailrace.designs.art.forecast import forecast
from tailrace.designs.art.rays import Array
from tailrace.designs.art.resources import ResourceModel
from tailrace.golden.art import mean_intensity
from tailrace.sim.cable import Cable
from tailrace.sim.cluster import Cluster

COLUMNS = ["cycles", "by plan", "steps a cycle", "error", "seconds"]


def random_medium(shape: tuple[int, ...]) -> tuple[Array, Array]:
    """A tenth of it is vacuum, and the rest has optical depths from 1e-6 to 1e3 a cell."""
    rng = np.random.default_rng(0)
    return 10 ** rng.uniform(-6, 3, shape) * (rng.random(shape) > 0.1), rng.random(shape)


def measure(name: str, hardware: Art, shape: tuple[int, ...], nside: int) -> tuple[Array, float]:
    """A row of `COLUMNS` for a random medium. It gives J, and the steps a cycle."""
    start, (kappa, source), vectors = time.perf_counter(), random_medium(shape), rays.directions(nside)
    with Cluster(hardware, long_run=True) as cluster:
        intensity = hardware.compute(cluster, kappa, source, nside=nside)
    seconds, expected = time.perf_counter() - start, mean_intensity(kappa, source, 1, vectors)
    rate, error = (
        rays.count_steps(vectors, shape) / cluster.cycles,
        np.abs(intensity - expected).max() / expected.max(),
    )
    row(
        name,
        cluster.cycles,
        forecast(hardware, shape, vectors, Cable()),
        f"{rate:.2f}",
        f"{error:.1e}",
        round(seconds),
    )
    return intensity, rate


def speed() -> None:
    """The paper's case, loading included."""
    heading("32³, 768 directions", COLUMNS)
    for preset in "vu9p", "paper":
        measure(preset, build(preset), (32, 32, 32), 8)


def scaling() -> None:
    """32³ cells a device."""
    heading("paper, 192 directions", COLUMNS)
    alone, together = (
        measure(f"{n**3} devices", build("paper", devices=(n, n, n)), (32 * n,) * 3, 4)[1] for n in (1, 2)
    )
    print(f"\nThe efficiency is {together / alone / 8:.1%}.")


def identity() -> None:
    """The same bits on any devices. Over 32 cells a device along an axis, a mesh takes tiles."""
    heading("small, 48 directions", COLUMNS)
    for shape in (50, 37, 41), (64, 64, 64):
        name = "×".join(map(str, shape))
        first, *others = (measure(f"{name} on {n}", build(devices=n), shape, 2)[0] for n in (1, 2, 4, 8))
        row(f"{name}: {'identical' if all(np.array_equal(first, x) for x in others) else 'DIFFERENT'}")


def sphere() -> None:
    """A uniform sphere of 12 cells' radius, in RTL, against its exact J. Its surface is a staircase."""
    radius, r = 12, np.linalg.norm(np.indices((32, 32, 32)) - 15.5, axis=0)

    def exact(r: float, kappa: float) -> float:
        def gained(mu: float) -> float:
            half_chord = np.sqrt(max(radius**2 - r**2 * (1 - mu**2), 0))
            return -np.expm1(-kappa * (r * mu + half_chord if r < radius else 2 * half_chord))

        return quad(gained, -1 if r < radius else np.sqrt(1 - radius**2 / r**2), 1)[0] / 2

    heading(
        "kappa", ["central J", "exact", "error at r < 10: median", "largest", "at r > 14: median", "largest"]
    )
    hardware, (distances, which) = build("vu9p"), np.unique(r, return_inverse=True)
    with Cluster(hardware, long_run=True) as cluster:
        for kappa in 0.01, 0.1, 1:
            intensity = hardware.compute(cluster, kappa * (r < radius), np.ones(r.shape), nside=8)
            expected = np.array([exact(distance, kappa) for distance in distances])[which]
            errors = [np.abs(intensity / expected - 1)[zone] for zone in (r < 10, r > 14)]
            figures = (f"{measure(each):.2%}" for each in errors for measure in (np.median, np.max))
            row(f"{kappa:g}", f"{intensity[16, 16, 16]:.6f}", f"{expected[16, 16, 16]:.6f}", *figures)


def resources() -> None:
    """Each preset on one device, and one of its lanes."""
    heading("", ["LUTs", "flip-flops", "DSPs", "BRAM18", "URAM", "LUTs by plan"])
    for preset in "paper", "vu9p":
        used = tr.synthesize(hardware := build(preset))
        predicted = ResourceModel(hardware.kernels, hardware.timing.family, (1, 1, 1))(hardware.sizes)
        row(preset, used.luts, used.ffs, used.dsps, used.brams, used.urams, predicted.counts()["luts"])
        for lane in used.shared:
            row(f"each of {lane.instances} lanes", lane.luts, lane.ffs, lane.dsps, lane.brams, lane.urams, "")


def board() -> None:
    """`board`, placed and routed."""
    route(build("board"))


def main(*parts: str) -> None:
    run_parts(parts, speed, scaling, identity, sphere, resources, board)


if __name__ == "__main__":
    main(*sys.argv[1:])
