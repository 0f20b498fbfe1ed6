"""Replace a study's estimates of area by Yosys's counts, where they matter."""

import math
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from tailrace.explore.study import Advance, Cost, Study, Trial
from tailrace.export import build
from tailrace.export.synthesis import measure
from tailrace.hw.hardware import Hardware
from tailrace.hw.hls.pipeline import Pipeline
from tailrace.hw.programs.program import Program

DOUBT = 1.25
"""A format may still be the cheapest if its estimate is within this factor of the least area."""


def synthesized(study: Study, bound: float | None, advance: Advance) -> Study:
    """Synthesizes each trial that may be the cheapest within the bound; without one, all finite trials."""
    while pending := [trial for trial in _contenders(study, bound) if trial.cost.estimated]:
        counted = _count(pending, study, advance)
        study = replace(study, rows=[counted.get(row.format, row) for row in study.rows])
    return study


def _contenders(study: Study, bound: float | None) -> list[Trial]:
    if bound is None:
        return [trial for trial in study.trials if math.isfinite(trial.error)]
    limit = DOUBT * cheapest.cost.area if (cheapest := study.cheapest(bound)) else 0
    return [trial for trial in study.trials if trial.error <= bound and trial.cost.area <= limit]


def _count(trials: Sequence[Trial], study: Study, advance: Advance) -> dict[str, Trial]:
    designs = [build(trial.hardware, bare=_can_be_bare(trial.hardware)).verilog for trial in trials]
    counted = {}
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for used, trial in zip(
            pool.map(lambda each: measure(each, study.part), designs), trials, strict=True
        ):
            counted[trial.format] = replace(trial, cost=Cost.of(used, study.part))
            advance(len(counted) / len(trials), trial.format)
    return counted


def _can_be_bare(hardware: Hardware | Program) -> bool:
    return isinstance(hardware, Pipeline) and hardware.interval == 1 and not hardware.circuit.loadable_tables
