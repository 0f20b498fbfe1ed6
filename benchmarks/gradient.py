"""The design gradient: accuracy and cycles from simulated RTL, and resources from Yosys.

The whole takes about half an hour. `python -m benchmarks.gradient PART ...` runs single parts.
"""

import functools
import sys
from typing import Any

import numpy as np

import tailrace as tr
from benchmarks.support import find_data, heading, route, row, run_parts
from tailrace.apps.gradient.files import read_mesh
from tailrace.designs.gradient.design import build, device_program
from tailrace.designs.gradient.host import prepare
from tailrace.designs.gradient.mesh import example
from tailrace.designs.gradient.ordering import Order
from tailrace.designs.gradient.presets import PRESETS
from tailrace.golden.gradient import gradient
from tailrace.hw.programs.loops.gathers import miss_rate

LARGE = 1_000_000  # random nodes, which make twice as many triangles
IS_SPHERICAL = {
    "bahamas": False,
    "fesom_pi": True,
    "thetis_tohoku/japan_sea.msh": False,
    "tsunawi_okushiri": False,
}


def meshes() -> None:
    """A random field on each: on `vu9p` and `paper`, and on `small` with a remote store and 64 kB."""
    if not (folder := find_data("meshes")):
        return
    heading("", ["triangles", "corners missed", "`vu9p`", "`paper`", "error", "`small`, remote"])
    best, paper, cramped = build("vu9p"), build("paper"), build(memory="64k")
    for name, spherical in IS_SPHERICAL.items():
        mesh = read_mesh(folder / name)
        inputs = mesh.points, mesh.triangles, np.random.default_rng(0).random(len(mesh.points))
        runs = [tr.profile(design, *inputs, spherical=spherical) for design in (best, paper)]
        expected, result = gradient(*inputs, spherical=spherical), runs[0].result
        far = tr.simulate(cramped, *inputs, spherical=spherical, latency="remote")
        row(
            name,
            len(expected),
            f"{miss_rate(Order.HILBERT.arrange(mesh)[2], 4, best.design.memory):.2%}",
            *(f"{len(expected) / run.cycles:.2f}" for run in runs),
            f"{np.abs(result - expected).max() / np.abs(expected).max():.1e}",
            "equal" if np.array_equal(result, far) else "DIFFERENT",
        )


@functools.cache
def large() -> tuple[Any, ...]:
    """The device's arguments for the large mesh."""
    (arguments,), _ = prepare(PRESETS["vu9p"].format, example(LARGE))
    return arguments


def latency() -> None:
    """The large mesh with each latency. It stops the benchmark unless every bit is the model's."""
    heading("", ["latency", "cycles", "by plan", "triangles a cycle"])
    for preset in "vu9p", "paper":
        program = device_program(PRESETS[preset])
        for distance in "none", "local", "remote":
            run = tr.profile(program, *large(), latency=distance)
            if not np.array_equal(run.result, program.model(*large())):
                raise SystemExit("the gradient differs from the model's")
            predicted = program.forecast(*large(), latency=distance).cycles
            row(preset, distance, run.cycles, predicted, f"{len(run.result) / run.cycles:.2f}")


def resources() -> None:
    heading("", ["LUTs", "flip-flops", "DSPs", "BRAM18", "URAM", "by plan"])
    for preset in "paper", "vu9p":
        used = tr.synthesize(design := build(preset))
        predicted = " / ".join(f"{count:,}" for count in design.area.counts().values())
        row(preset, used.luts, used.ffs, used.dsps, used.brams, used.urams, predicted)


def board() -> None:
    """`board`, placed and routed."""
    route(build("board"))


def main(*parts: str) -> None:
    run_parts(parts, meshes, latency, resources, board)


if __name__ == "__main__":
    main(*sys.argv[1:])
