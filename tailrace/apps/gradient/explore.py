"""`tailrace explore gradient`: each format's error against binary64, and the design's area."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from tailrace.apps.gradient.fields import own_field
from tailrace.apps.gradient.files import read_mesh
from tailrace.designs.gradient.design import build
from tailrace.designs.gradient.geometry import coefficients, seam
from tailrace.explore.designs import try_formats
from tailrace.explore.study import Advance, Study
from tailrace.golden.gradient import gradient
from tailrace.hw.programs.program import Program

FORMATS = ("bfloat16", "binary16", "e8m15", "e8m23", "binary32", "e8m31", "binary64")


def study(
    path: Path | None, formats: Sequence[str], options: Mapping[str, Any], *, relative: bool, advance: Advance
) -> Study:
    """The gradient of the mesh's own field, or else of a random one, by the model in each format."""
    mesh, timing = read_mesh(path), build(**options).timing
    name, field = "a random field", np.random.default_rng(0).random(len(mesh.points))
    if mesh.data or mesh.depth is not None:
        name, field = own_field(mesh, path)
    spherical = seam(mesh) is not None
    coefficients(mesh, spherical=spherical)  # which checks the triangles
    inputs = mesh.points, mesh.triangles, field
    expected = gradient(*inputs, spherical=spherical)
    scale = (np.abs(expected).max() or 1) if relative else 1

    def error(hardware: Program) -> float:
        return float(np.abs(hardware.model(*inputs, spherical=spherical) - expected).max() / scale)

    measure = "worst error of a component" + ", over the largest one" * relative
    return Study(
        name="gradient",
        part=timing.part,
        mhz=timing.mhz,
        rows=try_formats(formats or FORMATS, partial(build, **options), error, lambda x: x.area, advance),
        measure=measure,
        headings={},
        subject=f"{path.name if path else 'the built-in example'}, {len(expected):,} triangles",
        notes=[
            f"Shown is the {measure}, for {name} {'on the sphere' if spherical else 'in the plane'}, "
            "against binary64. The area is the whole design's."
        ],
        facts={"triangles": len(expected)},
    )
