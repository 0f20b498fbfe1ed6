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
from tailrace.hw.hls.exact import Formula
from tailrace.hw.hls.kernel import Kernel, elementwise
from tailrace.hw.hls.trace import RESERVED_NAMES, Function, trace
from tailrace.hw.hls.tracer import Scalar, as_number, as_objects, wrap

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
    loadable: bool | str = False,
    also: Iterable[Function] = (),
) -> "Tabulated":
    """A function of one variable as one piecewise polynomial, to be called like it in a kernel.

    On the `domain`, both ends included, the result is within `error` of the exact function, or with
    `relative` within that share of it. Outside, it is that of the nearer end. It has the argument's
    format unless `format` names another.

    A `loadable` table, called "table" unless a name is given, can be loaded with another function at
    run time. `also` lists functions that must fit it.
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
    return Tabulated(family, _checked(domain), float(error), bool(relative), result, name)


class Tabulated:
    """What `tabulate` returns. On plain numbers it is the function itself, held at the domain's ends."""

    def __init__(
        self,
        family: Sequence[Function],
        domain: tuple[float, float],
        error: float,
        relative: bool,
        format: Format | None,
        name: str | None,
    ) -> None:
        self.domain, self.error, self.relative, self.format, self.name = domain, error, relative, format, name
        self._function = family[0]
        self._curves = [self._curve(function) for function in family]
        self._designs: dict[tuple[Format, Format], Piecewise] = {}
        self.__name__ = _name(self._function)

    def __repr__(self) -> str:
        return f"<{self.__name__} on {self.domain}, to {'a relative ' * self.relative}{self.error:g}>"

    def __call__(self, x: Any) -> Any:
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
        return self._curves[0].value(min(max(x, mpmath.mpf(self.domain[0])), mpmath.mpf(self.domain[1])))

    def design(self, argument: Format, result: Format) -> Piecewise:
        """The hardware between these formats. It is searched for, and checked, once."""
        if (argument, result) not in self._designs:
            self._designs[argument, result] = Piecewise(self._curves, argument, result, self.name)
        return self._designs[argument, result]

    def lower(self, x: Unpacked | Scaled, argument: Format, result: Format) -> Unpacked | Scaled:
        """The rule of a kernel's "table" node."""
        return self.design(argument, result)(x)

    def entries(self, function: Function, argument: Format, result: Format) -> Patterns:
        """What to load into the hardware between these formats, for it to compute that function."""
        return np.array(self.design(argument, result).entries(self._curve(function)), dtype=object)

    def _on_object(self, x: Any) -> Any:
        if not isinstance(x, Scalar):
            return self(x if hasattr(x, "__array_ufunc__") else real_array(x))
        operand = as_number(x, x.graph, x.node.format)
        return Scalar(x.graph, x.graph.node("table", (operand,), self.format or operand.format, detail=self))

    def _on_foreign(self, x: Any) -> Any:
        """Another library's array, which NumPy's functions reach through its own dispatch."""
        curve, inside = self._curves[0], np.minimum(np.maximum(x, self.domain[0]), self.domain[1])
        values = self._function(inside)
        for point in np.intersect1d(curve.witnesses[np.isnan(curve.estimates)], [0, *self.domain]).tolist():
            values = np.where(inside == point, float(curve.value(Fraction(point))), values)
        return values

    def _on_numbers(self, x: Any) -> Any:
        inside = np.clip(real_array(x), *self.domain)
        with np.errstate(all="ignore"):
            values = np.array(np.broadcast_to(self._function(inside), inside.shape), dtype=np.float64)
        for point in np.unique(inside[np.isnan(values) & ~np.isnan(inside)]):  # removable singularities
            values[inside == point] = float(self._curves[0].value(Fraction(point)))
        values[np.isnan(inside)] = np.nan
        return values[()]

    def _curve(self, function: Function) -> Curve:
        if not callable(function):
            raise InputError(f"{function!r} cannot be tabulated; pass a Python function or a NumPy ufunc")
        name = _name(function).replace("<lambda>", "the function")
        kernel = trace(lambda x: function(x), format="binary64")
        if kernel.returns_tuple or kernel.results[0].shape:
            raise InputError(f"{name} must return one number to be tabulated; make a table for each")
        formula = Formula(kernel.results[0].nodes.item())
        points = _spread(*self.domain)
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
            domain=self.domain,
            error=self.error,
            relative=self.relative,
            breaks=breaks.tolist(),
            witnesses=np.union1d(points, formula.crossings(points)),
        )
        survey(curve)
        return curve


def loaders(kernel: Kernel) -> dict[str, "partial[Patterns]"]:
    """For each of the kernel's loadable tables, what turns a function into its entries."""
    uses: dict[str, tuple[Tabulated, Format, Format]] = {}
    taken = {variable.name for variable in kernel.arguments + kernel.parameters}
    for node in kernel.nodes:
        if node.primitive == "table" and (name := node.detail.name):
            use = node.detail, node.operands[0].format, node.format
            if name in taken or uses.setdefault(name, use) != use:
                raise InputError(
                    f"in {kernel.name}, the name {name!r} of a loadable table also stands for an argument, "
                    "another table, or the same one in other formats; give each its own with loadable='name'"
                )
    return {name: partial(table.entries, argument=a, result=r) for name, (table, a, r) in uses.items()}


def _name(function: Function) -> str:
    return str(getattr(getattr(function, "func", function), "__name__", "function"))


def _checked(domain: Any) -> tuple[float, float]:
    try:
        low, high = real_array(domain).tolist()
        is_valid = -LARGEST <= low < high <= LARGEST
    except (TypeError, ValueError):
        is_valid = False
    if not is_valid:
        raise InputError(f"the domain must be two finite numbers (lo, hi) with lo < hi, not {domain!r}")
    return low + 0.0, high + 0.0


def _spread(low: float, high: float) -> Any:
    """Points all over the domain, and closer together towards zero."""
    reach = max(-low, high)
    nearest = max(low, -high, 0) or math.ldexp(reach, -MOST_BITS)
    sizes = np.geomspace(nearest, reach, WITNESSES)
    points = np.concatenate([np.linspace(low, high, WITNESSES), sizes, -sizes, [0]])
    return np.unique(points[(low <= points) & (points <= high)])
