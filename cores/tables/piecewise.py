"""Any function as one piecewise polynomial, from a number of one format to a number of another.

The bound is shared out in this order: the final rounding takes half a unit in the last place, and the
rest goes to cutting the series, to the position's low bits, and to `horner`'s arithmetic. Under a
relative bound each row is scaled to values from 1 to 4, and has its own exponent and sign.
"""

import math
from collections.abc import Sequence
from fractions import Fraction
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from tailrace.cores.errors import InputError
from tailrace.cores.formats import ROUNDING_FUNCTIONS, Fixed, Format
from tailrace.cores.graph.bits import lookup, read
from tailrace.cores.graph.circuit import Circuit, Port
from tailrace.cores.graph.model import Model
from tailrace.cores.graph.word import Graph, Table, Word, width_of
from tailrace.cores.operators import fixed, unpacked
from tailrace.cores.operators.compare import less
from tailrace.cores.operators.unpacked import Unpacked
from tailrace.cores.scaled import Scaled, places_for
from tailrace.cores.tables.cells import Cell, scale_of
from tailrace.cores.tables.chebyshev import GUARD_BITS, Series
from tailrace.cores.tables.curve import Curve, Fit
from tailrace.cores.tables.grid import BINARY64, Grid
from tailrace.cores.tables.outcome import Outcome
from tailrace.cores.tables.search import CONSTANT, FOR_A_FAMILY, FOR_THE_UNKNOWN, search

CHECKS_PER_ROW = 256
# A loadable coefficient may fill this much of its width. The rest keeps Horner's sums from growing a bit.
FILL = Fraction(7, 8)


class _Row(NamedTuple):
    """A segment's first and last input, the function there, and the polynomial that the table holds."""

    ends: tuple[Fraction, Fraction]
    function: Fit
    polynomial: Fit


