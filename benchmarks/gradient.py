"""The design gradient: accuracy and cycles from simulated RTL, and resources from Yosys.

The whole takes about half an hour. `python -m benchmarks.gradient PART ...` runs single parts.
"""

import sys
from functools import partial

import numpy as np

from benchmarks import irregular
from benchmarks.irregular import footprint, simulate
from benchmarks.support import find_data, heading, route, row, run_parts
from tailrace.apps.gradient.files import read_mesh
from tailrace.designs.gradient.accelerator import Traversal
from tailrace.designs.gradient.design import build
from tailrace.designs.gradient.mesh import example
from tailrace.designs.gradient.ordering import Order
from tailrace.designs.gradient.resources import area
from tailrace.golden.gradient import gradient
from tailrace.sim.server import Latency
from tailrace.sim.store_forecast import predict

LARGE = 1_000_000  # random nodes, which make twice as many triangles
IS_SPHERICAL = {
    "bahamas": False,
    "fesom_pi": True,
    "thetis_tohoku/japan_sea.msh": False,
    "tsunawi_okushiri": False,
}


def meshes() -> None:
    """A random field on each: on `vu9p`, and on `small` with a remote store and a tenth of the memory."""
    if not (folder := find_data("meshes")):
        return
    heading("vu9p", ["triangles", "missed", "cycles", "triangles a cycle", "error", "small, remote"])
    hardware = build("vu9p")
    for name, spherical in IS_SPHERICAL.items():
        mesh = read_mesh(folder / name)
        inputs = mesh.points, mesh.triangles, np.random.default_rng(0).random(len(mesh.points))
        run, expected = (
            simulate(hardware, *inputs, spherical=spherical),
            gradient(*inputs, spherical=spherical),
        )
        cramped = simulate(build(memory=footprint(run)), *inputs, spherical=spherical, latency=Latency.REMOTE)
        missed = Traversal(hardware, mesh, Order.HILBERT.nodes(mesh)).missed_references
        row(
            name,
            len(expected),
            f"{missed / mesh.triangles.size:.2%}",
            run.cycles,
            f"{len(expected) / run.cycles:.2f}",
            f"{np.abs(run.result - expected).max() / np.abs(expected).max():.1e}",
            "equal" if np.array_equal(run.result, cramped.result) else "DIFFERENT",
        )


def latency() -> None:
    """`vu9p` on a large mesh. It stops the benchmark unless every bit is the model's."""
    mesh, hardware = example(LARGE), build("vu9p")
    inputs, traversal = (
        (mesh.points, mesh.triangles, mesh.depth),
        Traversal(hardware, mesh, Order.HILBERT.nodes(mesh)),
    )
    print(
        f"\n{len(mesh.triangles):,} triangles; "
        f"{traversal.missed_references / mesh.triangles.size:.2%} of corners miss."
    )
    runs = irregular.latencies(
        hardware, inputs, len(mesh.triangles), partial(predict, hardware, traversal.load())
    )
    expected = hardware.model(*inputs)
    if not all(np.array_equal(run.result, expected) for run in runs):
        raise SystemExit("the gradient differs from the model's")


def elements() -> None:
    """On the same mesh, with each latency, through device memory as in the paper."""
    mesh = example(LARGE)
    cases = {
        each.value: (len(mesh.triangles), (mesh.points, mesh.triangles, mesh.depth), each) for each in Latency
    }
    designs = {n: build("vu9p", elements=n, in_place=False, chunk=16, window=1024) for n in (1, 2, 4, 8, 16)}
    irregular.sweep("gradient", "triangles", designs, cases)


def resources() -> None:
    irregular.resources({preset: build(preset) for preset in ("paper", "vu9p")}, area)


def board() -> None:
    """`board`, placed and routed."""
    route(build("board"))


def main(*parts: str) -> None:
    run_parts(parts, meshes, latency, elements, resources, board)


if __name__ == "__main__":
    main(*sys.argv[1:])
