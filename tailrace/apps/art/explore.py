"""`tailrace explore art`: each format's error against binary64, and the design's area."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tailrace.apps.art import rays
from tailrace.apps.art.app import build
from tailrace.apps.art.field import radiation
from tailrace.apps.art.medium import read_medium
from tailrace.cores.errors import TailraceError
from tailrace.cores.formats import parse_format
from tailrace.explore.study import Advance, Cost, Failure, Study, Trial
from tailrace.hw.designs.art.resources import ResourceModel
from tailrace.hw.hardware import ModelHost

FORMATS = ("e8m7", "e8m11", "e8m15", "e8m19", "e8m23", "binary32", "e8m31")
NSIDE = 2


def study(
    path: Path | None, formats: Sequence[str], options: Mapping[str, Any], *, relative: bool, advance: Advance
) -> Study:
    """The diffuse field by the model in each format. `nside` may be among the options."""
    settings = dict(options)
    medium, vectors = read_medium(path), rays.directions(settings.pop("nside", NSIDE))
    chosen, timing = list(map(parse_format, formats or FORMATS)), build(**settings).timing
    golden = radiation(None, medium, vectors).diffuse
    scale = (golden.max() or 1) if relative else 1

    def row(number: int) -> Trial | Failure:
        format = chosen[number]
        advance(number / len(chosen), str(format))
        try:
            hardware = build(format=format, **settings)
            error = float(
                np.abs(radiation(ModelHost(hardware), medium, vectors).diffuse - golden).max() / scale
            )
        except TailraceError as failure:
            return Failure(format=str(format), bits=format.width, reason=str(failure))
        area = ResourceModel(hardware.kernels, timing.family, hardware.preset.devices)(hardware.sizes)
        return Trial(
            format=str(format),
            bits=format.width,
            error=error,
            hardware=hardware,
            cost=Cost.of(area, timing.part),
        )

    measure = "worst error of J, relative to the largest J" if relative else "worst error of J"
    return Study(
        name="art",
        part=timing.part,
        mhz=timing.mhz,
        rows=list(map(row, range(len(chosen)))),
        measure=measure,
        headings={},
        subject=f"{path.name if path else 'the built-in example'}, {len(vectors):,} directions",
        notes=[f"Shown is the {measure}, for the diffuse field against the same rays in binary64."],
        facts={"shape": medium.shape, "directions": len(vectors)},
    )
