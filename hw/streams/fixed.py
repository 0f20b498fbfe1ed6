"""Fixed point as a machine's integers. Sums and products are exact, so only `fit` rounds or saturates."""

import functools
import math
from collections.abc import Callable, Hashable, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

from tailrace.cores.formats import Fixed, Float, Rounding
from tailrace.cores.graph.bits import lookup
from tailrace.cores.graph.circuit import Circuit, Port
from tailrace.cores.graph.word import Graph, Word, join, select
from tailrace.cores.operators import fixed
from tailrace.cores.scaled import Scaled
from tailrace.hw.hls.lower import lower_fixed
from tailrace.hw.hls.widths import Intermediate
from tailrace.hw.programs.ir import operations, values
from tailrace.hw.programs.ir.values import FALSE, Integer, Value, as_value
from tailrace.hw.streams.machine import whole_term

LUT_INPUTS = 6
"""Whether so few high bits are all alike is one level of logic, which counts in a recurrence."""


class Exact(NamedTuple):
    """`units` / 2**`places`."""

    units: Value
    places: int

    @classmethod
    def of(cls, number: Fraction) -> "Exact":
        """A binary fraction, with the fewest places."""
        return cls(as_value(number.numerator), number.denominator.bit_length() - 1)

    @classmethod
    def from_bits(cls, pattern: Value, format: Fixed) -> "Exact":
        """The number with that pattern."""
        return cls(values.bits(pattern, Integer(*format.limits)), format.fraction_bits)

    @property
    def bounds(self) -> tuple[float, float]:
        """Its least and greatest value."""
        own = self.units.range
        return math.ldexp(own.least, -self.places), math.ldexp(own.greatest, -self.places)

    @property
    def size(self) -> int:
        """The exponent of the least power of two that its magnitude does not pass."""
        own = self.units.range
        return (max(-own.least, own.greatest, 1) - 1).bit_length() - self.places

    def at(self, places: int) -> Value:
        """Its units with that many places, which are no fewer than it has."""
        return self.units << places - self.places

    def times(self, other: "Exact") -> "Exact":
        """The product."""
        is_shift = any(abs(x.units.constant or 0).bit_count() == 1 for x in (self, other))
        a, b = (x.units if is_shift else whole_term(x.units) for x in (self, other))
        return Exact(a * b, self.places + other.places)


def aligned(*numbers: Exact) -> tuple[list[Value], int]:
    """Their units with the same places, and those."""
    places = max(x.places for x in numbers)
    return [x.at(places) for x in numbers], places


def rounded(x: Exact, places: int, rounding: Rounding = "nearest") -> Exact:
    """With at most that many places."""
    return x if x.places <= places else Exact(_fitted(x.units, x.places - places, rounding, None)[0], places)


def fit(x: Exact, format: Fixed) -> tuple[Exact, Value]:
    """In that format, and whether it has saturated."""
    places, limits = format.fraction_bits, Integer(*format.limits)
    units, dropped = x.at(max(places, x.places)), max(x.places - places, 0)
    if format.overflow == "wrap":
        return Exact(values.wrap(_fitted(units, dropped, format.rounding, None)[0], limits), places), FALSE
    units, overflows = _fitted(units, dropped, format.rounding, limits)
    return Exact(units, places), overflows


def half_place(units: Value, dropped: int) -> int:
    """What rounding to nearest adds before it drops so many bits. It is 0 if those are all zero."""
    terms, offset = values.terms_of(units)
    is_exact = dropped <= 0 or not any(x % (1 << dropped) for x in (*terms.values(), offset))
    return 0 if is_exact else 1 << dropped - 1


