"""The design `art`: its program, and what the host does before and after."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

import tailrace as tr
from tailrace.designs import Check
from tailrace.designs.art import kernels, rays
from tailrace.designs.art import medium as media
from tailrace.designs.art.argot.flux import check_theta, point_flux
from tailrace.designs.art.field import Field
from tailrace.designs.art.medium import Medium
from tailrace.designs.art.presets import PRESETS, Preset, configure
from tailrace.designs.art.program import diffuse_field
from tailrace.designs.art.rays import Array
from tailrace.designs.art.resolution import nside_for
from tailrace.designs.art.scaling import Scaling
from tailrace.golden.art import mean_intensity
from tailrace.kit.rays import Tiling

__all__ = ["PRESETS", "build", "check", "example"]

_TOTALS_A_LINE = 8


class _Context(NamedTuple):
    medium: Medium
    scaling: Scaling
    tiling: Tiling
    theta: float


def build(preset: str = "small", **options: Any) -> tr.Program:
    """The preset's program, as `configure` changes it."""
    return program_for(configure(preset, **options))


def program_for(preset: Preset, cable: tr.Cable | None = None) -> tr.Program:
    """It computes J in each cell, and is called as `prepare` is. Its forecasts assume that cable."""
    sizes, bits = preset.sizes, kernels.precision(preset.format)
    step = kernels.step(preset.format, preset.part, preset.mhz)
    tracer = tr.rays(step, **vars(sizes))
    cable_cycles = (cable or tr.Cable()).cycles(step.mhz)

    def prepare(
        kappa: ArrayLike | None = None,
        source: ArrayLike | None = None,
        *,
        dx: float = 1.0,
        nside: int | None = None,
        directions: ArrayLike | None = None,
        positions: ArrayLike | None = None,
        luminosities: ArrayLike | None = None,
        theta: float = 0,
        devices: int,
    ) -> tuple[list[tuple[Any, ...]], _Context]:
        """Scales the medium, puts its cells into the lanes' order, and sorts the directions."""
        is_empty = kappa is None and source is None and positions is None
        medium = media.example() if is_empty else Medium.of(kappa, source, dx, positions, luminosities)
        check_theta(theta)
        if directions is None:
            directions = rays.directions(nside_for(medium, nside))
        elif nside is not None:
            raise tr.InputError("nside chooses the directions; give one of them")
        tiling = tracer.tiling(medium.shape[:3], devices)
        schedules, scaling = (
            tiling.schedules(directions, cable_cycles),
            Scaling(medium, np.shape(directions)[0], bits),
        )
        cells = map(np.concatenate, zip(*(tiling.cells(**mesh) for mesh in scaling.meshes), strict=True))
        others = map(scaling.arguments, tiling.is_padding(), schedules)
        shares = [(own, *rest) for own, rest in zip(cells, others, strict=True)]
        return shares, _Context(medium, scaling, tiling, theta)

    # The rest of the program only looks at totals, of which one bank has enough for any tracer.
    lanes = min(max(sizes.lanes * len(sizes.places) // 2, 1), _TOTALS_A_LINE)
    budget = {"luts": step.timing.part.luts, "banks": 1, "lanes": lanes}
    (arguments,), _ = prepare(*np.ones((2, 32, 32, 32)), nside=1, devices=1)
    program = tr.program(diffuse_field(tracer), *arguments, part=preset.part, mhz=preset.mhz, budget=budget)
    return program.with_host(prepare, _finish, devices=tracer.topology)


def _finish(results: list[tuple[Any, Any]], context: _Context) -> Array:
    """Puts the cells back into the mesh's order and units, and adds the point sources."""
    medium, scaling, tiling, theta = context
    totals, is_swept = zip(*results, strict=True)
    sweeps = zip(*(own.reshape(is_swept[0].sum(), -1) for own in totals), strict=True)
    diffuse = scaling.intensity(map(tiling.mesh, sweeps), is_swept[0])
    flux = (
        point_flux(medium.kappa, medium.dx, medium.points, theta=theta) if medium.points else 0 * medium.kappa
    )
    return Field(diffuse, flux).total.reshape(medium.shape)


def example(design: tr.Program) -> dict[str, Any]:
    """A few cells from vacuum to opaque, in a direction along each heading."""
    rng, shape = np.random.default_rng(0), (3, 3, 2)
    kappa = 10 ** rng.uniform(-3, 3, shape) * (rng.random(shape) > 0.2)
    vectors = np.vstack([np.eye(3), -np.eye(3)]) + rng.uniform(-0.45, 0.45, (6, 3))
    return {"kappa": kappa, "source": rng.random(shape), "directions": vectors}


def check(design: tr.Program, result: Array) -> list[Check]:
    """The example's J against binary64."""
    kappa, source, vectors = example(design).values()
    assert design.host
    _, context = design.host.prepare(kappa, source, directions=vectors, devices=1)
    golden = mean_intensity(kappa, source, 1, vectors)
    return [
        Check(
            "mean intensity",
            float(np.abs(result - golden).max() / golden.max()),
            2.0 ** (3 - context.scaling.bits),
        )
    ]
