"""`tabulate`: a function of one variable as a single piecewise polynomial."""

import math
import re
from collections.abc import Iterable, Sequence
from fractions import Fraction
from functools import partial
from numbers import Real
from typing import Any

import mpmath
import numpy as np

from tailrace.cores.errors import InputError
from tailrace.cores.formats import Format, parse_format, real_array
from tailrace.cores.limbs import Patterns
from tailrace.cores.operators.unpacked import Unpacked
from tailrace.cores.scaled import Scaled
from tailrace.cores.tables.cells import MOST_SEGMENTS
from tailrace.cores.tables.curve import LARGEST, MOST_BITS, SMALLEST, Curve
from tailrace.cores.tables.piecewise import Piecewise
from tailrace.cores.tables.survey import survey
from tailrace.cores.tables.taylor import Enclosure
from tailrace.hw.hardware.settings import whole
from tailrace.hw.hls import enclosure
from tailrace.hw.hls.blackbox import RESOLVED_BITS, BlackBox
from tailrace.hw.hls.exact import Formula, is_mathematics
from tailrace.hw.hls.kernel import Kernel, elementwise
from tailrace.hw.hls.masks import Selection
from tailrace.hw.hls.operations import look_up
from tailrace.hw.hls.trace import RESERVED_NAMES, Function, trace
from tailrace.hw.hls.tracer import Scalar, as_objects, wrap

# The formula is first looked at in binary64, on this many even steps and as many logarithmic ones.
WITNESSES = 1 << 14
LOOSEST_RELATIVE_BOUND = 0.125


def tabulate(
    function: Function,
    *,
    domain: tuple[float, float],
    error: float,
    relative: bool = False,
    format: Format | str | None = None,
    clamp: bool = False,
    prove: bool = True,
    loadable: bool | str = False,
    also: Iterable[Function] = (),
    segments: int | None = None,
) -> "Tabulated":
    """A function of one variable as one piecewise polynomial, to be called like it in a kernel.

    On the `domain`, both ends included, the result is within `error` of the exact function, or with
    `relative` within that share of it. It has the argument's format unless `format` names another.
    Outside, it is NaN, and in fixed point an error of `model` and `simulate`; with `clamp` it is that of the
    nearer end.

    The function may be any Python callable. If it can be traced, as a kernel can, the bound is proved by
    interval arithmetic, unless `prove` is false. For a black box it is sampled.

    A `loadable` table, called "table" unless a name is given, can be loaded with another function at
    run time. `also` lists functions that must fit it.

    The table is the one of least area, memory included. With `segments`, it is the one of least logic among
    those with at most that many.
    """
    name = "table" if loadable is True else loadable or None
    if name is not None and (not re.fullmatch(r"[A-Za-z]\w*", str(name), re.ASCII) or name in RESERVED_NAMES):
        raise InputError(f"a table cannot be called {name!r}; use True, or a name such as 'potential'")
    family = [function, *(also if isinstance(also, Iterable) else [also])]
    if name is None and len(family) > 1:
        raise InputError("also= lists functions to be loaded at run time, so it needs loadable=True")
    least, greatest = (2.0**-MOST_BITS, LOOSEST_RELATIVE_BOUND) if relative else (SMALLEST, LARGEST)
    if not isinstance(error, Real) or not least <= float(error) <= greatest:
        raise InputError(
            f"{'a relative' if relative else 'an absolute'} error must be a number from {least:.3g} to "
            f"{greatest:.3g}, not {error!r}"
        )
    result = None if format is None else parse_format(format)
    return Tabulated(
        family,
        _checked(domain),
        float(error),
        relative=bool(relative),
        format=result,
        clamp=bool(clamp),
        prove=bool(prove),
        name=name,
        segments=None if segments is None else whole("segments", segments, 1, MOST_SEGMENTS),
    )


