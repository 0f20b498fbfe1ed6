"""Sums that do not depend on the order of their terms, at one term a cycle.

An *unrounded* sum is a few integers, its parts. On the host they lie along an array's last axis.
Unrounded sums merge exactly, so a result does not depend on lanes, tiles or devices either.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from numbers import Integral
from operator import or_
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tailrace.cores.errors import InputError
from tailrace.cores.formats import FIXED_WIDTHS, Boolean, Fixed, Float, Format
from tailrace.cores.graph.bits import lookup
from tailrace.cores.graph.circuit import Circuit, Port
from tailrace.cores.graph.model import Model
from tailrace.cores.graph.word import Graph, Operand, Word, add, choose, join, select
from tailrace.cores.limbs import LIMB_BITS, Patterns
from tailrace.cores.operators.rounding import round_to
from tailrace.cores.operators.unpacked import Unpacked, pack
from tailrace.cores.scaled import Scaled

Unrounded: TypeAlias = NDArray[Any]

HEADROOM = 31
"""A sum holds 2^HEADROOM terms."""
_DIGIT_PLACES = 5
DIGIT_BITS = 1 << _DIGIT_PLACES
# The logic that rotates the bins grows as the square of the window. A window over every exponent needs none.
_WIDEST_WINDOW, _MOST_COVERED_BITS = 512, 11


class Part(NamedTuple):
    """One integer of an unrounded sum."""

    name: str
    width: int
    signed: bool = True


class Running(NamedTuple):
    """An accumulator's parts before this cycle's term is added, and after."""

    before: list[Word]
    after: list[Word]


class Sum(ABC):
    """An accumulator for terms of one format. Its rounded result has `format`."""

    format: Format
    parts: tuple[Part, ...]

    def accumulate(
        self, term: Any, *, counts: Word, ends: Word, stride: int = 1, ceiling: Word | None = None
    ) -> Running:
        """Adds the term in each cycle in which `counts` is high, and clears after one with `ends`.

        Clearing takes no logic: it is the registers' synchronous reset. With a `stride`, that many sums are
        interleaved in a ring of registers that advances with each term. A float sum's `base` stays at or
        below the `ceiling`, and digits above its window are then left out.
        """
        graph, running = counts.graph, self._add(term, counts, ceiling)
        for old, new in zip(*running, strict=True):
            ring = [old, *(graph.state(old.least, old.greatest) for _ in range(stride - 1))]
            for register, following in zip(ring, [*ring[1:], new], strict=True):
                moved = following if stride == 1 else select(counts, following, register)
                graph.updates[register] = select(ends, 0, moved)
        return running

    @abstractmethod
    def _add(self, term: Any, counts: Word, ceiling: Word | None) -> Running:
        """Makes the state registers, and gives their values without and with the term."""

    @abstractmethod
    def round(self, parts: Sequence[Word], overflowed: Operand = 0, count: Operand | None = None) -> Word:
        """The result's bit pattern. A sum with a guard needs the `count` of its terms."""

    @abstractmethod
    def merge(self, a: Unrounded, b: Unrounded) -> Unrounded:
        """Combines two unrounded sums exactly."""

    @abstractmethod
    def finish(self, sums: Unrounded, count: int | None = None) -> Patterns:
        """The host's version of `round`."""

    def zeros(self, shape: tuple[int, ...]) -> Unrounded:
        """An array of empty sums."""
        is_wide = any(part.width + (not part.signed) > LIMB_BITS for part in self.parts)
        return np.zeros((*shape, len(self.parts)), object if is_wide else np.int64)

    def from_patterns(self, name: str, patterns: Mapping[str, Patterns]) -> Unrounded:
        """Unrounded sums from the bit patterns of their parts, which are called NAME_PART."""
        sums = self.zeros(patterns[f"{name}_{self.parts[0].name}"].shape)
        for k, part in enumerate(self.parts):
            sums[..., k] = patterns[f"{name}_{part.name}"].astype(sums.dtype)
            if part.signed and sums.dtype == object:
                sums[..., k] -= sums[..., k] >> part.width - 1 << part.width
            elif part.signed:
                sums[..., k] = sums[..., k] << LIMB_BITS - part.width >> LIMB_BITS - part.width
        return sums

    def to_patterns(self, name: str, sums: Unrounded) -> dict[str, Patterns]:
        """The inverse of `from_patterns`."""
        return {
            f"{name}_{part.name}": _low_bits(sums[..., k], part.width) for k, part in enumerate(self.parts)
        }


