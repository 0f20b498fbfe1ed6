"""`tailrace explore slater`: each format's error against the same rule in binary64, and an engine's area."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tailrace.apps.slater import inputs
from tailrace.cores.errors import InputError, TailraceError
from tailrace.cores.formats import parse_format
from tailrace.designs.slater import hydrogen
from tailrace.designs.slater.coupling import random_tuples
from tailrace.designs.slater.design import assemble
from tailrace.designs.slater.mesh import Indices
from tailrace.designs.slater.presets import ARCHITECTURES, Preset, configure
from tailrace.designs.slater.problem import Inspector, Problem
from tailrace.explore.study import Advance, Cost, Failure, Study, Trial
from tailrace.golden.slater import integrals
from tailrace.hw.hardware import timing_for

FORMATS = ("binary32", "e8m31", "e11m31", "e10m35", "binary64", "fixed", "factored")
"""An architecture's name stands for that architecture in its own format."""
RANDOM_TUPLES = 500
MOST_TUPLES = 100_000


def study(
    source: Path | None,
    formats: Sequence[str],
    options: Mapping[str, Any],
    *,
    relative: bool,
    advance: Advance,
) -> Study:
    """The model in each format, on the same tuples."""
    presets = dict(_named_preset(format, options) for format in formats or FORMATS)
    problem, tuples = _read(source)
    basis = problem.basis
    golden = integrals(basis.orbitals, basis.radius, tuples)

    def row(number: int, name: str, preset: Preset) -> Trial | Failure:
        advance(number / len(presets), name)
        bits = preset.format.width if preset.format else None
        try:
            hardware = assemble(preset)
            errors = np.abs(hardware.model(tuples, orbitals=basis.orbitals, radius=basis.radius) - golden)
            cost = Cost.of(hardware.area, hardware.timing.part)
        except TailraceError as failure:
            return Failure(format=name, bits=bits, reason=str(failure))
        with np.errstate(divide="ignore", invalid="ignore"):
            median = float(np.median(np.where(errors > 0, errors / np.abs(golden), 0)))
        figures = {"median_relative": median, "largest_absolute": float(errors.max())}
        error = figures["median_relative" if relative else "largest_absolute"]
        return Trial(format=name, bits=bits, error=error, figures=figures, hardware=hardware, cost=cost)

    measure = "median relative error" if relative else "largest absolute error"
    timing = next(timing_for(preset.part, preset.mhz) for preset in presets.values())
    return Study(
        name="slater",
        part=timing.part,
        mhz=timing.mhz,
        rows=[row(number, *named) for number, named in enumerate(presets.items())],
        measure=measure,
        headings={"largest_absolute": "largest absolute"}
        if relative
        else {"median_relative": "median relative"},
        subject=f"{source.name if source else 'random allowed tuples'}, {len(tuples):,} integrals",
        notes=[
            f"Shown is the {measure} of the integrals, against the same rule in binary64. "
            "Small integrals cancel, so their largest relative error would say little.",
            "The area is that of the whole design, with its memory system.",
        ],
        facts={"integrals": len(tuples)},
    )


def _named_preset(format: str, options: Mapping[str, Any]) -> tuple[str, Preset]:
    if (name := format.lower()) in ARCHITECTURES:
        return name, configure(**{**options, "architecture": name})
    preset = configure(format=format, **options)
    return str(preset.format), preset


def _read(source: Path | None) -> tuple[Problem, Indices]:
    """A file of tuples is over the built-in basis, unless it is an .npz with its own."""
    if source is None:
        tuples = random_tuples(hydrogen.ANGULAR, RANDOM_TUPLES, np.random.default_rng(0))
        return Problem.built_in(hydrogen.RADIUS), tuples
    if source.suffix.lower() == ".npz":
        problem, pieces = inputs.read_archive(source)
    else:
        problem, pieces = Problem.built_in(hydrogen.RADIUS), inputs.read_tuples(source)
    inspect, checked = Inspector(problem, parse_format("binary64")), []
    for rows, locate in pieces:
        checked.append(inspect(rows, locate))
        if sum(map(len, checked)) > MOST_TUPLES:
            raise InputError(
                f"{source} has more than the limit of {MOST_TUPLES:,} tuples; give a sample of them"
            )
    return problem, np.vstack(checked)
