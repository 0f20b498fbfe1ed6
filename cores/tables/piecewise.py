"""Any function as one piecewise polynomial, from a number of one format to a number of another.

The bound is shared out in this order: the final rounding takes half a unit in the last place, and the
rest goes to cutting the series, to the position's low bits, and to `horner`'s arithmetic. Under a
relative bound each row is scaled to values from 1 to 4, and has its own exponent and sign.
"""

import math
import warnings
from collections.abc import Sequence
from fractions import Fraction
from functools import cached_property
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tailrace.cores.errors import InputError
from tailrace.cores.formats import Fixed, Format
from tailrace.cores.graph.bits import lookup, read
from tailrace.cores.graph.circuit import Circuit, Port
from tailrace.cores.graph.model import Model
from tailrace.cores.graph.word import Graph, Table, Word, add, clamp, select, width_of
from tailrace.cores.operators import fixed, unpacked
from tailrace.cores.operators.rounding import round_to
from tailrace.cores.operators.unpacked import Unpacked
from tailrace.cores.scaled import Scaled, places_for, shifted
from tailrace.cores.tables.cells import Cell, scale_of, survey
from tailrace.cores.tables.chebyshev import GUARD_BITS, Series
from tailrace.cores.tables.curve import Curve, Fit
from tailrace.cores.tables.grid import Grid
from tailrace.cores.tables.search import CONSTANT, FOR_A_FAMILY, FOR_THE_UNKNOWN, search

# A format holds a bound where its rounding takes no more than this share of it.
ROUNDING_SHARE = 15 / 16
CHECKS_PER_ROW = 256


class _Row(NamedTuple):
    """The function on a segment's inputs, and the polynomial that the table holds for it."""

    ends: tuple[Fraction, Fraction]
    function: Fit
    polynomial: Fit


