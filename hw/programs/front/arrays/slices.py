"""What an index, a slice or a range means on an axis whose length is known only at run time."""

from typing import Any

from tailrace.hw.programs.front.builder import Builder
from tailrace.hw.programs.front.numbers.convert import as_integer
from tailrace.hw.programs.ir import values
from tailrace.hw.programs.ir.values import FALSE, TRUE, Value


def checked_index(b: Builder, index: Value, length: Value, *, is_trusted: bool = False) -> Value:
    """An index from the start of the axis. The run raises IndexError if it is out of bounds."""
    if is_trusted:
        return index + length if (index.constant or 0) < 0 else index
    is_negative = b.facts.decide(index < 0)
    above = TRUE if is_negative is FALSE else b.facts.decide(index >= -length)
    below = TRUE if is_negative is TRUE else b.facts.decide(index < length)
    b.check(above & below, IndexError, "index is out of bounds")
    return values.select(is_negative, index + length, index)


def resolved(b: Builder, part: slice, length: Value) -> tuple[Value, Value, Value]:
    """The first index, the count and the step. The first index is junk if the count is zero."""
    step = TRUE if part.step is None else as_integer(b, part.step, "a slice's step")
    b.check(~step.equals(0), ValueError, "slice step cannot be zero")
    start, stop = (_from_start(b, end, length) for end in (part.start, part.stop))
    is_forward, cases = b.facts.decide(step > 0), []
    if is_forward is not FALSE:
        first = FALSE if start is None else b.facts.maximum(start, 0)
        end = length if stop is None else b.facts.minimum(stop, length)
        cases.append((first, end - first))
    if is_forward is not TRUE:
        first = length - 1 if start is None else b.facts.minimum(start, length - 1)
        cases.append((first, first - (-1 if stop is None else b.facts.maximum(stop, -1))))
    first, span = (values.select(is_forward, x, y) for x, y in zip(cases[0], cases[-1], strict=True))
    return first, _steps_in(b, span, values.select(is_forward, step, -step)), step


def range_count(b: Builder, start: Value, stop: Value, step: Value) -> Value:
    """`len(range(start, stop, step))`."""
    b.check(~step.equals(0), ValueError, "the step of a range must not be zero")
    is_forward = b.facts.decide(step > 0)
    return _steps_in(b, *(values.select(is_forward, x, -x) for x in (stop - start, step)))


def _steps_in(b: Builder, span: Value, step: Value) -> Value:
    return b.facts.maximum(0, (span - 1) // step + 1 if step.constant is None else (span + step - 1) // step)


def _from_start(b: Builder, end: Any, length: Value) -> Value | None:
    if end is None:
        return None
    index = as_integer(b, end, "a slice's end")
    return values.select(b.facts.decide(index < 0), index + length, index)
