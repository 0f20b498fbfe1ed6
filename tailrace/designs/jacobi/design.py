"""The design `jacobi`: its hardware with its host program."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tailrace.cores.formats import Fixed
from tailrace.designs import Check
from tailrace.designs.jacobi.grids import Grid, as_grid, example
from tailrace.designs.jacobi.kernel import update
from tailrace.designs.jacobi.presets import PRESETS, Preset, configure
from tailrace.designs.jacobi.reference import arithmetic, reference
from tailrace.designs.jacobi.scaling import exponent_for, scaled
from tailrace.hw.hardware import Host, timing_for
from tailrace.hw.patterns.stencil.pattern import Stencil

__all__ = ["PRESETS", "Jacobi", "build", "check"]


class Jacobi(Stencil):
    """Applies `steps=` Jacobi iterations to a grid. Its outer ring stays as it is."""

    def __init__(self, preset: Preset) -> None:
        self.preset, self.format = preset, preset.format
        timing = timing_for(preset.part, preset.mhz)
        super().__init__(update(preset.format), timing, preset.sizes, devices=preset.devices)

    def compute(  # type: ignore[override]
        self, host: Host, /, grid: ArrayLike | None = None, *, steps: int = 1, raw: bool = False
    ) -> Grid:
        step = partial(super().compute, host, steps=steps, raw=raw)
        if raw:
            patterns: Grid = step(self.format.encode(example()) if grid is None else grid)
            return patterns
        values = example() if grid is None else as_grid(grid, "the grid")
        return scaled(step, values, exponent_for(values, self.format, "the grid"))


def build(preset: str = "small", **options: Any) -> Jacobi:
    """The preset's hardware, as `configure` changes it."""
    return Jacobi(configure(preset, **options))


def check(host: Host) -> list[Check]:
    """A random grid with a ragged last word, for a pass through memory and one that leaves stages idle."""
    hardware = host.hardware
    assert isinstance(hardware, Jacobi)
    format, steps, (down, across) = hardware.format, hardware.chain + 1, hardware.devices
    # Any format holds these values, and none of their means is flushed.
    low, high = (0, 0.4) if isinstance(format, Fixed) else (1, 1.9)
    grid = np.random.default_rng(0).uniform(low, high, (6 * down, 2 * hardware.lanes * across + 3))
    error = np.abs(hardware.compute(host, grid, steps=steps) - reference(grid, steps, format)).max()
    # Against binary64, a step's roundings add up to less than two last places of 1.
    bound = 0 if arithmetic(format) else (steps + 1) * 2.0 ** (1 - min(format.fraction_bits, 51))
    return [Check(f"{steps} steps", float(error), bound)]
