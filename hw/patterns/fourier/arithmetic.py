"""The engine's fixed-point arithmetic. Sums are exact and wrap, so none depends on lanes, tiles or devices.

A *wide* number is a charge or a sum, and a *narrow* one is a wave or a share. Both lie from -1 to 1.
"""

import enum
from functools import cache
from typing import Any, TypeVar

import mpmath

from tailrace.cores.graph.circuit import Circuit, Port
from tailrace.cores.graph.word import Graph, Word, choose, select
from tailrace.cores.scaled import Scaled
from tailrace.cores.tables.uniform import approximate

WIDE, NARROW, TURN, INDEX = 47, 27, 32, 12
"""The widths of those two, of a position in periods, and of a mode's index."""
POTENTIAL = WIDE + 9
"""The width of a potential, which is the sum of the columns' wide numbers."""
COARSE_SHIFT = 5
"""A *coarse* column's numbers count this many places higher. The others then keep as many more bits."""
HEIGHTS = 4
WAVE_PEAK = 1 - 2.0**-16  # keeps the cosine of 0 within a narrow number
_TABLE_ERROR = 2.0**-28  # so that the cosine of 0, which the whole column (0, 0) has, is exact
# Two DSPs take a wide number but for this many bits, which need only as many of the other factor.
_LOW = 12

Integers = TypeVar("Integers", Word, Any)


class Operand(enum.IntEnum):
    """What a lane's multipliers take beside the narrow numbers."""

    SCALED = 0  # charge × column
    SPECTRUM = 1
    MOMENTS = 2
    DIGITS = 3  # the spectrum, shifted for each of a weight's two digits


def product(wide: Integers, narrow: Integers) -> Integers:
    """Their wide product, within a last place and without bias. A factor of zero gives exactly zero.

    It takes signed words or arrays of int64.
    """
    dropped = NARROW - 1 - _LOW
    centred = (narrow >> dropped - 1) | 1  # the middle of what the bits that are left out could be
    low = (wide & (1 << _LOW) - 1) * centred * 2
    return ((wide >> _LOW) * narrow + low + (1 << dropped - 1)) >> dropped


def _quarter_wave(turns: Any) -> Any:
    return WAVE_PEAK * mpmath.cospi(2 * turns)


def cosine(turns: Word, quarters: Word | int = 0) -> Word:
    """The pattern of cos 2π (turns − quarters / 4), from a table of the first quadrant."""
    quadrant = ((turns >> TURN - 2) - quarters)[:2]
    folded = (turns ^ -quadrant[0])[: TURN - 2]
    value = approximate(_quarter_wave, Scaled(folded, TURN), _TABLE_ERROR)
    dropped = value.places - (NARROW - 1)
    signed = value.complement(quadrant[0] ^ quadrant[1]).word
    return ((signed + (1 << dropped - 1)) >> dropped)[:NARROW]


@cache
def column_circuit() -> Circuit:
    """A column's cosine and sine at a point."""
    graph = Graph()
    index, position = Port.input(graph, "index", INDEX, (2,)), Port.input(graph, "position", TURN, (2,))
    along_x, along_y = (k.wrap(INDEX) * x for k, x in zip(index.words, position.words, strict=True))
    turns = (along_x[:TURN] + along_y[:TURN])[:TURN]
    wave = Port.of("wave", NARROW, [cosine(turns), cosine(turns, 1)], (2,))
    return Circuit(graph=graph, arguments=(index, position), results=(wave,))


@cache
def row_circuit() -> Circuit:
    """A row at one height. The row is twice its index, plus one for the sine."""
    graph = Graph()
    row, height = Port.input(graph, "row", INDEX), Port.input(graph, "height", TURN)
    wave = cosine(((row.word >> 1) * height.word)[:TURN], row.word[0])
    return Circuit(graph=graph, arguments=(row, height), results=(Port.of("wave", NARROW, [wave]),))


@cache
def scaling_circuit() -> Circuit:
    """The column times the charge; or where it `scatters`, times the `sums`, which gives the potential."""
    graph = Graph()
    scatters, charge = Port.input(graph, "scatters", 1), Port.input(graph, "charge", WIDE)
    sums, wave = Port.input(graph, "sums", WIDE, (2,)), Port.input(graph, "wave", NARROW, (2,))
    real, imaginary = (
        product(select(scatters.word, sum, charge.word).wrap(WIDE), part.wrap(NARROW))[:WIDE]
        for sum, part in zip(sums.words, wave.words, strict=True)
    )
    results = (
        Port.of("scaled", WIDE, [real, imaginary], (2,)),
        Port.of("potential", WIDE, [(real + imaginary)[:WIDE]]),
    )
    return Circuit(graph=graph, arguments=(scatters, charge, sums, wave), results=results)


@cache
def moments_circuit() -> Circuit:
    """A product for each part of the column and each height, and both ways to add them up.

    The `sums` are over the heights. The `accumulated` moments are over the cycles in which it `adds`, until
    one that `clears`. They come back as the argument `moments`.
    """
    graph = Graph()
    operand, adds, clears = (Port.input(graph, *x) for x in (("operand", 2), ("adds", 1), ("clears", 1)))
    scaled, spectrum = (Port.input(graph, name, WIDE, (2,)) for name in ("scaled", "spectrum"))
    moments, narrow = (
        Port.input(graph, "moments", WIDE, (2, HEIGHTS)),
        Port.input(graph, "narrow", NARROW, (HEIGHTS,)),
    )
    sums, accumulated = [], []
    for part in range(2):
        terms = []
        for height in range(HEIGHTS):
            stored = spectrum.words[part]
            digit = (stored.wrap(WIDE) >> NARROW - 1)[:WIDE] if height == 1 else stored
            wide = choose(operand.word, [scaled.words[part], stored, moments.words[part, height], digit])
            terms.append(product(wide.wrap(WIDE), narrow.words[height].wrap(NARROW))[:WIDE])
            accumulated.append(moment := graph.state(0, (1 << WIDE) - 1))
            graph.updates[moment] = select(
                clears.word, 0, select(adds.word, (moment + terms[-1])[:WIDE], moment)
            )
        while len(terms) > 1:
            terms = [(a + b)[:WIDE] for a, b in zip(terms[::2], terms[1::2], strict=True)]
        sums += terms
    return Circuit(
        graph=graph,
        arguments=(operand, adds, clears, scaled, spectrum, moments, narrow),
        results=(Port.of("sums", WIDE, sums, (2,)), Port.of("accumulated", WIDE, accumulated, (2, HEIGHTS))),
    )
