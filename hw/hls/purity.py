"""Checks that a function is a kernel: its result depends on one input alone, and on nothing that changes.

Tracing would freeze a random number or a filter's memory into a constant, and would see one input where
NumPy sees them all.
"""

import io
import math
import sys
import threading
import warnings
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout, suppress
from types import FrameType
from typing import Any, NoReturn

import numpy as np

from tailrace.cores.errors import InputError
from tailrace.cores.formats import Fixed, dtype_of, is_numpy_integer
from tailrace.hw.hls.blame import located
from tailrace.hw.hls.kernel import Kernel, Origin, Variable, ancestors
from tailrace.hw.hls.namespace import NO_RANDOM_NUMBERS, numpy_wrapped
from tailrace.hw.hls.reach import TRACED, RandomState, Reach
from tailrace.hw.hls.values import has_no_fraction

# Of a batch of this many inputs, these are also run by themselves.
BATCH, PART = 13, slice(1, 8)
# A second batch has a pair of inputs of each of these sizes, so that a threshold lies between two pairs.
SIZES = (-1e4, 0, 1, 1e4)
PAIRS = [slice(2 * k, 2 * k + 2) for k in range(len(SIZES))]

_tracing = threading.RLock()


def call_pure(function: Any, call: Callable[[], Sequence[Variable]]) -> Sequence[Variable]:
    """The results of `call`, which traces the function, if a second call gives the same and changes nothing.

    The first may fill a cache. A function that is refused leaves the user's data as it was.
    """
    if isinstance(function, np.ufunc):
        return call()
    with _tracing, numpy_wrapped((reach := Reach(function)).functions):
        before = reach.again()
        try:
            results, between = call(), before.again()
            changed = [name for name in before.changes(between) if between.state.get(name) == TRACED]
            if not changed and (before.changes(between) or not _builds_tables(before)):
                with _quietly():
                    again = call()
                if not (changed := between.changes(before.again())) and _shape(again) != _shape(results):
                    changed = before.changes(between) or [""]
        except BaseException:
            if before.changes(before.again()):
                before.restore()
            raise
        if changed:
            _refuse(call, before, changed[0])
        return results


def refuse_mixing(function: Any, kernel: Kernel) -> None:
    """Run a function of scalars on arrays, and refuse it if one input's result depends on the others.

    A function that does not run on arrays, or that gives no result for each input, describes one input.
    """
    if isinstance(function, np.ufunc) or _builds_tables(reach := Reach(function)):
        return
    has_thresholds = any(node.is_boolean for node in kernel.nodes)
    if _mixes(function, kernel, _samples, [PART]) or (
        has_thresholds and _mixes(function, kernel, _extremes, PAIRS)
    ):
        cause = (
            f"on arrays, {kernel.name} mixes different inputs, but a kernel sees one at a time. Give "
            "reductions the axis of the stacked values, as in axis=0, or use tr.reduce or tr.scan"
        )
        raise InputError(located(cause, _start(reach)))


def _mixes(function: Any, kernel: Kernel, draw: Callable[..., Any], parts: Sequence[slice]) -> bool:
    """Whether these parts of a batch have other results by themselves than within it."""
    arguments = [draw(variable, BATCH, k) for k, variable in enumerate(kernel.arguments)]
    parameters = {
        p.name: _samples(p, p.nodes.size, 0).reshape(p.shape)[()] if p.default is None else p.default
        for p in kernel.parameters
    }

    def run(rows: slice) -> list[Any]:
        returned = function(*(x[rows].copy() for x in arguments), **parameters)
        return [np.asarray(x, dtype=float) for x in (returned if kernel.returns_tuple else [returned])]

    try:
        with _tracing, _quietly():
            whole, *alone = map(run, [slice(None), *parts])
    except Exception:
        return False
    return any(
        _differs(*pair, rows)
        for rows, results in zip(parts, alone, strict=True)
        for pair in zip(whole, results, strict=True)
    )