def sum_of(
    format: Format | Boolean,
    window: int | None = None,
    headroom: int = HEADROOM,
    spare_bits: int = DIGIT_BITS,
) -> Sum:
    """The accumulator for terms of that format. Truth values are counted.

    By default a float's window has `spare_bits` more than its precision.
    """
    if isinstance(format, Float):
        if window is not None and (not isinstance(window, Integral) or window < format.precision):
            raise InputError(f"window is a number of bits, at least {format.precision} here, not {window!r}")
        if window is not None and window > _WIDEST_WINDOW:
            window = 2 * format.bias + format.precision + 2 * DIGIT_BITS  # every exponent
            if format.exponent_bits > _MOST_COVERED_BITS:
                raise InputError(
                    f"window is at most {_WIDEST_WINDOW:,} bits with over {_MOST_COVERED_BITS} exponent bits"
                )
        return FloatSum(format, format.precision + spare_bits if window is None else int(window), headroom)
    return FixedSum(format if isinstance(format, Fixed) else Fixed(1, 0, signed=False))


class FixedSum(Sum):
    """An exact fixed-point accumulator, with `HEADROOM` more integer bits unless the format wraps."""

    format: Fixed

    def __init__(self, terms: Fixed) -> None:
        headroom = HEADROOM * (terms.overflow != "wrap")
        if terms.width + headroom not in FIXED_WIDTHS:
            raise InputError(f"a sum of {terms} needs over {FIXED_WIDTHS[-1]} bits; cast its terms narrower")
        self.format = replace(terms, integer_bits=terms.integer_bits + headroom)
        self.parts = (Part("sum", self.format.width, terms.signed),)

    def _add(self, term: Scaled | Word, counts: Word, ceiling: Word | None) -> Running:
        before = counts.graph.state(*self.format.limits)
        total = (before + (term.word if isinstance(term, Scaled) else term)).within(*self.format.limits)
        return Running([before], [select(counts, total, before)])

    def round(self, parts: Sequence[Word], overflowed: Operand = 0, count: Operand | None = None) -> Word:
        saturates = parts[0].graph.word(overflowed) & (self.format.overflow != "wrap")
        return select(saturates, self.format.limits[1], parts[0])[: self.format.width]

    def merge(self, a: Unrounded, b: Unrounded) -> Unrounded:
        return np.asarray(a + b)

    def finish(self, sums: Unrounded, count: int | None = None) -> Patterns:
        return _low_bits(sums[..., 0], self.format.width)


