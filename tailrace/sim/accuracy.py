"""A pipeline's error in ulps, against its own function as mpmath or NumPy evaluates it."""

import io
import math
import statistics
from collections.abc import Mapping, Sequence
from contextlib import redirect_stdout
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tailrace.cores.formats import Boolean, Fixed, Float, Format, parse_format
from tailrace.cores.limbs import Patterns
from tailrace.golden.exact import Real, each, fma, mp, real
from tailrace.golden.grids import FixedGrid, FloatGrid
from tailrace.hw.hls import library, rules, tracer
from tailrace.hw.hls.blame import blaming_the_user
from tailrace.hw.hls.kernel import Kernel, Variable
from tailrace.hw.hls.overloads import overload
from tailrace.hw.hls.trace import Function
from tailrace.hw.hls.values import has_no_fraction

# binary64 can judge a format of up to this many significant bits.
JUDGED_BITS = 44


@dataclass(frozen=True)
class Promise:
    """A core's bound in ulps. None stands for correct rounding, which is checked by equality."""

    ulps: float | None

    def __str__(self) -> str:
        if self.ulps is None:
            return "correctly rounded"
        return "faithful (within 1 ulp)" if self.ulps == 1 else f"within {self.ulps:g} ulps"


@dataclass(frozen=True, kw_only=True)
class WorstError:
    """The errors of one result over a batch. `at` is the worst case, and `breach` one beyond the bound."""

    result: str
    reference: str
    inputs: str
    count: int
    median: float
    ulps: float
    at: str
    promise: str | None
    breach: str | None
    each: Sequence[float]  # every case's error


class Values(NamedTuple):
    """Every result of a function, for each input, and the library that computed them."""

    reference: str
    rows: Sequence[Sequence[Any]]


def promise(core: str) -> Promise:
    """The error bound that the library states for the core of that name."""
    return Promise(None if library.BOUNDS[core] == 0.5 else library.BOUNDS[core])


def reference(core: str) -> Function:
    """The core's own function, unless that rounds, or is a power: rsqrt(-∞) is NaN, as in MPFR."""
    own: dict[str, Function] = {"cast": np.positive, "fma": fma, "rsqrt": lambda x: 1 / abs(np.sqrt(x))}
    return (library.CORES | own)[core]


def closest_values(
    function: Function,
    kernel: Kernel,
    arguments: Sequence[Patterns],
    parameters: Mapping[str, Patterns],
    in_numpy: Sequence[NDArray[Any]],
) -> Values:
    """NumPy's values of a user's function, unless a result's format is too fine for binary64 to judge.

    They are then mpmath's, if it can run the function and typically comes to the same.
    """
    rough = Values("NumPy", [[x[row] for x in in_numpy] for row in range(len(arguments[0]))])
    formats = (r.format for r in kernel.results if not isinstance(r.format, Boolean))
    if all(_bits(format) <= JUDGED_BITS or has_no_fraction(format) for format in formats):
        return rough
    try:
        exact = Values("mpmath", evaluate(function, kernel, arguments, parameters))
        a, b = (
            [float(x) for row in each.rows for result in row for x in np.array(result, object).flat]
            for each in (rough, exact)
        )
        is_same = np.isclose(a, b, rtol=2**-26, atol=0, equal_nan=True)
    except (TypeError, ValueError):
        return rough
    return exact if is_same.mean() > 0.5 else rough


def measure(
    values: Values,
    kernel: Kernel,
    arguments: Sequence[Patterns],
    results: Sequence[Patterns],
    inputs: str,
    promise: Promise | None = None,
) -> list[WorstError]:
    """The error of each of the `results` that the kernel gave as bit patterns, on the batch `inputs`."""

    def judge(result: Variable, patterns: Patterns, wanted: Sequence[Any]) -> WorstError:
        grid = grid_of(result.format)
        cases = [
            (row, grid.value(int(pattern)), _exactly_real(value))
            for row, values in enumerate(wanted)
            for pattern, value in zip(
                np.ravel(patterns[row : row + 1]), np.array(values, object).flat, strict=True
            )
        ]
        ulps = [grid.ulps(got, value) for _, got, value in cases]

        def describe(case: int) -> str:
            row, got, value = cases[case]
            where = (
                f"{a.name} = {_text(a, x[row])}" for a, x in zip(kernel.arguments, arguments, strict=True)
            )
            return f"{', '.join(where)}: {_digits(got, result.format)} for {_digits(value, result.format, 2)}"

        def is_kept(case: int) -> bool:
            if promise is None:
                return True
            return grid.is_rounding(*cases[case][1:]) if promise.ulps is None else ulps[case] <= promise.ulps

        return WorstError(
            result=result.name,
            reference=values.reference,
            inputs=inputs,
            count=len(wanted),
            median=statistics.median(ulps),
            ulps=max(ulps),
            each=ulps,
            at=describe(ulps.index(max(ulps))),
            promise=str(promise) if promise else None,
            breach=next((describe(case) for case in range(len(cases)) if not is_kept(case)), None),
        )

    return list(map(judge, kernel.results, results, zip(*values.rows, strict=True)))


def grid_of(format: Format | Boolean) -> FloatGrid | FixedGrid:
    """The format's set of values, for the reference in mpmath."""
    if isinstance(format, Float):
        return FloatGrid(**asdict(format))
    return FixedGrid(**asdict(format)) if isinstance(format, Fixed) else FixedGrid(1, 0, signed=False)


def evaluate(
    function: Function, kernel: Kernel, arguments: Sequence[Patterns], parameters: Mapping[str, Patterns]
) -> list[Sequence[Any]]:
    """Every result of the function, for each input."""
    rows = []
    with np.errstate(all="ignore"), blaming_the_user(), redirect_stdout(io.StringIO()):
        for row in zip(*arguments, strict=True):
            held = {p.name: _values(p, parameters[p.name]) for p in kernel.parameters}
            returned = function(*map(_values, kernel.arguments, row), **held)
            rows.append(returned if kernel.returns_tuple else [returned])
    return rows


def _exactly_real(value: Any) -> Real:
    return Real(mp.mpf(value)) if type(value) is int else real(value)


def _bits(format: Format | Boolean) -> int:
    return format.precision if isinstance(format, Float) else format.width


def _cast(x: Any, format: Format | str) -> Any:
    grid = grid_of(parse_format(format))
    return each(lambda value: grid.rounded(real(value)), x)


overload(tracer.cast, Real, _cast)
overload(rules.fma, Real, fma)


def _values(variable: Variable, patterns: Any) -> Any:
    grid = grid_of(variable.format)
    return each(lambda pattern: grid.value(int(pattern)), patterns)


def _text(variable: Variable, patterns: Any) -> str:
    numbers = [_digits(x, variable.format) for x in np.array(_values(variable, patterns), object).flat]
    return f"[{', '.join(numbers)}]" if variable.shape else numbers[0]


def _digits(x: Real, format: Format | Boolean, more: int = 0) -> str:
    """x as text, with enough digits to tell the format's values apart."""
    if not x.value or not mp.isfinite(x.value):
        return str(float(x))
    return str(mp.nstr(x.value, math.ceil(_bits(format) * math.log10(2)) + 1 + more))
