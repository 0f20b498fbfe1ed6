"""The design `jacobi`: its program, and what the host does before and after it."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tailrace import Fixed, Float, InputError, Program, program
from tailrace.designs import Check
from tailrace.designs.jacobi import grids
from tailrace.designs.jacobi.grids import MOST_STEPS, Grid, as_grid
from tailrace.designs.jacobi.kernel import program_for
from tailrace.designs.jacobi.presets import PRESETS, Preset, configure
from tailrace.designs.jacobi.reference import arithmetic, reference
from tailrace.designs.jacobi.scaling import exponent_for, scaled, unscaled
from tailrace.kit import Format, parse_format, pattern_array, whole

__all__ = ["PRESETS", "build", "check", "example"]


def build(preset: str = "small", **options: Any) -> Program:
    """The preset's program, as `configure` changes it."""
    return compiled(configure(preset, **options))


def compiled(preset: Preset) -> Program:
    """It applies `steps=` Jacobi iterations to a grid, whose outer ring stays as it is."""
    format = preset.format
    dtype = np.float32 if format == parse_format("binary32") else np.float64

    def prepare(grid: ArrayLike | None = None, *, steps: int = 1, raw: bool = False) -> tuple[Any, Any]:
        """A copy of the grid that lies in the format's range. With `raw`, the grid holds bit patterns."""
        values = grids.example() if grid is None else as_grid(grid, "the grid")
        if raw and grid is not None:
            values = _decoded(values, format)
        exponent = 0 if raw else exponent_for(values, format, "the grid")
        u = np.array(scaled(values, exponent), dtype, order="C")
        return (u, whole("steps", steps, 0, MOST_STEPS)), (u, exponent, raw)

    def finish(_: None, context: tuple[Grid, int, bool]) -> Grid:
        u, exponent, raw = context
        return format.encode(u) if raw else unscaled(u, exponent)

    return sized(preset, np.zeros((256, 256), dtype), 256).with_host(prepare, finish)


def sized(preset: Preset, grid: Grid, steps: int) -> Program:
    """The program alone, tuned for that call where the preset's budget leaves a choice."""
    return program(
        program_for(preset.format),
        grid,
        steps,
        format=preset.format,
        part=preset.part,
        mhz=preset.mhz,
        budget=preset.budget,
        devices=preset.devices,
    )


def example(design: Program) -> dict[str, Any]:
    """A random grid with a ragged last word, for a pass through memory and one that leaves steps idle."""
    size = design.chain_size
    # Any format holds these values, and none of their means is flushed.
    low, high = (0, 0.4) if isinstance(_format(design), Fixed) else (1, 1.9)
    grid = np.random.default_rng(0).uniform(low, high, (6 * design.devices, 2 * size.lanes + 3))
    return {"grid": grid, "steps": size.chain + 1}


def check(design: Program, result: Grid) -> list[Check]:
    """The example's result against the reference."""
    format, (grid, steps) = _format(design), example(design).values()
    error = np.abs(result - reference(grid, steps, format)).max()
    # Against binary64, a step's roundings add up to less than two last places of 1.
    bound = 0 if arithmetic(format) else (steps + 1) * 2.0 ** (1 - min(format.fraction_bits, 51))
    return [Check(f"{steps} steps", float(error), bound)]


def _format(design: Program) -> Format:
    return parse_format(design.describe()["arguments"][0]["format"])


def _decoded(patterns: Grid, format: Format) -> Grid:
    """A program's arguments are binary64 at most."""
    if (
        (format.exponent_bits > 11 or format.fraction_bits > 52)
        if isinstance(format, Float)
        else format.width > 53
    ):
        raise InputError(
            f"jacobi takes raw=True only in formats that binary64 holds; use tr.stencil for {format}"
        )
    values: Grid = format.decode(pattern_array(patterns, format))
    return values