@dataclass(frozen=True)
class FloatSum(Sum):
    """A binned float accumulator: exact in `window` bits below the largest term's leading one.

    The whole exponent range is cut into digits at fixed places, numbered by *level*. A ring of bins
    holds the highest levels that any term has reached, from `base` up, and no carry passes between
    them. A level's total is thus exact or dropped whole, whenever its terms came (Demmel and Nguyen,
    "Parallel Reproducible Summation"). NaN and infinities give what IEEE 754 addition gives.
    """

    format: Float
    window: int
    headroom: int

    @cached_property
    def _digits(self) -> int:
        """The number of digits that a term spans. Its leading one is always in the highest."""
        return math.ceil(self.format.fraction_bits / DIGIT_BITS) + 1

    @cached_property
    def _padding(self) -> int:
        return (self._digits - 1) * DIGIT_BITS - self.format.fraction_bits

    @cached_property
    def levels(self) -> int:
        """The number of digit positions in the format's whole range."""
        return (2 * self.format.bias >> _DIGIT_PLACES) + self._digits

    @cached_property
    def bins(self) -> int:
        """The number of levels in the window."""
        return min(math.ceil((self.window - 1) / DIGIT_BITS) + 1, self.levels)

    @property
    def widest_window(self) -> int:
        """The widest useful window, in bits. Up to 11 exponent bits, it covers every level."""
        return (
            (self.levels - 1) * DIGIT_BITS
            if self.format.exponent_bits <= _MOST_COVERED_BITS
            else _WIDEST_WINDOW
        )

    @cached_property
    def holdings(self) -> NDArray[np.int64]:
        """The level that each bin holds, indexed by [base, bin]."""
        base = np.arange(self.levels - self.bins + 1)[:, np.newaxis]
        return np.asarray(base + (np.arange(self.bins) - base) % self.bins)

    @cached_property
    def parts(self) -> tuple[Part, ...]:  # type: ignore[override]
        bases, bins = self.holdings.shape
        return (
            Part("base", bases.bit_length(), signed=False),
            Part("flags", 3, signed=False),  # a term was NaN, -∞, +∞
            *(Part(f"bin{k}", DIGIT_BITS + self.headroom + 1) for k in range(bins)),
        )

    def _aligned(self, term: Unpacked, counts: Word) -> tuple[Word, list[Word], Word]:
        """The level of a term's lowest digit, its digits from there up, and whether to add them."""
        significand, exponent = term.as_stored()
        field = exponent + self.format.bias
        bits = significand.word << field[:_DIGIT_PLACES] << self._padding
        digits = [(bits >> k * DIGIT_BITS)[:DIGIT_BITS] for k in range(self._digits)]
        return field >> _DIGIT_PLACES, digits, counts & ~(term.is_zero | term.is_inf | term.is_nan)

    def _add(self, term: Unpacked, counts: Word, ceiling: Word | None) -> Running:
        graph, (bases, bins) = counts.graph, self.holdings.shape
        level, digits, adds = self._aligned(term, counts)
        old_base, old_flags = graph.state(0, bases - 1), graph.state(0, 7)
        needs = [min(max(k + self._digits - bins, 0), bases - 1) for k in range(1 << level.width)]
        needed = select(adds, lookup(level, needs), 0)
        if ceiling is not None:
            needed = select(ceiling < needed, ceiling, needed).within(0, bases - 1)
        base = select(old_base < needed, needed, old_base)
        raised = join(join(term.is_nan, term.is_inf & term.sign, 1), term.is_inf & ~term.sign, 1)
        before, after = [old_base, old_flags], [base, old_flags | select(counts, raised, 0)]
        for part, holdings in zip(self.parts[2:], self.holdings.T.tolist(), strict=True):
            held = lookup(base, holdings)
            hits = (adds & held.equals(level + k) for k in range(self._digits))
            digit = reduce(or_, (-hit & each for hit, each in zip(hits, digits, strict=True)))
            before.append(graph.state(-1 << part.width - 1, (1 << part.width - 1) - 1))
            kept = select(held.equals(lookup(old_base, holdings)), before[-1], 0)
            after.append(add(kept, digit ^ -term.sign, term.sign).wrap(part.width))
        return Running(before, after)

    def _total(self, base: Word, bins: list[Word]) -> tuple[Word, Word]:
        """The sign and the magnitude of the bins together, in units of the lowest."""
        turn = lookup(base, [k % len(bins) for k in range(len(self.holdings))])
        total = base.graph.word(0)
        for k in range(len(bins)):
            digit, place = choose(turn, bins[k:] + bins[:k]), k * DIGIT_BITS
            total = join((total >> place) + digit, total[:place], place)
        is_negative = total < 0
        return is_negative, add(total ^ -is_negative, 0, is_negative).within(0, -total.least)

    def round(self, parts: Sequence[Word], overflowed: Operand = 0, count: Operand | None = None) -> Word:
        base, flags, *bins = parts
        is_negative, magnitude = self._total(base, bins)
        rounded = round_to(
            self.format,
            Scaled(magnitude, self._padding + self.format.bias + self.format.fraction_bits),
            base << _DIGIT_PLACES,
            sign=select(flags[:2].any(), flags[1], is_negative),
            is_inf=flags[:2].any(),
            is_nan=flags[2] | flags[0] & flags[1] | overflowed,
        )
        return pack(rounded)

    def merge(self, a: Unrounded, b: Unrounded) -> Unrounded:
        base = np.maximum(a[..., :1], b[..., :1])
        kept = (np.where(self.holdings[x[..., 0]] >= base, x[..., 2:], 0) for x in (a, b))
        return np.concatenate([base, a[..., 1:2] | b[..., 1:2], np.add(*kept)], axis=-1)

    def finish(self, sums: Unrounded, count: int | None = None) -> Patterns:
        widest = replace(self, headroom=HEADROOM)
        patterns = widest.to_patterns("sum", sums.reshape(1, -1, len(self.parts)))
        return self._rounding(patterns)["result"].reshape(sums.shape[:-1])

    @cached_property
    def _rounding(self) -> Model:
        graph, widest = Graph(), replace(self, headroom=HEADROOM)
        ports = tuple(Port.input(graph, f"sum_{part.name}", part.width) for part in widest.parts)
        base, flags, *bins = (port.word for port in ports)
        parts = [base.within(0, len(self.holdings) - 1), flags, *(bin.wrap(bin.width) for bin in bins)]
        result = Port.of("result", self.format.width, [widest.round(parts)])
        return Model(Circuit(graph=graph, arguments=ports, results=(result,)))


def _low_bits(integers: NDArray[Any], width: int) -> Patterns:
    if integers.dtype != object:
        return np.asarray(integers.astype(np.uint64) & np.uint64((1 << width) - 1))
    bits = np.asarray(integers & (1 << width) - 1, dtype=object)
    return bits.astype(np.uint64) if width <= LIMB_BITS else bits
