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
from tailrace.explore.variables import Formats, observe, search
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
    """Tries a program in `formats`, or else in the refined ladder and with a format for each variable."""
    example, is_least = replace(example, call=_widened(example.call)), options.get("budget") is None
    options = {**options, "budget": LEAST} if is_least else options
    widest = ProgramTarget(example.compile(None, {}, **{**options, "budget": LEAST}), example)
    limit, exact = PATIENCE * _enough_cycles(widest), widest.in_numpy()
    tried: list[str] = []

    @cache
    def measured(
        common: Format | None, own: tuple[tuple[str, Format], ...], is_small: bool
    ) -> Trial | Failure:
        label, bits = str(common or "by variable"), common.width if common else None
        advance(1 - 1 / (1 + len(tried) / (len(formats) or len(STANDARD))), label)
        tried.append(label)
        named = {name: str(format) for name, format in own}
        try:
            shaping = {**options, "budget": LEAST} if is_small else options
            target = ProgramTarget(
                example.compile(label if common else None, {**named, **pinned}, **shaping), example
            )
            found = errors(target.model(limit), exact, relative=relative)
        except CycleLimitError:
            return Failure(format=label, bits=bits, reason="its loops do not converge")
        except TailraceError as error:
            return Failure(format=label, bits=bits, reason=str(error))
        program, worst = target.hardware, max(found, key=found.__getitem__, default=None)
        figures: dict[str, Any] = {"output": worst} | ({"variables": named} if own else {})
        figures |= {} if is_small else {"cycles": program.cycles}
        cost = Cost.of(program.area, program.timing.part)
        return Trial(
            format=label,
            bits=bits,
            error=found[worst] if worst else 0,
            figures=figures,
            hardware=program,
            cost=cost,
        )

    def error_of(common: Format | None, own: Formats) -> float:
        """Of the smallest design, which is quick to make. A larger one only adds in another order."""
        return measured(common, tuple(own.items()), True).error

    chosen = list(formats) or ladder(lambda format: error_of(format, {}))
    if not formats and bound is not None:
        chosen += refinements(lambda format: error_of(format, {}), chosen, bound)
    rows = [measured(x, (), is_least) for x in sorted(dict.fromkeys(chosen), key=lambda x: x.width)]
    if not formats and bound is not None:
        extents = observe(
            widest.in_numpy, getattr(example.function, "func", example.function).__code__.co_filename
        )
        for label, own in search(extents, lambda x: error_of(None, x), bound, pinned):
            rows.append(replace(measured(None, tuple(own.items()), is_least), format=label))
    notes = [
        *(f"{name} stays in {format}." for name, format in pinned.items()),
        f"The error is the worst |model - exact|{', over the largest |exact| of that output' * relative}.",
        "Exact is the function in NumPy, with every float in binary64.",
        *["The area is that of the least hardware for each format; give --budget for more."] * is_least,
        *["The cycles are those that the compiler predicts for this call, at the budget."] * (not is_least),
    ]
    if any(math.isinf(row.error) for row in rows):
        notes.append("An error of inf means another shape, an overflow, or a NaN where exact has none.")
    return Study(
        name=example.name,
        part=widest.hardware.timing.part,
        mhz=widest.hardware.mhz,
        rows=rows,
        measure=f"worst {'normwise relative' if relative else 'absolute'} error",
        headings={} if is_least else {"cycles": "cycles"},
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
