"""`tailrace explore spgemm`: each format's error against binary64, and the design's area."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from tailrace.apps.spgemm.files import read_factors
from tailrace.designs.spgemm.design import build
from tailrace.designs.spgemm.host import reference
from tailrace.explore.designs import try_formats
from tailrace.explore.study import Advance, Study
from tailrace.golden import spgemm as golden
from tailrace.hw.programs.program import Program

FORMATS = ("bfloat16", "binary16", "e8m15", "e8m23", "binary32", "e8m31", "binary64")


def study(
    path: Path | None, formats: Sequence[str], options: Mapping[str, Any], *, relative: bool, advance: Advance
) -> Study:
    """The matrix times itself, or its transpose, by the model in each format."""
    factors, timing = read_factors(path, None), build(**options).timing
    a, b = factors.a, factors.b
    reference(factors)  # what binary64 refuses, no format can be judged on

    def error(design: Program) -> float:
        c = design.model(a, b)
        return golden.error(c, a, b) if relative else float(np.abs((c - a @ b).data).max(initial=0))

    measure = "worst error of an entry" + ", over the sum of its products' sizes" * relative
    return Study(
        name="spgemm",
        part=timing.part,
        mhz=timing.mhz,
        rows=try_formats(
            formats or FORMATS, partial(build, **options), error, lambda design: design.area, advance
        ),
        measure=measure,
        headings={},
        subject=f"{path.name if path else 'the built-in example'}, {a.nnz:,} stored entries",
        notes=[f"Shown is the {measure}, against SciPy in binary64. The area is the whole design's."],
        facts={"shape": factors.shape},
    )
