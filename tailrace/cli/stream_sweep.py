"""A stream in many formats, through the bit-exact model; and a stream or a kernel at many intervals."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from tailrace.cli.streams import Generator
from tailrace.cores.budget import Budget
from tailrace.cores.errors import InputError, TailraceError
from tailrace.cores.formats import Format
from tailrace.cores.graph.timing import Timing
from tailrace.explore.inputs import read_samples
from tailrace.explore.ladder import STANDARD, ladder, refinements
from tailrace.explore.study import Advance, Cost, Failure, Pace, Study, Trial
from tailrace.explore.variables import Extent, Formats, observe, search
from tailrace.files.calls import errors
from tailrace.hw.hls.pipeline import Pipeline, scheduled
from tailrace.hw.streams.stream import Behaviour, Stream
from tailrace.sim import streams

SEED = 0
DOUBLINGS = 6
"""Of the least interval, that are tried unless the user names others."""


def sweep_stream(
    generator: Generator,
    path: Path | None,
    parameters: Callable[[Behaviour], Mapping[str, Any]],
    pinned: Mapping[str, str],
    formats: Sequence[Format],
    *,
    timing: Timing,
    budget: Budget,
    bound: float | None,
    relative: bool,
    advance: Advance,
) -> Study:
    """Those formats or else the ladder and, given a bound, a format for each variable."""
    widest = generator.behaviour("binary64", pinned)
    held = streams.settings(widest, parameters(widest))
    inputs = read_samples(path, widest, held) if path else streams.made_up(widest, held, 1, SEED)
    exact = streams.in_python(widest, inputs, held)
    if not len(next(iter(exact.values()))):
        raise InputError(f"{generator.name} yields nothing for these inputs, so it has no error to measure")
    tried: list[str] = []

    @cache
    def measured(
        common: Format | None, own: tuple[tuple[str, Format], ...] = ()
    ) -> tuple[Behaviour, float, tuple[str, ...]] | str:
        advance(1 - 1 / (1 + len(tried) / (len(formats) or len(STANDARD))), str(common or "by variable"))
        tried.append(str(common))
        try:
            behaviour = generator.behaviour(common, {**dict(own), **pinned})
            outputs, saturated = streams.in_model(behaviour, inputs, held)
        except TailraceError as error:
            return str(error)
        return behaviour, max(errors(outputs, exact, relative=relative).values()), saturated

    def error_of(common: Format | None, own: Formats) -> float:
        found = measured(common, tuple(own.items()))
        return math.nan if isinstance(found, str) else found[1]

    def row(label: str, common: Format | None, own: Formats) -> Trial | Failure:
        found, bits = measured(common, tuple(own.items())), common.width if common else None
        try:
            if isinstance(found, str):
                raise InputError(found)
            hardware = Stream(found[0], timing, generator.interval, budget)
        except TailraceError as error:
            return Failure(format=label, bits=bits, reason=str(error))
        figures = {"interval": hardware.interval, "latency": hardware.latency, "saturated": list(found[2])}
        figures |= {"variables": {name: str(format) for name, format in own.items()}} if own else {}
        cost = Cost.of(hardware.area, timing.part)
        return Trial(format=label, bits=bits, error=found[1], figures=figures, hardware=hardware, cost=cost)

    chosen = list(formats) or ladder(lambda format: error_of(format, {}))
    if not formats and bound is not None:
        chosen += refinements(lambda format: error_of(format, {}), chosen, bound)
    rows = [row(str(x), x, {}) for x in sorted(dict.fromkeys(chosen), key=lambda x: x.width)]
    if not formats and bound is not None:
        extents = _extents(widest, inputs, held, exact)
        rows += (
            row(label, None, own)
            for label, own in search(extents, lambda x: error_of(None, x), bound, pinned)
        )
    count = len(inputs[0])
    notes = [
        *["The inputs are the seeded tone and noise of `sim`; name a file to use your own."] * (not path),
        *(f"{name} stays in {format}." for name, format in pinned.items()),
        f"The error is the worst |model - exact|{', over the largest |exact| of that field' * relative}.",
        "Exact is the generator in Python, on the unrounded inputs.",
        *["Each format is at its least interval; give --set interval=N to compare at one."]
        * (not generator.interval and not budget),
        *["An error of inf means another number of words, an overflow or a NaN."]
        * any(math.isinf(x.error) for x in rows),
    ]
    return Study(
        name=generator.name,
        part=timing.part,
        mhz=timing.mhz,
        rows=rows,
        measure=f"worst {'normwise relative' if relative else 'absolute'} error",
        headings={"interval": "interval"},
        subject=f"{count:,} inputs from {path.name}" if path else f"{count:,} made-up inputs",
        notes=notes,
        facts={"file": path and str(path), "inputs": count},
    )


def _extents(
    behaviour: Behaviour, inputs: Sequence[Any], held: Mapping[str, Any], exact: Mapping[str, Any]
) -> dict[str, Extent]:
    """Of the ports and the state. Every other variable is an intermediate, which needs no format."""
    function = getattr(behaviour.function, "func", behaviour.function)
    seen = observe(lambda: streams.in_python(behaviour, inputs, held), function.__code__.co_filename)
    state = {x.detail for x in behaviour.machine.updates} & behaviour.translation.variables
    ports = [
        *zip(behaviour.arguments, inputs, strict=True),
        *((x, held.get(x.name, x.default)) for x in behaviour.parameters),
        *((x, exact[x.name]) for x in behaviour.results),
    ]
    extents = {name: extent for name, extent in seen.items() if name in state}
    for field, values in (pair for pair in ports if pair[0].dtype.kind in "fc"):
        extents[field.name] = extent = Extent()
        extent.add(values)
    return extents


def with_intervals(study: Study, trial: Trial, intervals: Sequence[int], advance: Advance) -> Study:
    """With that trial's predicted area at each interval: by default the least, and powers of two."""
    hardware = trial.hardware
    assert isinstance(hardware, Stream | Pipeline)

    def at(interval: int | None) -> Stream | Pipeline:
        if isinstance(hardware, Stream):
            return Stream(hardware.behaviour, hardware.timing, interval)
        return scheduled(hardware.kernel, hardware.timing, None, interval)

    if not intervals:
        least = at(None).interval
        intervals = [least, *(1 << least.bit_length() + k for k in range(DOUBLINGS))]
    paces = []
    for done, interval in enumerate(wanted := sorted(set(intervals))):
        advance(done / len(wanted), f"an interval of {interval}")
        own = at(interval)
        paces.append(Pace(interval, own.latency, Cost.of(own.area, study.part)))
    return replace(study, paces=paces, paced=trial.format)
