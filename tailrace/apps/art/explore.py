"""`tailrace explore art`: each format's error against binary64, and the design's area."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from tailrace.apps.art.files import read_medium
from tailrace.designs.art import rays
from tailrace.designs.art.design import build
from tailrace.designs.art.presets import configure
from tailrace.explore.designs import try_formats
from tailrace.explore.study import Advance, Study
from tailrace.golden.art import mean_intensity
from tailrace.hw.hardware import timing_for
from tailrace.hw.programs.program import Program

FORMATS = ("e8m7", "e8m11", "e8m15", "e8m19", "e8m23", "binary32", "e8m31")
NSIDE = 2


def study(
    path: Path | None, formats: Sequence[str], options: Mapping[str, Any], *, relative: bool, advance: Advance
) -> Study:
    """The diffuse field by the model in each format. `nside` may be among the options."""
    settings = dict(options)
    medium, vectors = read_medium(path), rays.directions(settings.pop("nside", NSIDE))
    preset = configure(**settings)
    timing, golden = (
        timing_for(preset.part, preset.mhz),
        mean_intensity(medium.kappa, medium.source, medium.dx, vectors),
    )
    scale = (golden.max() or 1) if relative else 1

    def error(design: Program) -> float:
        intensity = design.model(medium.kappa, medium.source, dx=medium.dx, directions=vectors)
        return float(np.abs(intensity - golden).max() / scale)

    measure = "worst error of J, relative to the largest J" if relative else "worst error of J"
    return Study(
        name="art",
        part=timing.part,
        mhz=timing.mhz,
        rows=try_formats(
            formats or FORMATS, partial(build, **settings), error, lambda design: design.area, advance
        ),
        measure=measure,
        headings={},
        subject=f"{path.name if path else 'the built-in example'}, {len(vectors):,} directions",
        notes=[f"Shown is the {measure}, for the diffuse field against the same rays in binary64."],
        facts={"shape": medium.shape, "directions": len(vectors)},
    )
