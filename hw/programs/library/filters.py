"""SciPy's `lfilter` and `sosfilt` of a stream, as generators.

In floating point they add in SciPy's own order, which is transposed direct form II. In fixed point that form
would round and saturate inner sums, so they take direct form I, where only outputs are rounded.
"""

import functools
import sys
from typing import Any

import numpy as np

from tailrace.cores.formats import Fixed
from tailrace.hw.programs.front.builder import Builder
from tailrace.hw.programs.front.errors import CompileError
from tailrace.hw.programs.front.objects import Source, Tensor, is_static
from tailrace.hw.programs.front.python import wholes
from tailrace.hw.programs.front.python.generators import is_drawn
from tailrace.hw.programs.front.python.host import exported
from tailrace.hw.programs.front.registry import STREAMED


def register() -> None:
    """SciPy's module takes a second to import, so its functions get their rules only if a user has."""
    if signal := sys.modules.get("scipy.signal"):
        STREAMED.update({signal.lfilter: _lfilter, signal.sosfilt: _sosfilt})


def _transposed(b: Any, a: Any, samples: Any) -> Any:
    delays = np.zeros(len(b) - 1)
    for x in samples:
        y = delays[0] + b[0] * x
        for k in range(1, len(b) - 1):
            delays[k - 1] = delays[k] + x * b[k] - y * a[k]
        delays[-1] = x * b[-1] - y * a[-1]
        yield y


def _section(b: Any, a: Any, samples: Any) -> Any:
    first = second = 0.0
    for x in samples:
        y = b[0] * x + first
        first, second = b[1] * x - a[1] * y + second, b[2] * x - a[2] * y
        yield y


def _direct(b: Any, a: Any, samples: Any) -> Any:
    filter_input, filter_output = np.zeros(len(b)), np.zeros(len(a))
    for x in samples:
        filter_input[1:] = filter_input[:-1]
        filter_input[0] = x
        y = b @ filter_input
        if len(a) > 1:
            filter_output[1:] = filter_output[:-1]
            filter_output[0] = y - a[1:] @ filter_output[1:]
            y = filter_output[0]
        yield y


def _normalized(b: Any, a: Any, pads: Any) -> Any:
    if a[0] == 0:
        raise ValueError("a[0] cannot be zero")
    b, a = b / a[0], a / a[0]
    length = max(len(a), len(b))
    return (np.pad(b, (0, length - len(b))), np.pad(a, (0, length - len(a)))) if pads else (b, a)


def _lfilter(builder: Builder, /, b: Any, a: Any, x: Any, axis: Any = -1, zi: Any = None) -> Any:
    if not _is_streamed(x, axis, zi):
        return NotImplemented
    b, a = (_row(builder, own) for own in (b, a))
    is_direct = builder.call(len, a) == 1 or is_fixed_point(builder)
    b, a = builder.call(_normalized, b, a, not is_direct)
    return _stage(builder, _direct if is_direct else _transposed, b, a, x)


def _row(b: Builder, coefficients: Any) -> Tensor:
    """A copy, whose length is fixed."""
    row = b.call(np.atleast_1d, b.call(np.array, coefficients))
    if row.dtype.is_complex or len(row.shape) != 1 or not b.static(row.shape[0], "a filter's length"):
        raise CompileError("b and a must be rows of real numbers; write a complex filter's loop out")
    return row  # type: ignore[no-any-return]


def _stage(builder: Builder, generator: Any, b: Any, a: Any, x: Any) -> Any:
    """As SciPy gives an array, a whole stream gives one."""
    return (
        wholes.derived(builder, generator, x, b, a)
        if isinstance(x, Source)
        else builder.call(generator, b, a, x)
    )


def _sosfilt(b: Builder, sos: Any, x: Any, axis: Any = -1, zi: Any = None) -> Any:
    if not _is_streamed(x, axis, zi):
        return NotImplemented
    sections = np.atleast_2d(_constant(b, sos))
    if sections.shape[1:] != (6,) or not (sections[:, 3] == 1).all():
        raise CompileError("sos must have six columns, with ones in sos[:, 3]")
    stage = _direct if is_fixed_point(b) else _section
    if is_fixed_point(b):
        sections = _balanced(sections)
    return functools.reduce(
        lambda items, row: _stage(b, stage, b.constant(row[:3]), b.constant(row[3:]), items), sections, x
    )


def _balanced(sections: Any) -> Any:
    """The same filter, with the gain after each section but the last brought to a peak near 1.

    SciPy puts all the gain into the first section, whose output would then have few significant bits.
    """
    circle = np.exp(-1j * np.linspace(0, np.pi, 1024))
    balanced, response = sections.copy(), np.ones(len(circle))
    for row in balanced[:-1]:
        response = response * np.polyval(row[2::-1], circle) / np.polyval(row[:2:-1], circle)
        peak = np.abs(response).max()
        scale = 2.0 ** -np.ceil(np.log2(peak)) if 0 < peak < np.inf else 1
        response, row[:3], balanced[-1, :3] = response * scale, row[:3] * scale, balanced[-1, :3] / scale
    return balanced


def _is_streamed(x: Any, axis: Any, zi: Any) -> bool:
    if is_drawn(x) and (zi is not None or axis not in (0, -1)):
        raise CompileError(
            "a stream's filter starts from zero, and runs along the stream; leave out zi and axis"
        )
    return is_drawn(x)


def _constant(b: Builder, coefficients: Any) -> Any:
    if not is_static(known := exported(b, coefficients)):
        raise CompileError("the sections must be a constant array; for parameters, call lfilter for each")
    if np.iscomplexobj(known):
        raise CompileError("a filter's coefficients must be real; write a complex filter's loop out")
    return np.asarray(known, float)


def is_fixed_point(b: Builder, *, everywhere: bool = False) -> bool:
    """Whether some of a stream's formats for real numbers are fixed point or, with `everywhere`, all."""
    reals = [x for x in (b.stream_formats or {}).values() if not isinstance(x, Fixed) or x.fraction_bits]
    return bool(reals) and (all if everywhere else any)(isinstance(x, Fixed) for x in reals)