class Tabulated:
    """What `tabulate` returns. On plain numbers it is the function itself, or NaN outside the domain."""

    def __init__(
        self,
        family: Sequence[Function],
        domain: tuple[float, float],
        error: float,
        *,
        relative: bool,
        format: Format | None,
        clamp: bool,
        prove: bool,
        name: str | None,
        segments: int | None,
    ) -> None:
        self._segments = segments
        self.domain, self.error, self.relative, self.format, self.name = domain, error, relative, format, name
        self.clamp, self._prove, self._function = clamp, prove, family[0]
        self._formula = _formula(self._function)
        self._curves = [self._curve(self._function, self._formula)]
        self._curves += [self._curve(function, _formula(function)) for function in family[1:]]
        self._in_binary64 = BlackBox(self._function, _label(self._function), domain)
        self._designs: dict[tuple[Format, Format], Piecewise] = {}
        self.__name__ = _name(self._function)

    def __repr__(self) -> str:
        bound = f"{'proved' if self.proved else 'sampled'} to {'a relative ' * self.relative}{self.error:g}"
        return f"<{self.__name__} on {self.domain}, {bound}>"

    @property
    def proved(self) -> bool:
        """Whether the bound is proved for every input. Otherwise it was sampled."""
        return all(curve.is_proved for curve in self._curves)

    def __call__(self, x: Any) -> Any:
        if isinstance(x, Selection):
            return x.map(self)
        is_array = isinstance(x, np.ndarray | np.generic)
        if not is_array and not isinstance(x, Scalar) and hasattr(x, "__array_ufunc__"):
            return self._on_foreign(x)
        if np.asarray(x).dtype != object:
            return self._on_numbers(x)
        return wrap(elementwise(self._on_object, as_objects(x)))

    def exact(self, x: Any) -> Any:
        """The function at an mpmath number."""
        if mpmath.isnan(x):
            return x
        inside = min(max(x, mpmath.mpf(self.domain[0])), mpmath.mpf(self.domain[1]))
        return self._curves[0].value(inside) if self.clamp or inside == x else mpmath.nan

    def enclose(self, x: Enclosure) -> enclosure.Number:
        """The function in interval arithmetic, if it is `proved`."""
        assert self._formula is not None
        low, high = map(x.constant, self.domain)
        below, above = enclosure.less(x, low), enclosure.less(high, x)
        if self.clamp:
            inside = enclosure.where(below, low, enclosure.where(above, high, x))
            return self._formula.enclose(inside)
        if below or above:
            return enclosure.Special.NAN
        return None if None in (below, above) else self._formula.enclose(x)

    def design(self, argument: Format, result: Format) -> Piecewise:
        """The hardware between these formats. It is searched for, and checked, once."""
        if (argument, result) not in self._designs:
            self._designs[argument, result] = Piecewise(
                self._curves, argument, result, self.name, self._segments
            )
        return self._designs[argument, result]

    def lower(self, x: Unpacked | Scaled, argument: Format, result: Format) -> Unpacked | Scaled:
        """The rule of a kernel's "table" node."""
        return self.design(argument, result)(x, clamp=self.clamp)

    def entries(self, function: Function, argument: Format, result: Format) -> Patterns:
        """What to load into the hardware between these formats, for it to compute that function."""
        curve = self._curve(function, _formula(function))
        return np.array(self.design(argument, result).entries(curve), dtype=object)

    def _on_object(self, x: Any) -> Any:
        if not isinstance(x, Scalar):
            return self(x if hasattr(x, "__array_ufunc__") else real_array(x))
        return look_up(x, self, self.format)

    def _on_foreign(self, x: Any) -> Any:
        """Another library's array, which NumPy's functions reach through its own dispatch."""
        curve, inside = self._curves[0], np.minimum(np.maximum(x, self.domain[0]), self.domain[1])
        values = self._function(inside) if self._formula else self._on_numbers(np.asarray(inside, np.float64))
        for point in np.intersect1d(curve.witnesses[np.isnan(curve.estimates)], [0, *self.domain]).tolist():
            values = np.where(inside == point, float(curve.value(Fraction(point))), values)
        return values if self.clamp else np.where(inside == x, values, np.nan)

    def _on_numbers(self, x: Any) -> Any:
        x = real_array(x)
        counts = ~np.isnan(x) if self.clamp else (self.domain[0] <= x) & (x <= self.domain[1])
        inside = np.clip(x[counts], *self.domain)
        found, values = self._in_binary64.estimate(inside), np.full(x.shape, np.nan)
        for point in np.unique(inside[np.isnan(found)]):  # removable singularities
            found[inside == point] = float(self._curves[0].value(Fraction(point)))
        values[counts] = found
        return values[()]

    def _curve(self, function: Function, formula: Formula | None) -> Curve:
        name = _label(function)
        shared: dict[str, Any] = {"domain": self.domain, "error": self.error, "relative": self.relative}
        if formula is None:
            if self.relative and self.error < 2.0**-RESOLVED_BITS:
                raise InputError(
                    f"{name} cannot be traced, so it is known only in binary64, to a relative "
                    f"{2.0**-RESOLVED_BITS:.3g} at best; loosen the bound"
                )
            box = BlackBox(function, name, self.domain)
            points = _spread(*self.domain, WITNESSES if box.takes_arrays else WITNESSES // 8)
            kinks = box.breaks(self.error, self.relative)
            curve = Curve(
                name, box.exact, box.estimate, **shared, breaks=kinks, witnesses=points, bits=RESOLVED_BITS
            )
        else:
            points = _spread(*self.domain, WITNESSES)
            breaks = formula.breaks(points)
            if len(breaks) > MOST_SEGMENTS // 4:
                raise InputError(
                    f"{name} has over {MOST_SEGMENTS // 4} jumps and kinks, from x = {breaks[0]:.10g} on; "
                    "narrow the domain"
                )
            curve = Curve(
                name,
                partial(formula.exact, domain=self.domain),
                formula.estimate,
                **shared,
                breaks=breaks.tolist(),
                witnesses=np.union1d(points, formula.crossings(points)),
                enclose=formula.enclose if self._prove and formula.can_enclose else None,
            )
        survey(curve)
        return curve


def _formula(function: Function) -> Formula | None:
    """The function as mathematics, or None if it cannot be traced or rounds on purpose."""
    if not callable(function):
        raise InputError(f"{function!r} cannot be tabulated; pass a Python function or a NumPy ufunc")
    try:
        kernel = trace(lambda x: function(x), format="binary64")
    except InputError:
        return None
    if kernel.returns_tuple or kernel.results[0].shape:
        raise InputError(f"{_label(function)} must return one number to be tabulated; make a table for each")
    return Formula(kernel.results[0].nodes.item()) if all(map(is_mathematics, kernel.nodes)) else None


def loaders(kernel: Kernel) -> dict[str, "partial[Patterns]"]:
    """For each of the kernel's loadable tables, what turns a function into its entries."""
    uses: dict[str, tuple[Tabulated, Format, Format]] = {}
    taken = {variable.name for variable in kernel.arguments + kernel.parameters}
    for node in kernel.nodes:
        if node.primitive == "table" and (name := node.detail.name):
            use = node.detail, kernel.table_argument(node), node.format
            if name in taken or uses.setdefault(name, use) != use:
                raise InputError(
                    f"in {kernel.name}, the name {name!r} of a loadable table also stands for an argument, "
                    "another table, or the same one in other formats; give each its own with loadable='name'"
                )
    return {name: partial(table.entries, argument=a, result=r) for name, (table, a, r) in uses.items()}


def _name(function: Function) -> str:
    inner = getattr(function, "func", function)
    return str(getattr(inner, "__name__", type(inner).__name__))


def _label(function: Function) -> str:
    return _name(function).replace("<lambda>", "the function")


def _checked(domain: Any) -> tuple[float, float]:
    try:
        low, high = real_array(domain).tolist()
        is_valid = -LARGEST <= low < high <= LARGEST
    except (TypeError, ValueError):
        is_valid = False
    if not is_valid:
        raise InputError(f"the domain must be two finite numbers (lo, hi) with lo < hi, not {domain!r}")
    return low + 0.0, high + 0.0


def _spread(low: float, high: float, count: int) -> Any:
    """Points all over the domain, and closer together towards zero."""
    reach = max(-low, high)
    nearest = max(low, -high, 0) or math.ldexp(reach, -MOST_BITS)
    sizes = np.geomspace(nearest, reach, count)
    points = np.concatenate([np.linspace(low, high, count), sizes, -sizes, [0]])
    return np.unique(points[(low <= points) & (points <= high)])
