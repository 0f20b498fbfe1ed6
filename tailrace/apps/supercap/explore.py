"""`tailrace explore supercap`: the accuracy study of Prouveur, Haefele, Kenter and Voss."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from tailrace.apps.supercap.design import read_or_make
from tailrace.cores.errors import TailraceError
from tailrace.designs.supercap.bitstream import Bitstream
from tailrace.designs.supercap.electrodes import HostSolver
from tailrace.designs.supercap.presets import Preset, configure
from tailrace.designs.supercap.reference import GoldenOperator
from tailrace.designs.supercap.system import Array, System
from tailrace.explore.study import Advance, Cost, Failure, Study, Trial
from tailrace.hw.hardware import timing_for

FIXED = "fixed"
"""Among the formats, this stands for the fixed-point architecture."""
FORMATS = ("binary32", "e8m31", "e11m31", "e10m35", "binary64", FIXED)

_ARCHITECTURES = {
    "published": "A float format has the paper's architecture",
    "tabulated": f"The row {FIXED} is the fixed-point architecture",
}

OTHER_CUTOFFS = 4
_CUTOFF_FACTORS = (0.9, 1.1, 0.8, 1.2, 0.95, 0.85)  # in order of preference


def study(
    folder: Path | None,
    formats: Sequence[str],
    options: Mapping[str, Any],
    *,
    relative: bool,
    advance: Advance,
) -> Study:
    """A whole solve by the model in each format, beside golden solves at other cutoffs."""
    presets = dict(_named_preset(format, options) for format in formats or FORMATS)
    system = read_or_make(folder)
    # As in the paper, the steps are those of plain conjugate gradient.
    golden = HostSolver(system, GoldenOperator(system), preconditioned=False).solve(system)
    scale = float(np.linalg.norm(golden.charges))
    relative = relative and scale > 0

    def error(charges: Array) -> float:
        difference = charges - golden.charges
        return float(np.linalg.norm(difference) / scale if relative else np.abs(difference).max())

    spread = {cutoff: error(charges) for cutoff, charges in itertools.islice(_recut(system), OTHER_CUTOFFS)}
    mean = float(np.mean(list(spread.values()))) if spread else math.nan

    def row(number: int, name: str, preset: Preset) -> Trial | Failure:
        advance(number / len(presets), name)
        bits = None if name == FIXED else preset.format.width
        try:
            hardware = (bitstream := Bitstream(preset)).program
            solution = bitstream.electrodes(system, hardware.model, preconditioned=False).solve(system)
        except TailraceError as failure:
            return Failure(format=name, bits=bits, reason=str(failure))
        own = error(solution.charges)
        figures = {
            "of_spread": own / mean if mean else math.nan,
            "steps": solution.steps,
            "lanes": sum(preset.lanes.values()),
        }
        cost = Cost.of(hardware.area, hardware.timing.part)
        return Trial(format=name, bits=bits, error=own, figures=figures, hardware=hardware, cost=cost)

    measure = "relative L2 error of the charges" if relative else "worst error of a charge, in e"
    lanes = {preset.architecture: sum(preset.lanes.values()) for preset in presets.values()}
    timing = next(timing_for(preset.part, preset.mhz) for preset in presets.values())
    return Study(
        name="supercap",
        part=timing.part,
        mhz=timing.mhz,
        rows=[row(number, *named) for number, named in enumerate(presets.items())],
        measure=measure,
        headings={"of_spread": "/ spread", "steps": "steps"},
        subject=f"{folder.resolve().name if folder else 'the built-in example'}, {system.atoms:,} atoms",
        notes=[
            f"Shown is the {measure}, against the binary64 golden solve of {golden.steps} steps.",
            _spread_note(system, spread, mean),
            *(
                f"{_ARCHITECTURES[name]}, as a whole design of {count} lanes without the solver."
                for name, count in lanes.items()
            ),
        ],
        facts={
            "atoms": system.atoms,
            "golden_steps": golden.steps,
            "cutoff": system.ewald.cutoff,
            "spread": mean,
            "other_cutoffs": [{"cutoff": cutoff, "error": spread[cutoff]} for cutoff in sorted(spread)],
        },
        floor=("binary64 at other cutoffs", list(spread.values())),
    )


def _named_preset(format: str, options: Mapping[str, Any]) -> tuple[str, Preset]:
    if format.lower() == FIXED:
        return FIXED, configure(**options).sharing
    preset = configure(format=format, **options)
    return str(preset.format), preset


def _recut(system: System) -> Iterator[tuple[float, Array]]:
    """Other cutoffs at the same tolerances, each with its golden charges.

    A cutoff is valid if the box allows it, and the Gaussians' own tail there is within the real-space
    tolerance, which α alone does not ensure.
    """
    for factor in _CUTOFF_FACTORS:
        cutoff = factor * system.ewald.cutoff
        if math.erfc(system.widths.min() / math.sqrt(2) * cutoff) / cutoff <= system.ewald.real_tolerance:
            with suppress(TailraceError):
                other = replace(system, ewald=replace(system.ewald, cutoff=cutoff))
                yield cutoff, HostSolver(other, GoldenOperator(other)).solve(other).charges


def _spread_note(system: System, spread: Mapping[float, float], mean: float) -> str:
    if not spread:
        return f"No other cutoff near {system.ewald.cutoff:g} bohr is valid, so there is no spread."
    each = ", ".join(f"{spread[cutoff]:.1e} at {cutoff:.4g}" for cutoff in sorted(spread))
    return (
        f"The spread is {mean:.1e}: the mean error of golden solves with a cutoff other than "
        f"{system.ewald.cutoff:g} bohr ({each})."
    )
