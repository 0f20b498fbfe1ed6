"""`tailrace explore art`: each format's error against binary64, and the design's area."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from tailrace.apps.art.files import read_medium
from tailrace.cores.graph.storage import Area
from tailrace.designs.art import rays
from tailrace.designs.art.design import Art, build
from tailrace.designs.art.field import radiation
from tailrace.designs.art.resources import ResourceModel
from tailrace.explore.designs import try_formats
from tailrace.explore.study import Advance, Study
from tailrace.hw.hardware import ModelHost

FORMATS = ("e8m7", "e8m11", "e8m15", "e8m19", "e8m23", "binary32", "e8m31")
NSIDE = 2


def study(
    path: Path | None, formats: Sequence[str], options: Mapping[str, Any], *, relative: bool, advance: Advance
) -> Study:
    """The diffuse field by the model in each format. `nside` may be among the options."""
    settings = dict(options)
    medium, vectors = read_medium(path), rays.directions(settings.pop("nside", NSIDE))
    timing = build(**settings).timing
    golden = radiation(None, medium, vectors).diffuse
    scale = (golden.max() or 1) if relative else 1

    def error(hardware: Art) -> float:
        return float(np.abs(radiation(ModelHost(hardware), medium, vectors).diffuse - golden).max() / scale)

    def area(hardware: Art) -> Area:
        return ResourceModel(hardware.kernels, timing.family, hardware.preset.devices)(hardware.sizes)

    measure = "worst error of J, relative to the largest J" if relative else "worst error of J"
    return Study(
        name="art",
        part=timing.part,
        mhz=timing.mhz,
        rows=try_formats(formats or FORMATS, partial(build, **settings), error, area, advance),
        measure=measure,
        headings={},
        subject=f"{path.name if path else 'the built-in example'}, {len(vectors):,} directions",
        notes=[f"Shown is the {measure}, for the diffuse field against the same rays in binary64."],
        facts={"shape": medium.shape, "directions": len(vectors)},
    )
