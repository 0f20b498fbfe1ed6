"""Exact products, rewritten as sums of what a part has: DSP tiles, Booth rows and small tables."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tailrace.cores.graph.bits import lookup
from tailrace.cores.graph.cost import Span, Tiling, row_area, tile
from tailrace.cores.graph.timing import Timing
from tailrace.cores.graph.word import Word, add, join


class Term(NamedTuple):
    """(value + carry) << shift."""

    shift: int
    value: Word
    carry: Word | int = 0


class Plan(NamedTuple):
    """One way to a product. Terms are made only for the plan that is chosen."""

    area: float
    terms: Iterable[Term]


def multiply(a: Word, b: Word, needed: int, timing: Timing) -> Word:
    """A word whose low `needed` bits are those of a × b. Every product left in it fits one DSP."""
    if a.constant is not None:
        a, b = b, a
    plans = [_tiled(a, b, needed, timing)]
    if b.constant is not None:
        plans += [_shifts_and_adds(a, b.constant, timing), _tabulated(a, b.constant, timing)]
    elif a is b and a.width >= timing.family.multiplier[1]:
        plans.append(_folded_square(a, needed, timing))
    terms = min(plans, key=lambda plan: plan.area).terms
    # From the right, so that each adder leaves the bits below it finished.
    total = a.graph.word(0)
    for shift, value, carry in sorted(terms, key=lambda term: term.shift):
        if shift < needed:
            total = join(add(total >> shift, value, carry), total[:shift], shift)
    return total


def _whole(word: Word) -> Span:
    return Span(0, word.width, word.signed)


def _field(word: Word, span: Span, limit: int | None = None) -> Word:
    """The span's value, or its low `limit` bits."""
    if limit is not None and limit < span.width:
        return word[span.start : span.start + max(limit, 0)]
    return word >> span.start if span.signed else word[span.start : span.start + span.width]


def _tiled(a: Word, b: Word, needed: int, timing: Timing) -> Plan:
    tiling = tile(_whole(a), _whole(b), timing.family, use_dsps=timing.has_dsps)
    return Plan(tiling.area, _tile_terms(a, b, tiling, needed))


def _tile_terms(a: Word, b: Word, tiling: Tiling, needed: int) -> Iterator[Term]:
    for a_span, b_span, in_dsp in tiling.tiles:
        shift = a_span.start + b_span.start
        x, y = _field(a, a_span, needed - shift), _field(b, b_span, needed - shift)
        if in_dsp:
            yield Term(shift, x * y)
        elif a_span.signed_width >= b_span.signed_width:
            yield from _booth_rows(x, y, shift)
        else:
            yield from _booth_rows(y, x, shift)


def _booth_rows(long: Word, short: Word, shift: int) -> Iterator[Term]:
    """Radix-4 digits from -2 to 2. A row's bit has five inputs, and shares a LUT with its adder."""
    for position in range(0, short.width + (not short.signed), 2):
        below, low, negative = ((short << 1)[position + offset] for offset in range(3))
        single = below ^ low
        double = ~single & (low ^ negative)
        magnitude = (long & -single) | (long << 1 & -double)
        yield Term(shift + position, magnitude ^ -negative, negative)


def _folded_square(a: Word, needed: int, timing: Timing) -> Plan:
    """(high + low)² = high² + low × (2 high + low), and that last sum is only wiring."""
    low_width = timing.family.multiplier[1] - 1
    high, low = a >> low_width, a[:low_width]
    cross = _tiled(join(high, low, low_width + 1), low, needed, timing)
    square = _tiled(high, high, needed - 2 * low_width, timing)
    upper = (term._replace(shift=term.shift + 2 * low_width) for term in square.terms)
    return Plan(cross.area + square.area, (term for terms in (cross.terms, upper) for term in terms))


def _shifts_and_adds(a: Word, constant: int, timing: Timing) -> Plan:
    """A row for each digit of the constant's non-adjacent form."""
    plus, minus = (3 * constant & ~constant) >> 1, (~(3 * constant) & constant) >> 1
    shifts = [shift for shift in range((plus | minus).bit_length()) if (plus | minus) >> shift & 1]
    terms = (Term(shift, a) if plus >> shift & 1 else Term(shift, a ^ -1, 1) for shift in shifts)
    return Plan((len(shifts) - 1) * row_area(a.width, timing.family), terms)


def _tabulated(a: Word, constant: int, timing: Timing) -> Plan:
    """A row for each few bits of `a`, read from a table of the constant's multiples."""
    step = timing.family.lut_inputs - timing.family.logic_in_adders
    starts = range(0, a.width, step)

    def row(start: int) -> Term:
        width = min(step, a.width - start)
        sign = 1 << width - 1 if a.signed and start == starts[-1] else 0
        multiples = [((digit ^ sign) - sign) * constant for digit in range(1 << width)]
        return Term(start, lookup(a[start : start + width], multiples))

    return Plan(len(starts) * row_area(constant.bit_length() + step, timing.family), map(row, starts))