class Piecewise:
    """The first of the curves, in hardware that fits them all. With a name, its table can be loaded."""

    def __init__(
        self,
        curves: Sequence[Curve],
        argument: Format,
        result: Format,
        name: str | None,
        segments: int | None = None,
    ) -> None:
        self._argument, self._name, self._domain = argument, name, curves[0].domain
        self._outcome = Outcome(result, curves[0].error, curves[0].relative)
        room = CONSTANT if name is None else FOR_A_FAMILY if len(curves) > 1 else FOR_THE_UNKNOWN
        self._is_for_a_family = room is FOR_A_FAMILY
        room = room if segments is None else room.granted(segments)
        error = self._outcome.error_before_rounding(curves, room.growth)
        self.plan = search(curves, Grid(argument), error, room)

        cells = [zone.cell for zone in self.plan.layout.zones]
        family = [self._rows(cells, member) for member in range(len(curves))]
        rows = [row for member in family for row in member]
        self._polynomials = self.plan.polynomials(self._series(rows))
        columns = self._columns(rows)
        self._bounds = [(min(column), max(column)) for column in columns]
        self._span = self._span_of(rows)
        if name is not None:
            self._make_room()
        self._initial = [column[: self.plan.layout.rows] for column in columns]
        self._check(curves[0], family[0], self.table.entries)

    @cached_property
    def table(self) -> Table:
        """The rows as one memory. Each has its coefficients from the constant one up, from bit 0 up."""
        return Table(self._pack(self._initial), self._starts[-1], self._name)

    def entries(self, curve: Curve) -> tuple[int, ...]:
        """What to load for another function, if it fits this hardware."""
        grid, zones = self.plan.layout.grid, self.plan.layout.zones
        rows = self._rows([Cell([curve], grid, zone.cell.piece, zone.cell.level) for zone in zones], 0)
        columns = self._columns(rows)
        for row, *fields in zip(rows, *columns, strict=True):
            least, greatest = self._span_of([row])
            if least < self._span[0] or greatest > self._span[1]:
                raise _misfit(curve, row, "its values are beyond the range")
            if not all(a <= field <= b for field, (a, b) in zip(fields, self._bounds, strict=True)):
                raise _misfit(curve, row, "its coefficients are beyond the widths")
        entries = self._pack(columns)
        self._check(curve, rows, entries)
        return entries

    def is_outside(self, x: Unpacked | Scaled) -> Word:
        """Whether x is NaN, or beyond what the ends of the domain round to."""
        format = self._argument
        if isinstance(x, Scaled):
            assert isinstance(format, Fixed)
            ends = np.ldexp(np.clip(self._domain, -(2.0**format.width), 2.0**format.width), x.places)
            first, last = map(int, ROUNDING_FUNCTIONS[format.rounding](ends))
            return (x.word < first) | (x.word > last)
        low, high = (unpacked.constant(x.graph, end, x.format) for end in self._domain)
        return x.is_nan | x.is_inf | less(x, low) | less(high, x)

    def __call__(self, x: Unpacked | Scaled, *, clamp: bool = True) -> Unpacked | Scaled:
        """The function of x. NaN gives NaN, or zero in fixed point.

        Outside the domain, a float is NaN unless it is to `clamp`. Otherwise it is that of the nearer end.
        """
        polynomials, terms, outcome = self._polynomials, self.plan.degree + 1, self._outcome
        coefficients = enumerate(zip(self._bounds, polynomials.places, strict=False))
        slope = sum(power * math.ldexp(max(-a, b), -places) for power, ((a, b), places) in coefficients)
        row, position = self.plan.layout.locate(x, self.plan.position_bits(slope))
        if self._name is None:
            value = polynomials.evaluate(row, position)
            scale = [lookup(row, column) for column in self._initial[terms:]]
        else:
            entry, places = read(row, self.table), zip(self._starts, self._bounds, strict=False)
            fields = [(entry >> start).within(*bounds) for start, bounds in places]
            value, scale = polynomials.horner(fields[:terms], position), fields[terms:]
        value = value.within(self._span[0] + outcome.bias, self._span[1] + outcome.bias)
        is_nan = x.is_nan if isinstance(x, Unpacked) else row.graph.word(0)
        if not clamp and not isinstance(outcome.format, Fixed):
            is_nan = self.is_outside(x)
        if outcome.relative:
            exponent, sign = scale
            return outcome.of_scaled(value, exponent, sign, is_nan)
        return outcome.of_signed(value, is_nan)

    def _rows(self, cells: Sequence[Cell], member: int) -> list[_Row]:
        """One curve on every row. A segment that holds no input repeats another."""
        plan, curve = self.plan, cells[0].curves[member]
        rows: list[_Row] = []
        for zone, cell in zip(plan.layout.zones, cells, strict=True):
            found = {}
            for segment in cell.below(zone.depth):
                polynomial = segment.polynomial(member, plan.degree)
                found[segment.number] = row = _Row(segment.piece.ends, segment.fits[member], polynomial)
                if math.ldexp(polynomial.doubt, -self._scale(row)) > plan.cut_error:
                    raise _misfit(curve, row, "it bends or jumps too sharply for the segments")
            rows += [found.get(number, row) for number in zone.numbers]
        points = (curve.fit(x, x) for x in plan.layout.points.values())
        return rows + [_Row((fit.start, fit.stop), fit, fit.cut(1)) for fit in points]

    def _scale(self, row: _Row) -> int:
        least, greatest = row.function.span
        return int(scale_of(max(least, -greatest), self._outcome.bound)) if self._outcome.relative else 0

    def _is_negated(self, row: _Row) -> bool:
        return self._outcome.relative and row.function.terms[0] < 0

    def _series(self, rows: Sequence[_Row]) -> Series:
        """The polynomials as the table holds them, with one empty term to show that they are cut."""
        places, count = places_for(self.plan.error) + GUARD_BITS, self.plan.degree + 2
        terms = np.zeros((len(rows), count), dtype=object)
        for at, row in enumerate(rows):
            shift = places - row.polynomial.places - self._scale(row)
            signed = row.polynomial.terms[:count] * (-1 if self._is_negated(row) else 1)
            terms[at] = signed << shift if shift > 0 else signed >> -shift
        terms[:, 0] += int(math.ldexp(self._outcome.bias, places))
        return Series(terms, places)

    def _columns(self, rows: Sequence[_Row]) -> list[list[int]]:
        """Each power's coefficients, and under a relative bound the exponents and signs."""
        columns = self._series(rows).powers(self._polynomials.places)
        if self._outcome.relative:
            columns += [[self._scale(row) for row in rows], [int(self._is_negated(row)) for row in rows]]
        return columns

    def _span_of(self, rows: Sequence[_Row]) -> tuple[float, float]:
        """Bounds on what the polynomials give, apart from the bias."""
        values = [math.ldexp(end, -self._scale(row)) for row in rows for end in row.function.span]
        reach = max(map(abs, values))
        margin = self.plan.error + reach * 2**-48
        return (1, reach + margin) if self._outcome.relative else (min(values) - margin, max(values) + margin)

    def _make_room(self) -> None:
        """Allow for larger coefficients and values, of either sign."""
        terms, growth, outcome = self.plan.degree + 1, self.plan.room.growth, self._outcome
        for power, (least, greatest) in enumerate(self._bounds[:terms]):
            wanted = math.ceil(Fraction(growth) * max(-least, greatest, 1))
            reach = max(wanted, math.floor(FILL * 2 ** wanted.bit_length()))
            self._bounds[power] = -reach, reach
        if outcome.relative:
            (least, greatest), more = self._bounds[terms], math.ceil(math.log2(growth))
            self._bounds[0] = 0, math.ceil(4 * 2 ** self._polynomials.places[0]) - 1
            self._bounds[terms:], self._span = [(least - more, greatest + more), (0, 1)], (1, 4)
            return
        (low, high), top = self._span, growth * max(-self._span[0], self._span[1])
        self._span = -top, top
        if isinstance(outcome.format, Fixed) and self._is_for_a_family:
            # Saturation is built only on a side where the family needs it.
            first, last = (float(limit) - outcome.bias for limit in Grid(outcome.format).limits)
            self._span = -top if low < first else max(-top, first), top if high > last else min(top, last)

    @property
    def _starts(self) -> list[int]:
        """Each field's lowest bit in an entry, and then the entry's width."""
        return list(accumulate((width_of(*bounds) for bounds in self._bounds), initial=0))

    def _pack(self, columns: Sequence[Sequence[int]]) -> tuple[int, ...]:
        entries = np.zeros(len(columns[0]), dtype=object)
        for column, start, bounds in zip(columns, self._starts, self._bounds, strict=False):
            entries += np.array(column, dtype=object) % (1 << width_of(*bounds)) << start
        return tuple(entries)

    @cached_property
    def _model(self) -> Model:
        graph, format, width = Graph(), self._argument, self._outcome.format.width
        port = Port.input(graph, "x", format.width)
        x = (
            fixed.unpack(port.word, format)
            if isinstance(format, Fixed)
            else unpacked.unpack(port.word, format)
        )
        y = self(x)
        result = Port.of("y", width, [y.word[:width] if isinstance(y, Scaled) else unpacked.pack(y)])
        return Model(Circuit(graph=graph, arguments=(port,), results=(result,)))

    def _check(self, curve: Curve, rows: Sequence[_Row], entries: Sequence[int]) -> None:
        """Run the hardware's own arithmetic on inputs all over each row, its first and last included."""
        format = self._outcome.format
        low, high = np.array([_inwards(*sorted(row.ends)) for row in rows]).T[..., np.newaxis]
        patterns = self._argument.encode(np.linspace(low[:, 0], high[:, 0], CHECKS_PER_ROW, axis=1))
        x = self._argument.decode(patterns)
        results = self._model({"x": patterns.reshape(1, -1)}, {self._name: entries} if self._name else {})
        got = format.decode(results["y"]).reshape(x.shape)
        is_served = (low <= x) & (x <= high)
        # Extended precision, where the machine has it, is what can judge a bound near binary64's own.
        inside = np.clip(x, low, high).astype(np.longdouble)
        wanted = np.array([row.function(at) for row, at in zip(rows, inside, strict=True)])
        size = np.abs(wanted).astype(np.float64)
        is_rounded = (format.width if isinstance(format, Fixed) else format.precision) > 53
        noise = size.max(axis=1, keepdims=True) * (8 * np.finfo(np.longdouble).eps + is_rounded * 2.0**-53)
        allowed = self._outcome.allowed(size) - [[row.function.doubt] for row in rows] + noise
        if (is_wrong := is_served & ~(np.abs(got - wanted) <= allowed)).any():
            at = np.argmax(is_wrong)
            raise curve.refusal(
                x.flat[at],
                f"it is {float(wanted.flat[at]):.12g} there, but in {format} the result would be "
                f"{got.flat[at]:.12g}; give the result a wider format",
            )


def _inwards(low: Fraction, high: Fraction) -> tuple[float, float]:
    """The first and the last binary64 number of an interval."""
    return float(BINARY64.ceil(low)), -float(BINARY64.ceil(-high))


def _misfit(curve: Curve, row: _Row, cause: str) -> InputError:
    return InputError(
        f"{curve.name} does not fit the table: near x = {float(row.ends[0]):.10g} {cause} that "
        "the hardware was built with; name it in also= and compile again"
    )