class Piecewise:
    """The first of the curves, in hardware that fits them all. With a name, its table can be loaded."""

    def __init__(self, curves: Sequence[Curve], argument: Format, result: Format, name: str | None) -> None:
        self.argument, self.result, self.name = argument, result, name
        curve = curves[0]
        self._relative, self._bound = curve.relative, curve.error
        room = CONSTANT if name is None else FOR_A_FAMILY if len(curves) > 1 else FOR_THE_UNKNOWN
        self._headroom = room.headroom
        self._error = self._bound - self._rounding(curves)
        self.plan = search(curves, Grid(argument), self._error, room)

        cells = [zone.cell for zone in self.plan.layout.zones]
        family = [self._rows(cells, member) for member in range(len(curves))]
        rows = [row for member in family for row in member]
        self._polynomials = self.plan.polynomials(self._series(rows))
        columns = self._columns(rows)
        self._bounds = [(min(column), max(column)) for column in columns]
        self._span = self._span_of(rows)
        if name is not None:
            self._add_headroom()
        self._initial = [column[: self.plan.layout.rows] for column in columns]
        self._check(curve, family[0], self._pack(self._initial))

    @cached_property
    def table(self) -> Table:
        """The rows as one memory. Each has its coefficients from the constant one up, from bit 0 up."""
        return Table(self._pack(self._initial), self._starts[-1], self.name)

    def entries(self, curve: Curve) -> tuple[int, ...]:
        """What to load for another function, if it fits this hardware."""
        grid, zones = self.plan.layout.grid, self.plan.layout.zones
        rows = self._rows([Cell([curve], grid, zone.cell.piece, zone.cell.level) for zone in zones], 0)
        columns = self._columns(rows)
        for at, row in enumerate(rows):
            if not all(a <= column[at] <= b for column, (a, b) in zip(columns, self._bounds, strict=True)):
                raise _misfit(curve, row, "it is too large or too steep for the widths")
            least, greatest = self._span_of([row])
            if least < self._span[0] or greatest > self._span[1]:
                raise _misfit(curve, row, "its values are beyond the range")
        entries = self._pack(columns)
        self._check(curve, rows, entries)
        return entries

    def __call__(self, x: Unpacked | Scaled) -> Unpacked | Scaled:
        """The function of x, or of the domain's nearer end. NaN gives NaN, or zero in fixed point."""
        polynomials, terms = self._polynomials, self.plan.degree + 1
        reaches = (max(-a, b) for a, b in self._bounds)
        slope = sum(
            k * math.ldexp(c, -p) for k, (c, p) in enumerate(zip(reaches, polynomials.places, strict=False))
        )
        row, position = self.plan.layout.locate(x, self.plan.position_bits(slope))
        if self.name is None:
            value = polynomials.evaluate(row, position)
            scale = [lookup(row, column) for column in self._initial[terms:]]
        else:
            entry = read(row, self.table)
            fields = [
                (entry >> start).within(*b) for start, b in zip(self._starts, self._bounds, strict=False)
            ]
            value, scale = polynomials.horner(fields[:terms], position), fields[terms:]
        value = value.within(self._span[0] + self._bias, self._span[1] + self._bias)
        is_nan = x.is_nan if isinstance(x, Unpacked) else row.graph.word(0)
        return self._round(value, is_nan, *scale)

    def _round(
        self, value: Scaled, is_nan: Word, exponent: Word | None = None, sign: Word | None = None
    ) -> Unpacked | Scaled:
        format, graph = self.result, is_nan.graph
        if isinstance(format, Fixed):
            places = format.fraction_bits
            if exponent is None or sign is None:
                units = value.units(places)
            else:
                halves = shifted(value, exponent, largest=exponent.greatest, places=places + 1).word
                units = (halves ^ -sign) + 1 >> 1
            return Scaled(select(is_nan, 0, clamp(units, *format.limits)), places)
        if exponent is None or sign is None:
            exponent, sign = graph.word(0), value.word < 0
            size = max(-value.word.least, value.word.greatest)
            least = max(value.word.least, -value.word.greatest, 0)
            value = Scaled(add(value.word ^ -sign, 0, sign).within(least, size), value.places)
        return round_to(format, value, exponent, sign=sign, is_nan=is_nan)

    def _half_unit(self, magnitude: Any) -> Any:
        """The most that rounding a result of that magnitude changes it."""
        format = self.result
        if isinstance(format, Fixed):
            return np.full_like(magnitude, math.ldexp(0.5, -format.fraction_bits))
        normal = math.ldexp(1, max(1 - format.bias, -1000))
        half = np.ldexp(0.5, np.frexp(np.maximum(magnitude, normal))[1] - format.precision)
        return half if format.subnormals else np.where(magnitude < normal, normal, half)

    def _rounding(self, curves: Sequence[Curve]) -> float:
        """The part of the bound that the final rounding takes, wherever the format holds the bound."""
        format, curve, room = self.result, curves[0], ROUNDING_SHARE * self._bound
        least = min(survey(member).least for member in curves)
        greatest = max(survey(member).greatest for member in curves)
        if isinstance(format, Fixed):
            costs = np.array([math.ldexp(0.5, -format.fraction_bits) / (least if self._relative else 1)])
        elif self._relative:
            costs = np.array([math.ldexp(1, -format.precision) * (1 + self._bound)])
        else:
            top = self._headroom * greatest + self._bound
            costs = self._half_unit(np.append(least, np.maximum(np.ldexp(top, -np.arange(256)), least)))
        if costs.min() > room:
            raise InputError(
                f"{format} cannot hold {curve.name} to {'a relative ' * self._relative}{self._bound:.3g}: "
                f"rounding alone costs {costs.min():.3g} at x = {survey(curve).least_at:.10g}; "
                "loosen the bound, or give the result a wider format"
            )
        if not self._relative and self._half_unit(greatest) > room:
            warnings.warn(
                f"{format} cannot hold {curve.name} to {self._bound:.3g} where it is as large as "
                f"{greatest:.3g}; rounding adds up to {self._half_unit(greatest):.3g} there",
                stacklevel=2,
            )
        return float(costs[costs <= room].max())

    @property
    def _bias(self) -> float:
        """Half a unit in the table makes rounding to fixed point a matter of dropping bits."""
        is_biased = isinstance(self.result, Fixed) and not self._relative
        return math.ldexp(0.5, -self.result.fraction_bits) if is_biased else 0

    def _rows(self, cells: Sequence[Cell], member: int) -> list[_Row]:
        """One curve on every row. A segment that holds no input repeats another."""
        layout, curve = self.plan.layout, cells[0].curves[member]
        rows: list[_Row] = []
        for zone, cell in zip(layout.zones, cells, strict=True):
            found = {}
            for segment in cell.below(zone.depth):
                found[segment.number] = row = _Row(
                    segment.piece.ends, segment.fits[member], segment.polynomial(member, self.plan.degree)
                )
                if math.ldexp(row.polynomial.doubt, -self._scale(row)) > self.plan.cut_error * (1 + 2**-10):
                    raise _misfit(curve, row, "it bends or jumps too sharply for the segments")
            rows += [found.get(number, row) for number in zone.numbers]
        points = (curve.fit(x, x) for x in layout.points.values())
        return rows + [_Row((fit.start, fit.stop), fit, fit.cut(1)) for fit in points]

    def _scale(self, row: _Row) -> int:
        least, greatest = row.function.span
        return int(scale_of(max(least, -greatest), self._bound)) if self._relative else 0

    def _sign(self, row: _Row) -> int:
        return -1 if self._relative and row.function.terms[0] < 0 else 1

    def _series(self, rows: Sequence[_Row]) -> Series:
        places = places_for(self._error) + GUARD_BITS
        terms = np.zeros((len(rows), self.plan.degree + 2), dtype=object)
        for at, row in enumerate(rows):
            shift = places - row.polynomial.places - self._scale(row)
            signed = self._sign(row) * row.polynomial.terms[: self.plan.degree + 2]
            terms[at] = signed << shift if shift > 0 else signed >> -shift
        terms[:, 0] += int(math.ldexp(self._bias, places))
        return Series(terms, places)

    def _columns(self, rows: Sequence[_Row]) -> list[list[int]]:
        """Each power's coefficients, and under a relative bound the exponents and signs."""
        columns = self._series(rows).powers(self._polynomials.places)
        if self._relative:
            columns += [[self._scale(row) for row in rows], [int(self._sign(row) < 0) for row in rows]]
        return columns

    def _span_of(self, rows: Sequence[_Row]) -> tuple[float, float]:
        """Bounds on what the polynomials give."""
        if self._relative:
            return 1, max(
                math.ldexp(max(map(abs, row.function.span)), -self._scale(row)) for row in rows
            ) + self._bound
        values = [end for row in rows for end in row.function.span]
        margin = self._error + max(map(abs, values)) * 2**-50
        return min(values) - margin, max(values) + margin

    def _add_headroom(self) -> None:
        """Make room for larger coefficients of either sign, and for values of any size that they give."""
        terms, headroom = self.plan.degree + 1, Fraction(self._headroom)
        for power, (least, greatest) in enumerate(self._bounds[:terms]):
            reach = math.ceil(headroom * max(-least, greatest, 1))
            self._bounds[power] = -reach, reach
        if self._relative:
            (least, greatest), more = self._bounds[terms], math.ceil(math.log2(headroom))
            self._bounds[0] = 0, (4 << self._polynomials.places[0]) - 1
            self._bounds[terms:], self._span = [(least - more, greatest + more), (0, 1)], (1, 4)
            return
        least, greatest = self._span
        reach = self._headroom * max(-least, greatest)
        self._span = -reach, reach
        if isinstance(self.result, Fixed):  # saturation is built only if the family needs it
            first, last = map(float, Grid(self.result).limits)
            self._span = (
                min(least, max(-reach, first - self._bias)),
                max(greatest, min(reach, last + self._bias)),
            )

    @property
    def _starts(self) -> list[int]:
        """Each field's lowest bit in an entry, and then the entry's width."""
        return list(accumulate((width_of(*bounds) for bounds in self._bounds), initial=0))

    def _pack(self, columns: Sequence[Sequence[int]]) -> tuple[int, ...]:
        places = [(start, 1 << width_of(*b)) for start, b in zip(self._starts, self._bounds, strict=False)]
        return tuple(
            sum(field % period << start for field, (start, period) in zip(fields, places, strict=True))
            for fields in zip(*columns, strict=True)
        )

    @cached_property
    def _model(self) -> Model:
        graph, format = Graph(), self.argument
        port = Port.input(graph, "x", format.width)
        y = self(
            fixed.unpack(port.word, format)
            if isinstance(format, Fixed)
            else unpacked.unpack(port.word, format)
        )
        bits = y.word[: self.result.width] if isinstance(y, Scaled) else unpacked.pack(y)
        return Model(
            Circuit(graph=graph, arguments=(port,), results=(Port.of("y", self.result.width, [bits]),))
        )

    def _check(self, curve: Curve, rows: Sequence[_Row], entries: Sequence[int]) -> None:
        """Run the hardware's own arithmetic on inputs all over each row, its first and last included."""
        fits = [row.function for row in rows]
        ends = np.array([sorted(map(float, row.ends)) for row in rows])
        patterns = self.argument.encode(np.linspace(ends[:, 0], ends[:, 1], CHECKS_PER_ROW, axis=1))
        x = self.argument.decode(patterns)
        results = self._model({"x": patterns.reshape(1, -1)}, {self.name: entries} if self.name else {})
        got = self.result.decode(results["y"]).reshape(x.shape)
        # Extended precision, where the machine has it, is what can judge a bound near binary64's own.
        wanted: NDArray[Any] = np.array(
            [fit(at) for fit, at in zip(fits, x.astype(np.longdouble), strict=True)]
        )
        size = np.abs(wanted)
        allowed = self._bound * (size if self._relative else np.ones_like(size))
        if not self._relative:
            rounding = self._half_unit(size.astype(np.float64) + self._bound)
            allowed += np.where(rounding > ROUNDING_SHARE * self._bound, rounding, 0)
        is_wide = self.result.width - getattr(self.result, "exponent_bits", 0) > 53
        allowed += size.max(axis=1, keepdims=True) * (8 * np.finfo(np.longdouble).eps + is_wide * 2.0**-53)
        allowed -= [[fit.doubt] for fit in fits]
        is_served = (ends[:, :1] <= x) & (x <= ends[:, 1:])
        if (wrong := is_served & ~(np.abs(got - wanted) <= allowed)).any():
            at = np.unravel_index(np.argmax(wrong), wrong.shape)
            raise curve.refusal(
                x[at],
                f"it is {float(wanted[at]):.12g} there, but in {self.result} the result would be "
                f"{got[at]:.12g}; give the result a wider format",
            )


def _misfit(curve: Curve, row: _Row, cause: str) -> InputError:
    return InputError(
        f"{curve.name} does not fit the table: near x = {float(row.ends[0]):.10g} {cause} that "
        "the hardware was built with; name it in also= and compile again"
    )
