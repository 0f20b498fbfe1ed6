"""The report as HTML. Every value passes through Jinja's escaping, so a user's text stays text."""

import math
from collections.abc import Mapping, Sequence
from importlib import metadata
from typing import Any

import jinja2

from tailrace.export.synthesis import Resources
from tailrace.hw.hardware import Hardware
from tailrace.hw.programs.lines import LineCost
from tailrace.hw.programs.program import Program
from tailrace.report.datapaths import drawings
from tailrace.report.roofline import roofline
from tailrace.sim.accuracy import WorstError
from tailrace.sim.memory_mapped import Outcome

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__, ""),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters["count"] = lambda number: f"{round(number):,}"
_LEAST_ULPS, _MOST_ULPS = 2.0**-6, 2.0**64  # that a plot tells apart


def render(
    hardware: Hardware,
    *,
    resources: Resources,
    headings: Mapping[str, str],
    errors: Sequence[WorstError],
    deviations: Mapping[str, float],
    saturated: Sequence[str],
) -> str:
    """`headings` name the resources that are shown."""
    return _TEMPLATES.get_template("page.html.jinja").render(
        _common(hardware, resources, headings),
        drawings=drawings(hardware),
        errors=errors,
        plot=_plot(errors) if errors else None,
        deviations=deviations,
        saturated=saturated,
    )


def render_program(
    program: Program,
    *,
    resources: Resources,
    headings: Mapping[str, str],
    outcome: Outcome,
    lines: Sequence[LineCost],
    errors: Mapping[str, float],
) -> str:
    """The page of a program, with one run of it."""
    template = _TEMPLATES.get_template("program.html.jinja")
    return template.render(
        _common(program, resources, headings),
        outcome=outcome,
        lines=lines,
        errors=errors,
        roofline=roofline(program, lines),
    )


def _common(
    hardware: Hardware | Program, resources: Resources, headings: Mapping[str, str]
) -> dict[str, Any]:
    return {
        "hardware": hardware,
        "version": metadata.version("tailrace"),
        "resources": resources,
        "headings": {key: name for key, name in headings.items() if getattr(hardware.timing.part, key)},
    }


def _plot(errors: Sequence[WorstError]) -> dict[str, Any]:
    """Each batch's errors in ascending order, on a logarithmic axis. Coordinates are from 0 to 1."""
    largest = max((ulps for error in errors for ulps in error.each if ulps < math.inf), default=0)
    low, high = math.log2(_LEAST_ULPS), math.ceil(math.log2(min(max(largest, 2), _MOST_ULPS)))

    def height(ulps: float) -> float:
        return min((math.log2(max(ulps, _LEAST_ULPS)) - low) / (high - low), 1)

    step = math.ceil((high - low) / 8)
    return {
        "ticks": {
            f"{2.0**k:.3g}": height(2.0**k) for k in range(step * math.ceil(low / step), high + 1, step)
        },
        "curves": [
            [((k + 0.5) / len(error.each), height(ulps)) for k, ulps in enumerate(sorted(error.each))]
            for error in errors
        ],
    }
