"""Move the elements of a word to and from their place in a line."""

from collections.abc import Callable

from amaranth.hdl import Cat, Module, Mux, Value
from amaranth.utils import exact_log2

from tailrace.hw.fabric.delay import delay

BITS_A_STAGE = 2
"""Of the distance, between two registers: a six-input LUT chooses among four."""


def align(line: Value, offset: Value, granule: int) -> Value:
    """The line with the naturally aligned access at byte `offset` moved to its low bits.

    Each bit of the offset folds one half onto the other, so all widths share one tree of multiplexers.
    """
    above: list[Value] = []
    for bit in reversed(range(exact_log2(granule), len(offset))):
        half = 8 << bit
        above.insert(0, line[half:])
        line = Mux(offset[bit], line[half:], line[:half])
    return Cat(line, *above)


def shifter_cycles(distance_bits: int) -> int:
    """Through `rotate_down`, `rotate_up` or `shift_up`."""
    return -(-distance_bits // BITS_A_STAGE)


def rotate_down(m: Module, line: Value, distance: Value, element_bits: int, width: int) -> Value:
    """The low `width` bits of the line, once it is rotated by `distance` elements towards bit 0."""

    def level(word: Value, elements: int) -> tuple[Value, Value]:
        needed = width + (elements - 1) * element_bits
        return word.rotate_right(elements * element_bits)[:needed], word[:needed]

    return _staged(m, line, distance, level, "rotated")


def rotate_up(m: Module, word: Value, distance: Value, element_bits: int) -> Value:
    """The word, rotated by `distance` elements away from bit 0."""
    return _staged(m, word, distance, lambda x, count: (x.rotate_left(count * element_bits), x), "rotated")


def shift_up(m: Module, flags: Value, distance: Value) -> Value:
    """The flags after `distance` zeros."""
    return _staged(m, flags, distance, lambda x, count: (x.shift_left(count), x), "shifted")


def _staged(
    m: Module, word: Value, distance: Value, level: Callable[[Value, int], tuple[Value, Value]], name: str
) -> Value:
    """A barrel shifter, longest move first. `level` gives a word with and without a move."""
    while len(distance):
        for bit in reversed(range(len(distance))[-BITS_A_STAGE:]):
            word = Mux(distance[bit], *level(word, 1 << bit))
        word, distance = delay(m, word, 1, name=name), distance[:-BITS_A_STAGE]
        distance = delay(m, distance, bool(len(distance)), name="distance")
    return word
