"""A program in many formats, through the bit-exact model."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from tailrace.cli.programs import Example, ProgramTarget
from tailrace.cores.errors import CycleLimitError, TailraceError
from tailrace.cores.formats import Format
from tailrace.explore.ladder import STANDARD, ladder, refinements
from tailrace.explore.study import Advance, Cost, Failure, Study, Trial
from tailrace.files.calls import Call, errors
from tailrace.hw.programs.budget import LEAST

PATIENCE = 64
"""A format fails to converge if it runs about this many times as long as binary64 does."""
_FIRST_LIMIT = 1 << 12


def sweep_program(
    example: Example,
    pinned: Mapping[str, str],
    options: Mapping[str, Any],
    formats: Sequence[Format],
    *,
    bound: float | None,
    relative: bool,
    advance: Advance,
) -> Study:
    """Tries a program in `formats`, or else in the ladder refined near the bound, with `options`."""
    example, is_least = replace(example, call=_widened(example.call)), options.get("budget") is None
    options = {**options, "budget": LEAST} if is_least else options
    widest = ProgramTarget(example.compile(None, {}, **{**options, "budget": LEAST}), example)
    limit, exact = PATIENCE * _enough_cycles(widest), widest.in_numpy()
    tried: list[Format] = []

    @cache
    def trial(format: Format) -> Trial | Failure:
        expected = len(formats) or (2 if bound is None else 4) * len(STANDARD)
        advance(min(len(tried) / expected, 1), str(format))
        tried.append(format)
        try:
            target = ProgramTarget(example.compile(str(format), pinned, **options), example)
            found = errors(target.model(limit), exact, relative=relative)
        except CycleLimitError:
            return Failure(format=str(format), bits=format.width, reason="its loops do not converge")
        except TailraceError as error:
            return Failure(format=str(format), bits=format.width, reason=str(error))
        program, worst = target.hardware, max(found, key=found.__getitem__, default=None)
        return Trial(
            format=str(format),
            bits=format.width,
            error=found[worst] if worst else 0,
            figures={"output": worst},
            hardware=program,
            cost=Cost.of(program.area, program.timing.part),
        )

    chosen = list(formats) or ladder(lambda format: trial(format).error)
    if not formats and bound is not None:
        chosen += refinements(lambda format: trial(format).error, chosen, bound)
    rows = sorted(map(trial, dict.fromkeys(chosen)), key=lambda each: each.bits or 0)
    notes = [
        *(f"{name} stays in {format}." for name, format in pinned.items()),
        f"The error is the worst |model - exact|{', over the largest |exact| of that output' * relative}.",
        "Exact is the function in NumPy, with every float in binary64.",
        *["The area is that of the least hardware for each format; give --budget for more."] * is_least,
    ]
    if any(math.isinf(row.error) for row in rows):
        notes.append("An error of inf means another shape, an overflow, or a NaN where exact has none.")
    return Study(
        name=example.name,
        part=widest.hardware.timing.part,
        mhz=widest.hardware.mhz,
        rows=rows,
        measure=f"worst {'normwise relative' if relative else 'absolute'} error",
        headings={},
        subject=example.inputs.name,
        notes=notes,
        facts={"file": str(example.inputs)},
    )


def _widened(call: Call) -> Call:
    """The call with all floats in binary64, so that the dtype of a result rounds nothing away."""

    def wide(value: Any) -> Any:
        is_float = isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "fc"
        return value.astype(np.result_type(value, np.float64)) if is_float else value

    return replace(call, arguments={name: wide(value) for name, value in call.arguments.items()})


def _enough_cycles(target: ProgramTarget) -> int:
    """A `max_cycles` within which the model ends, and at most four times the least."""
    limit = _FIRST_LIMIT
    while True:
        try:
            target.model(limit)
        except CycleLimitError:
            limit *= 4
        else:
            return limit