def _differs(whole: Any, part: Any, rows: slice) -> bool:
    """Whether the result has an axis for the inputs, and those rows of it are not the part's."""
    axes = [k for k, (m, n) in enumerate(zip(whole.shape, part.shape, strict=False)) if m != n]
    if whole.ndim != part.ndim or len(axes) != 1 or whole.shape[axes[0]] != BATCH:
        return False
    expected, got = np.moveaxis(whole, axes[0], 0)[rows], np.moveaxis(part, axes[0], 0)
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    return got.shape != expected.shape or not np.allclose(got, expected, 1e-5, 1e-9 * scale, equal_nan=True)


def _builds_tables(reach: Reach) -> bool:
    """Whether each call would take seconds."""
    return "tabulate" in reach.names


def _shape(results: Sequence[Variable]) -> Sequence[Hashable]:
    """What results are made of. A table that was made in the call is another object each time."""
    nodes = [node for result in results for node in result.nodes.flat]
    if any(node.primitive == "table" for node in ancestors(nodes)):
        return sorted((n.primitive, str(n.format), repr(n.detail)) for n in ancestors(nodes))
    return list(nodes)


def _refuse(call: Callable[[], object], before: Reach, name: str) -> NoReturn:
    """Run it once more, to find the line that changes `name`."""
    token = before.state.get(name)
    if isinstance(token, RandomState):
        cause = NO_RANDOM_NUMBERS
    elif name:
        cause = (
            f"a kernel has no memory, but this one changes {name.strip()} from call to call; "
            "pass the old value as an argument and return the new one, or use tr.scan"
        )
    else:
        cause = (
            "a kernel must give the same result each time, but this one reads something that changes, "
            "such as random numbers or the time; pass that as an argument"
        )
    before.restore()
    codes = {f.__code__ for f in before.functions}
    lines: list[Origin] = []
    found: list[Origin] = []

    def step(frame: FrameType, event: str, _: Any) -> Any:
        if found or frame.f_code not in codes:
            return None
        if lines and before.again().state.get(name) != token:
            found.append(lines[-1])
        returned_to = frame.f_back if event == "return" and frame.f_back else frame
        lines.append(Origin(returned_to.f_code.co_filename, returned_to.f_lineno))
        return step

    previous = sys.gettrace()
    sys.settrace(step if name else previous)
    try:
        with _quietly(), suppress(InputError):
            call()
    finally:
        sys.settrace(previous)
        before.restore()
    raise InputError(located(cause, found[0] if found else _start(before)))


def _start(reach: Reach) -> Origin:
    """The first line of the user's function."""
    code = reach.functions[0].__code__ if reach.functions else None
    return Origin(code.co_filename, code.co_firstlineno) if code else Origin("", 0)


def _samples(variable: Variable, count: int, number: int) -> Any:
    """Rising values of moderate size within the variable's range. Each `number` gives others."""
    format, (least, greatest) = variable.format, variable.range
    is_integer = isinstance(format, Fixed) and has_no_fraction(format)
    low, high = (1, 60) if is_integer else (0.05, 0.95)
    if not least <= low < high <= greatest:
        low = least if math.isfinite(least) else greatest - high
        high = min(greatest, low + 100 * high)
    values = low + (high - low) * np.linspace(0, 1, count) ** (1.5 + number / 3)
    if isinstance(format, Fixed) and is_integer:
        return values.astype(dtype_of(format) if is_numpy_integer(format) else np.int64)
    return values


def _extremes(variable: Variable, count: int, number: int) -> Any:
    """Samples of each of the `SIZES`, as far as the variable's range and type allow."""
    values = _samples(variable, count, number)
    limits = np.iinfo(values.dtype) if values.dtype.kind in "iu" else np.finfo(values.dtype)
    scaled = values[::-1] * np.resize(np.repeat(SIZES, 2), count)
    return scaled.clip(*variable.range).clip(limits.min, limits.max).astype(values.dtype)


@contextmanager
def _quietly() -> Iterator[None]:
    """What the function prints or warns of has been seen once already."""
    with redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        yield