def _fitted(units: Value, dropped: int, rounding: Rounding, limits: Integer | None) -> tuple[Value, Value]:
    """Half a place joins the sum that is rounded, so that a tie needs no adder: it only clears a bit."""
    if not half_place(units, dropped):
        units, dropped = units // (1 << dropped), 0
    if dropped:
        units += {"nearest": 1 << dropped - 1, "ceil": (1 << dropped) - 1}.get(rounding, 0)
    if (not dropped or rounding in ("floor", "ceil")) and (
        not limits or limits.holds((units >> dropped).range)
    ):
        return units >> dropped, FALSE
    result, overflows = applied(_fit, (dropped, rounding, limits), [units])
    return result, overflows


def _fit(dropped: int, rounding: Rounding, limits: Integer | None, x: Word) -> list[Word]:
    whole = near = x >> dropped
    if dropped and rounding == "nearest":
        near = join(whole >> 1, whole[0] & x[:dropped].any(), 1)
    elif dropped and rounding == "trunc":
        whole = near = fixed.rounded(Scaled(x, dropped), rounding).word
    if limits is None or (limits.least <= whole.least and whole.greatest <= limits.greatest):
        return [near, x.graph.word(0)]
    high = whole >> limits.greatest.bit_length()
    is_negative = whole < 0
    if limits.signed and high.signed and 1 < high.width <= LUT_INPUTS:
        overflows = lookup(high[: high.width], [0, *[1] * (2**high.width - 2), 0])
    else:
        overflows = (high ^ -is_negative if limits.signed else high).any()
    limit = select(is_negative, limits.least, limits.greatest)
    result = select(overflows, limit, near.within(limits.least, limits.greatest))
    return [
        result.within(max(near.least, limits.least), max(min(near.greatest, limits.greatest), limits.least)),
        overflows,
    ]


def to_float(x: Exact, format: Float) -> Value:
    """The nearest."""
    if x.places <= 0:
        return operations.cast(x.at(0), format)
    own = x.units.range
    container = Intermediate(max(own.width - x.places, own.signed), x.places, own.signed)
    return operations.cast(values.bits(x.units, container), format)


def function(
    primitive: str, details: tuple[Hashable, ...], operands: Sequence[Exact], format: Fixed
) -> Value:
    """A kernel's primitive: the units of its result in that format, or a truth value."""
    places = tuple(x.places for x in operands)
    return applied(_function, (primitive, details, places, format), [x.units for x in operands])[0]


def _function(primitive: str, details: Any, places: Sequence[int], format: Fixed, *words: Word) -> list[Word]:
    result: Any = lower_fixed(primitive, list(map(Scaled, words, places)), list(details), format)
    return [result.units(format.fraction_bits) if isinstance(result, Scaled) else result]


def table(index: Value, entries: Sequence[int]) -> Value:
    """A ROM."""
    return applied(_table, (tuple(entries),), [index])[0]


def _table(entries: Sequence[int], index: Word) -> list[Word]:
    return [lookup(index, list(entries))]


def applied(
    build: Callable[..., Sequence[Word]], details: tuple[Any, ...], operands: Sequence[Value]
) -> list[Value]:
    """The integers that `build(*details, *words)` makes of these. Equal calls are one kind of operator."""
    circuit, types = circuit_of(build, details, tuple(x.range for x in operands))
    return operations.call(circuit, operands, types)


@functools.lru_cache(maxsize=4096)
def circuit_of(
    build: Callable[..., Sequence[Word]], details: tuple[Any, ...], types: tuple[Integer, ...]
) -> tuple[Circuit, list[Integer]]:
    """From integers of these types to those that `build` makes of them, and their types."""
    graph = Graph()
    ports = [Port.input(graph, f"x{at}", type.width) for at, type in enumerate(types)]
    words = build(*details, *map(operations.read_pattern, (port.word for port in ports), types))
    ranges = [Integer(word.least, word.greatest) for word in words]
    results = (
        Port.of(f"y{at}", own.width, [x[: own.width]])
        for at, (x, own) in enumerate(zip(words, ranges, strict=True))
    )
    return Circuit(graph=graph, arguments=tuple(ports), results=tuple(results)), ranges
