"""The design art and the ray tracer: accuracy and cycles from simulated RTL, and resources from Yosys.

The whole takes about an hour. `python -m benchmarks.art PART ...` runs single parts.
"""

import runpy
import sys
from pathlib import Path

import numpy as np
from scipy.integrate import quad

import tailrace as tr
from benchmarks.support import heading, route, row, run_parts
from tailrace.designs.art import rays
from tailrace.designs.art.design import build
from tailrace.designs.art.rays import Array
from tailrace.golden.art import mean_intensity
from tailrace.kit.rays import count_steps
from tailrace.running.designs import execute, predict

COLUMNS = ["cycles", "of them copying", "by plan", "steps a cycle", "error", "the host's seconds"]


def random_medium(shape: tuple[int, ...]) -> tuple[Array, Array]:
    """A tenth of it is vacuum, and the rest has optical depths from 1e-6 to 1e3 a cell."""
    rng = np.random.default_rng(0)
    return 10 ** rng.uniform(-6, 3, shape) * (rng.random(shape) > 0.1), rng.random(shape)


def measure(name: str, design: tr.Program, shape: tuple[int, ...], nside: int) -> tuple[Array, float]:
    """A row of `COLUMNS` for a random medium. It gives J, and the steps a cycle."""
    (kappa, source), vectors = random_medium(shape), rays.directions(nside)
    intensity, cost = execute(design, (kappa, source), {"nside": nside, "long_run": True})
    assert cost.cycles
    expected, rate = mean_intensity(kappa, source, 1, vectors), count_steps(vectors, shape) / cost.cycles
    planned = predict(design, (kappa, 0 * source), {"nside": nside}).cycles
    error, seconds = (
        np.abs(intensity - expected).max() / expected.max(),
        cost.prepare_seconds + cost.finish_seconds,
    )
    row(name, cost.cycles, cost.copy_cycles, planned, f"{rate:.2f}", f"{error:.1e}", f"{seconds:.3f}")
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
    """A uniform sphere of 12 cells' radius, in the model, against its exact J. Its surface is a staircase."""
    radius, r = 12, np.linalg.norm(np.indices((32, 32, 32)) - 15.5, axis=0)

    def exact(r: float, kappa: float) -> float:
        def gained(mu: float) -> float:
            half_chord = np.sqrt(max(radius**2 - r**2 * (1 - mu**2), 0))
            return -np.expm1(-kappa * (r * mu + half_chord if r < radius else 2 * half_chord))

        return quad(gained, -1 if r < radius else np.sqrt(1 - radius**2 / r**2), 1)[0] / 2

    heading(
        "kappa", ["central J", "exact", "error at r < 10: median", "largest", "at r > 14: median", "largest"]
    )
    design, (distances, which) = build("vu9p"), np.unique(r, return_inverse=True)
    for kappa in 0.01, 0.1, 1:
        intensity = design.model(kappa * (r < radius), np.ones(r.shape), nside=8)
        expected = np.array([exact(distance, kappa) for distance in distances])[which]
        errors = [np.abs(intensity / expected - 1)[zone] for zone in (r < 10, r > 14)]
        figures = (f"{measure(each):.2%}" for each in errors for measure in (np.median, np.max))
        row(f"{kappa:g}", f"{intensity[16, 16, 16]:.6f}", f"{expected[16, 16, 16]:.6f}", *figures)


def resources() -> None:
    """`vu9p` on one device, and its modules."""
    heading("", ["LUTs", "flip-flops", "DSPs", "BRAM18", "URAM", "LUTs by plan"])
    used = tr.synthesize(design := build("vu9p"))
    row("vu9p", used.luts, used.ffs, used.dsps, used.brams, used.urams, design.area.counts()["luts"])
    for x in used.shared:
        row(f"each of {x.instances} {x.name}", x.luts, x.ffs, x.dsps, x.brams, x.urams, "")


def dose() -> None:
    """examples/dose.py: its kernel from Yosys, and 64 beams through 16³ cells."""
    example = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "dose.py"))
    heading("the kernel", ["LUTs", "DSPs"])
    for fuse in False, True:
        used = tr.synthesize(example["kernel"](fuse), bare=True)
        row(f"fuse={fuse}", used.luts, used.dsps)
    heading("4 lanes", ["cycles", "steps a cycle"])
    mu, beams = example["phantom"](16), example["turn"](64)
    for copies in 1, 3:
        cycles = execute(example["build"](lanes=4, copies=copies), (mu, beams), {})[1].cycles
        assert cycles
        row(f"copies={copies}", cycles, f"{count_steps(beams, mu.shape) / cycles:.2f}")


def board() -> None:
    """`board`, placed and routed."""
    route(build("board"))


def main(*parts: str) -> None:
    run_parts(parts, speed, scaling, identity, sphere, resources, dose, board)


if __name__ == "__main__":
    main(*sys.argv[1:])
