"""A fused dot product: its terms are aligned once, added as integers, and rounded once.

All that depends on one factor alone is in `prepare`, so that the dot products that share a factor share that
work too. A prepared exponent counts pairs of bits, which spares each term a level of its shifter.

Error. Products are exact. Each is then cut to a grid whose unit is at most 2^-GUARD_BITS of the last place
of the largest product, or far below the last place of the addend if that is larger still. With the unit
roundoff u = 2^-precision, n products and an addend are therefore within

    u |sum| + (n + 1) u/4 × the largest magnitude among them

of their exact sum, where a loop is within about n u × the sum of their magnitudes. Below the normal range,
magnitudes count as the smallest normal number. The result does not depend on the order of the terms.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

from tailrace.cores.formats import Float
from tailrace.cores.graph.circuit import Circuit, Port
from tailrace.cores.graph.shifters import shift_pairs
from tailrace.cores.graph.word import Graph, Word, add, join, select
from tailrace.cores.operators.fixed import absolute
from tailrace.cores.operators.rounding import round_to
from tailrace.cores.operators.unpacked import Unpacked, constant, pack, unpack
from tailrace.cores.scaled import Scaled

# The last is sticky, so a product that stands alone is rounded correctly.
GUARD_BITS = 3
# Pairs of bits by which the addend may exceed the products before they lose any more. Cutting is towards
# zero, and without this headroom a long sum of positive terms would drift.
ADDEND_LEAD = 4

T = TypeVar("T")


class _Factor(NamedTuple):
    """±significand × 4^exponent, with a significand in [1, 4) or zero. A NaN is both zero and infinite."""

    sign: Word
    is_zero: Word
    is_inf: Word
    exponent: Word
    significand: Scaled


class _Term(NamedTuple):
    """±units of the grid."""

    sign: Word
    units: Word


def prepared_width(format: Float) -> int:
    """The bits of what `prepare` gives."""
    return 3 + _exponent_width(format) + format.precision + 1


def prepare(x: Unpacked) -> Word:
    """x as a factor of `dot`."""
    format = x.format
    significand, exponent = x.normalized()
    raised = (exponent - 2 * _exponents(format).start).within(0, 2 * len(_exponents(format)) - 1)
    word = select(x.is_zero, 0, select(raised[0], significand.word << 1, significand.word))
    flags = join(join(x.sign, x.is_zero | x.is_nan, 1), x.is_inf | x.is_nan, 1)
    return join(join(flags, raised >> 1, _exponent_width(format)), word, format.precision + 1)


def finite(factor: Word, format: Float, sign: int) -> Word:
    """Some finite factor of that sign, for two gates. Its product with a zero is that of any other."""
    flags = prepared_width(format) - 3
    return join((factor >> flags & 0b010) | sign << 2, factor[:flags], flags)


def dot(
    format: Float,
    a: Sequence[Word],
    b: Sequence[Word],
    addend: Unpacked | None = None,
    out: Float | None = None,
) -> Unpacked:
    """addend + Σ a[i] × b[i], for prepared factors of that format. The result is in `out` or the addend's.

    Zero times infinity is NaN, and so is a sum of opposite infinities. Only the result can overflow or
    underflow. A sum that is exactly zero is -0 only if all its terms are.
    """
    out = out or (addend.format if addend else format)
    addend = addend or constant(a[0].graph, -0.0, out)
    places = out.fraction_bits + GUARD_BITS
    products = [_product(_read(x, format), _read(y, format), places) for x, y in zip(a, b, strict=True)]
    factors = [*products, _as_factor(addend)]
    top = _largest_exponent(factors)
    sign, total = _tree(_add, [_aligned(x, top, places) for x in factors])

    some = functools.partial(_tree, operator.or_)
    has_plus = some([x.is_inf & (x.is_zero | ~x.sign) for x in factors])
    has_minus = some([x.is_inf & (x.is_zero | x.sign) for x in factors])
    return round_to(
        out,
        absolute(Scaled(total, places)),
        top << 1,
        sign=has_minus | ~has_plus & (sign ^ (total < 0)),
        empty_sign=~some([~x.sign for x in factors]),
        is_inf=has_plus | has_minus,
        is_nan=has_plus & has_minus,
    )


@functools.cache
def prepare_circuit(format: Float, terms: int) -> Circuit:
    """`prepare`, from the patterns `x` to `result`."""
    graph = Graph()
    x = Port.input(graph, "x", format.width, (terms,))
    factors = (prepare(unpack(word, format)) for word in x.words)
    result = Port.of("result", prepared_width(format), factors, (terms,))
    return Circuit(graph=graph, arguments=(x,), results=(result,))


@functools.cache
def dot_circuit(format: Float, terms: int, out: Float | None = None, *, accumulates: bool = True) -> Circuit:
    """`dot`, from the prepared `a` and `b`, and the pattern `addend` if it accumulates, to `result`."""
    graph, out = Graph(), out or format
    a, b = (Port.input(graph, name, prepared_width(format), (terms,)) for name in "ab")
    addends = [Port.input(graph, "addend", out.width)] if accumulates else []
    addend = unpack(addends[0].word, out) if addends else None
    result = Port.of("result", out.width, [pack(dot(format, list(a.words), list(b.words), addend, out))])
    return Circuit(graph=graph, arguments=(a, b, *addends), results=(result,))


def _exponents(format: Float) -> range:
    """Those of prepared factors."""
    least = 1 - format.bias - format.fraction_bits * format.subnormals
    return range(least // 2, format.bias // 2 + 1)


def _exponent_width(format: Float) -> int:
    return (len(_exponents(format)) - 1).bit_length()


def _read(pattern: Word, format: Float) -> _Factor:
    exponents, rest = _exponents(format), pattern >> format.precision + 1
    exponent = rest[: _exponent_width(format)].within(0, len(exponents) - 1) + exponents.start
    flags = rest >> _exponent_width(format)
    significand = Scaled(pattern[: format.precision + 1], format.fraction_bits)
    return _Factor(flags[2], flags[1], flags[0], exponent, significand)


def _product(a: _Factor, b: _Factor, places: int) -> _Factor:
    """Its significand is in [1, 16), and is rounded to odd at `places`."""
    product = a.significand * b.significand
    if (lost := product.places - places) > 0:
        product = Scaled(join(product.word >> lost + 1, product.word[: lost + 1].any(), 1), places)
    is_zero, is_inf = a.is_zero | b.is_zero, a.is_inf | b.is_inf
    return _Factor(a.sign ^ b.sign, is_zero, is_inf, a.exponent + b.exponent, product)


def _as_factor(x: Unpacked) -> _Factor:
    """The addend, with its lead. A zero keeps the least exponent, which is as low as the grid need go."""
    significand, exponent = x.as_stored()
    least = 1 - x.format.bias  # even
    raised = select(x.is_zero, 0, (exponent - least).within(0, 2 * x.format.bias - 1))
    word = select(x.is_zero, 0, select(raised[0], significand.word << 1, significand.word))
    leading = Scaled(word, significand.places).scale(2 * ADDEND_LEAD)
    return _Factor(x.sign, x.is_nan, x.is_inf | x.is_nan, (raised >> 1) + (least // 2 - ADDEND_LEAD), leading)


def _largest_exponent(factors: Sequence[_Factor]) -> Word:
    """Among the factors that are not zero, which the last one is taken to be."""
    least = min(x.exponent.least for x in factors)
    greatest = max(x.exponent.greatest for x in factors)
    width = (greatest - least).bit_length()
    keys = [join(~x.is_zero, x.exponent - least, width) for x in factors[:-1]]
    keys.append(join(keys[0].graph.word(1), factors[-1].exponent - least, width))
    largest = _tree(lambda x, y: select(x < y, y, x), keys)
    return largest[:width].within(factors[-1].exponent.least - least, greatest - least) + least


def _aligned(x: _Factor, exponent: Word, places: int) -> _Term:
    """On the grid of that exponent. Only a zero's own can be greater."""
    pairs = exponent - x.exponent
    return _Term(
        x.sign, shift_pairs(x.significand.units(places), pairs.within(0, max(pairs.greatest, 0))).word
    )


def _add(x: _Term, y: _Term) -> _Term:
    """The sum keeps the first sign, so that only one operand is complemented, in the adder's own LUTs."""
    subtracts = x.sign ^ y.sign
    return _Term(x.sign, add(x.units, y.units ^ -subtracts, subtracts))


def _tree(combine: Callable[[T, T], T], leaves: Sequence[T]) -> T:
    """Pairs, then pairs of pairs. What is left over comes last."""
    if len(leaves) == 1:
        return leaves[0]
    half = 1 << (len(leaves) - 1).bit_length() - 1
    return combine(_tree(combine, leaves[:half]), _tree(combine, leaves[half:]))
