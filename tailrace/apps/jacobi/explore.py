"""`tailrace explore jacobi`: what each format costs, and how far it strays from binary64."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tailrace.apps.jacobi.files import read_grid
from tailrace.apps.jacobi.run import STEPS
from tailrace.cli.output import counted
from tailrace.cores.errors import TailraceError
from tailrace.cores.formats import parse_format
from tailrace.designs.jacobi.design import compiled
from tailrace.designs.jacobi.grids import MOST_STEPS
from tailrace.designs.jacobi.presets import Preset, configure
from tailrace.designs.jacobi.scaling import exponent_for, scaled, unscaled
from tailrace.explore.study import Advance, Cost, Failure, Study, Trial
from tailrace.golden import jacobi as golden
from tailrace.hw.hardware import timing_for
from tailrace.hw.hardware.settings import whole

FORMATS = ("bfloat16", "binary16", "e8m23", "binary32", "e8m31", "q2.14", "q2.22", "q2.30")


def study(
    path: Path | None, formats: Sequence[str], options: Mapping[str, Any], *, relative: bool, advance: Advance
) -> Study:
    """A run of the model in each format, for as many steps as the setting `steps` says."""
    settings = dict(options)
    steps = whole("steps", settings.pop("steps", STEPS), 0, MOST_STEPS)
    presets = [configure(format=format, **settings) for format in formats or FORMATS]
    grid = read_grid(path)
    exponent = exponent_for(grid, parse_format("binary64"), str(path))
    expected = unscaled(golden.jacobi(scaled(grid, exponent), steps, golden.Floating()), exponent)
    scale = float(np.abs(expected).max()) if relative and expected.any() else 1

    def row(number: int, preset: Preset) -> Trial | Failure:
        name, bits = str(preset.format), preset.format.width
        advance(number / len(presets), name)
        try:
            hardware = compiled(preset)
            error = float(np.abs(hardware.model(grid, steps=steps) - expected).max()) / scale
        except TailraceError as failure:
            return Failure(format=name, bits=bits, reason=str(failure))
        cost, size = Cost.of(hardware.area, hardware.timing.part), hardware.chain_size
        figures = {"lanes": size.lanes, "chain": size.chain}
        return Trial(format=name, bits=bits, error=error, figures=figures, hardware=hardware, cost=cost)

    measure = "worst error of a cell" + ", over the largest cell" * relative
    timing = timing_for(presets[0].part, presets[0].mhz)
    return Study(
        name="jacobi",
        part=timing.part,
        mhz=timing.mhz,
        rows=[row(*numbered) for numbered in enumerate(presets)],
        measure=measure,
        headings={"lanes": "lanes", "chain": "chain"},
        subject=f"{path.name if path else 'the built-in example'}, {counted(steps, 'step')}",
        notes=[f"Shown is the {measure}, against NumPy in binary64. The area is the whole design's."],
        facts={"shape": grid.shape, "steps": steps},
    )
