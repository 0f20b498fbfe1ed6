"""Point sources: exact answers, the opening angle, speed on a CPU and a GPU, and the Strömgren sphere.

`python -m benchmarks.argot PART ...` runs single parts.
"""

import runpy
import sys
import time
from pathlib import Path

import numpy as np

import tailrace as tr
from benchmarks.plots import FOLDER
from benchmarks.support import heading, row, run_parts
from tailrace.designs.art.argot import octree
from tailrace.designs.art.argot.flux import Sources, point_flux
from tailrace.designs.art.argot.processors import CPU, find_gpu
from tailrace.designs.art.argot.sources import Reals
from tailrace.golden import argot as golden

SHAPE = (32, 32, 32)
THETA = 0.7  # as in ARGOT


def scene(side: int, count: int, frequencies: int = 1) -> tuple[Reals, Sources]:
    """Random gas, of a mean optical depth of 2 from side to side, with random sources in it."""
    random = np.random.default_rng(0)
    sources = Sources(random.uniform(0, side, (count, 3)), random.random((count, frequencies)))
    return random.uniform(0, 4 / side, (side, side, side, frequencies)), sources


def count_rays(kappa: Reals, sources: Sources, theta: float = THETA) -> int:
    shape = kappa.shape[:3]
    tree = octree.build(sources.positions, sources.luminosities, shape)
    return sum(len(rays.cells) for rays in octree.walk(tree, shape, theta, CPU.batch))


def timed(kappa: Reals, sources: Sources, gpu: bool = False) -> tuple[Reals, float]:
    start = time.perf_counter()
    return point_flux(kappa, 1.0, sources, theta=THETA, gpu=gpu), time.perf_counter() - start


def exact() -> None:
    """It stops the benchmark if a cell is wrong."""
    heading("32³", ["largest relative error"])

    def compare(name: str, kappa: Reals, sources: Sources, expected: Reals) -> None:
        error = np.abs(point_flux(kappa, 1.0, sources, theta=0).reshape(SHAPE) / expected - 1).max()
        row(name, f"{error:.1e}")
        if not error < 1e-11:
            raise SystemExit(f"{name}: the flux is not the exact one")

    for place, position in (
        ("at a corner", (8, 16, 16)),
        ("at a centre", (8.5, 16.5, 16.5)),
        ("off the grid", (7.3, 14.9, 17.2)),
    ):
        kappa, source = np.full((*SHAPE, 1), 0.1), Sources.of(position, 1, 1, place)
        lit = golden.uniform(SHAPE, 0.1, position)
        compare(f"uniform gas, source {place}", kappa, source, lit)
        kappa[14:20, 12:20, 13:18] = 2
        chords = golden.chords(SHAPE, position, (14, 12, 13), (20, 20, 18))
        compare(f"shadow of a box, source {place}", kappa, source, lit * np.exp(-1.9 * chords))
    kappa, sources = scene(32, 4)
    direct = golden.point_flux(kappa, 1.0, sources.positions, sources.luminosities)
    compare("random gas, 4 sources, against the direct sum", kappa, sources, direct[..., 0])


def angle() -> None:
    """Against theta = 0."""
    kappa, sources = scene(24, 1000)
    direct = point_flux(kappa, 1.0, sources, theta=0)
    heading("24³, 1,000 sources, theta", ["rays a cell", "median error", "largest error"])
    for theta in 0.3, 0.5, THETA, 1.0:
        errors = np.abs(point_flux(kappa, 1.0, sources, theta=theta) / direct - 1)
        rays = round(count_rays(kappa, sources, theta) / kappa.size)
        row(theta, rays, f"{np.median(errors):.2%}", f"{errors.max():.1%}")


def speed() -> None:
    """On one core, and on a GPU if there is one, after a first call has compiled its kernels."""
    try:
        find_gpu()
    except tr.TailraceError as error:
        print(f"\nThe GPU is skipped: {error}.")
        gpu = False
    else:
        gpu = True
    more = ["GPU, seconds", "largest relative difference"] if gpu else []
    heading("mesh", ["sources", "frequencies", "rays", "CPU, seconds", *more])
    for side, count, frequencies in (32, 1, 1), (128, 1, 1), (32, 1000, 1), (32, 1000, 6), (64, 1000, 1):
        kappa, sources = scene(side, count, frequencies)
        flux, seconds = timed(kappa, sources)
        cells = [f"{side}³", count, frequencies, count_rays(kappa, sources), f"{seconds:.2f}"]
        if gpu:
            timed(kappa, sources, gpu=True)
            other, seconds = timed(kappa, sources, gpu=True)
            cells += [f"{seconds:.2f}", f"{np.abs(other / flux - 1).max():.1e}"]
        row(*cells)


def stromgren() -> None:
    """The example, through the bit-exact model. It stops the benchmark if the front is 5 % off."""
    example = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "stromgren.py"))
    kpc, myr, box = example["KPC"], example["MYR"], example["BOX"]
    history = list(example["grow"](tr.design("art").model))
    heading("Myr", ["formula, kpc", "front by ionised volume", "front by cells over half ionised"])
    worst = 0.0
    for age, x in zip(example["AGES"], history, strict=True):
        if round(age / myr) >= 10:
            expected = golden.stromgren_front(age, 5e48, 1e-3, 2.59e-13)
            errors = box * np.cbrt(3 * np.array([x.mean(), (x > 0.5).mean()]) / (4 * np.pi)) / expected - 1
            row(round(age / myr), f"{expected / kpc:.3f}", *(f"{error:+.1%}" for error in errors))
            worst = np.maximum(worst, np.abs(errors).max())
    example["draw"](history, FOLDER / "stromgren.png")
    print("\nDrawn in docs/plots/stromgren.png.")
    if not worst <= 0.05:
        raise SystemExit(f"the front is {worst:.1%} from the formula")


def main(*parts: str) -> None:
    run_parts(parts, exact, angle, speed, stromgren)


if __name__ == "__main__":
    main(*sys.argv[1:])
