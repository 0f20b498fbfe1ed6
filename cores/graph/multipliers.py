"""Exact products, rewritten as sums of what a part has: DSP tiles, Booth rows and small tables."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tailrace.cores.graph.bits import digits, lookup
from tailrace.cores.graph.cost import Span, Tiling, row_area, tile
from tailrace.cores.graph.dsp import POST_ADDER
from tailrace.cores.graph.timing import Timing
from tailrace.cores.graph.word import Graph, Op, Word, add, choose, join, width_of


class Term(NamedTuple):
    """(value + carry) << shift."""

    shift: int
    value: Word
    carry: Word | int = 0

    @property
    def is_tile(self) -> bool:
        """Whether it is just a DSP's product."""
        return self.value.op is Op.MULTIPLY and isinstance(self.carry, int) and not self.carry


class Plan(NamedTuple):
    """One way to a product. Terms are made only for the plan that is chosen."""

    area: float
    terms: Iterable[Term]


def multiply(a: Word, b: Word, needed: int, timing: Timing) -> Word:
    """A word whose low `needed` bits are those of a × b. Every product left in it fits one DSP."""
    return accumulate(a.graph, product_terms(a, b, needed, timing), timing)


def product_terms(a: Word, b: Word, needed: int, timing: Timing, *, is_summed: bool = False) -> list[Term]:
    """Terms of least area whose sum has the low `needed` bits of a × b.

    A DSP is worth more where its adders take the place of LUTs: if a factor is a sum, or the product
    `is_summed` with others.
    """
    if a.constant is not None:
        a, b = b, a
    pre_adder = min(max(x.width * (x.op is Op.ADD) for x in (a, b)), timing.family.multiplier[0])
    saved = pre_adder + min(a.width + b.width, timing.family.accumulator) * is_summed
    price = max(timing.price - saved * timing.packs_dsps, -min(a.width, b.width))
    terms = min(_plans(a, b, needed, timing, price), key=lambda plan: plan.area).terms
    return [term for term in terms if term.shift < needed]


def area_in_luts(a: Word, b: Word, timing: Timing) -> float:
    """Of a × b without DSPs."""
    a, b = (b, a) if a.constant is not None else (a, b)
    return min(plan.area for plan in _plans(a, b, a.width + b.width, timing, math.inf))


def accumulate(graph: Graph, terms: list[Term], timing: Timing) -> Word:
    """Their sum. It goes from the right, so that each adder leaves the bits below it finished."""
    total = graph.word(0)
    for term in sorted(terms, key=lambda term: term.shift):
        shift, value, carry = term
        high = multiply_add(value, total >> shift, timing) if term.is_tile else None
        total = join(add(total >> shift, value, carry) if high is None else high, total[:shift], shift)
    return total


def multiply_add(product: Word, addend: Word, timing: Timing) -> Word | None:
    """Their sum in the post-adder of the product's DSP, or None if it has none that is wide enough."""
    least, greatest = product.least + addend.least, product.greatest + addend.greatest
    widest = max(width_of(min(least, -1), greatest), addend.signed_width)
    if product.op is not Op.MULTIPLY or addend.constant == 0 or widest > timing.family.accumulator:
        return None
    return product.graph.make(Op.ADD, (product, addend, product.graph.word(0)), least, greatest, POST_ADDER)


def _plans(a: Word, b: Word, needed: int, timing: Timing, price: float) -> Iterator[Plan]:
    yield _tiled(a, b, needed, timing, price)
    if b.constant is not None:
        yield _shifts_and_adds(a, b.constant, timing)
        yield _tabulated(a, b.constant, timing)
    elif a is b and a.width >= timing.family.multiplier[1]:
        yield _folded_square(a, needed, timing, price)


def _whole(word: Word) -> Span:
    return Span(0, word.width, word.signed)


def _field(word: Word, span: Span, limit: int | None = None) -> Word:
    """The span's value, or its low `limit` bits."""
    if limit is not None and limit < span.width:
        return word[span.start : span.start + max(limit, 0)]
    return (
        (word >> span.start).wrap(span.width) if span.signed else word[span.start : span.start + span.width]
    )


def _tiled(a: Word, b: Word, needed: int, timing: Timing, price: float) -> Plan:
    tiling = tile(_whole(a), _whole(b), timing.family, price)
    return Plan(tiling.area, _tile_terms(a, b, tiling, needed, timing))


def _tile_terms(a: Word, b: Word, tiling: Tiling, needed: int, timing: Timing) -> Iterator[Term]:
    rows = _booth_rows if timing.family.lut_inputs > 4 else _narrow_rows
    for a_span, b_span, recoded in tiling.tiles:
        shift = a_span.start + b_span.start
        x, y = _field(a, a_span, needed - shift), _field(b, b_span, needed - shift)
        if recoded is None:
            # Yosys cuts low zeros off a factor, and then no longer finds the post-adder.
            x_zeros, y_zeros = _low_zeros(x), _low_zeros(y)
            yield Term(shift + x_zeros + y_zeros, (x >> x_zeros) * (y >> y_zeros))
        else:
            long, short, whole, span = (x, y, b, b_span) if recoded else (y, x, a, a_span)
            yield from rows(long, short, whole[span.start - 1] if span.rounds else a.graph.word(0), shift)


def _low_zeros(word: Word) -> int:
    if word.op is Op.JOIN and word.operands[1].constant == 0:
        return int(word.detail)
    return (word.constant & -word.constant).bit_length() - 1 if word.constant else 0


def _booth_rows(long: Word, short: Word, below: Word, shift: int) -> Iterator[Term]:
    """long × (short + below), by digits from -2 to 2. A row's bit has five inputs: a LUT with its adder."""
    for position in range(0, short.width + (not short.signed), 2):
        low, negative = short[position], short[position + 1]
        magnitude = choose(join(low, below, 1) ^ -negative & 3, [0, long, long, long << 1])
        yield Term(shift + position, magnitude ^ -negative, negative)
        below = negative


def _narrow_rows(long: Word, short: Word, below: Word, shift: int) -> Iterator[Term]:
    """The same by digits from -2 to 1. These take an adder to find, but a row's bit has only four inputs."""
    top = (short.width - short.signed) // 2 * 2
    raised = add(short[:top], (1 << top) // 3 * 2, below)  # each digit plus two
    for position in range(0, top, 2):
        row = choose(raised[position : position + 2], [long << 1 ^ -1, long ^ -1, 0, long])
        yield Term(shift + position, row, ~raised[position + 1])
    yield from _booth_rows(long, short >> top, raised[top], shift + top)


def _folded_square(a: Word, needed: int, timing: Timing, price: float) -> Plan:
    """(high + low)² = high² + low × (2 high + low), and that last sum is only wiring."""
    low_width = timing.family.multiplier[1] - 1
    high, low = a >> low_width, a[:low_width]
    cross = _tiled(join(high, low, low_width + 1), low, needed, timing, price)
    square = _tiled(high, high, needed - 2 * low_width, timing, price)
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
    family = timing.family
    parts = digits(a, family.lut_inputs, family.lut_inputs - family.logic_in_adders)
    rows = (
        Term(start, lookup(bits, [value * constant for value in values])) for start, bits, values in parts
    )
    return Plan(sum(row_area(constant.bit_length() + part.bits.width, family) for part in parts), rows)
