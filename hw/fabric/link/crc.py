"""CRC-32C of frames of whole words, at a word a cycle.

A frame is one polynomial, with the first word's top bit as its highest term. Its last 32 bits are the CRC of
those before, so the remainder of an undamaged frame is zero. The register starts as all ones.
"""

from functools import cache

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value

from tailrace.hw.fabric.link.plan import WORD_BITS

CRC_BITS = 32
CRC_LATENCY = 2
POLYNOMIAL = 0x1_1EDC_6F41
"""Castagnoli's. It finds any three wrong bits in a frame, and any odd number."""
_SLICE_BITS = 64  # about half go into each parity, which is then two levels of LUT6


def remainder(m: Module, word: Value, *, valid: Value, last: Value) -> Value:
    """The CRC remainder of the frame up to and including `word`, `CRC_LATENCY` cycles later."""
    parts = []
    for low in range(0, WORD_BITS, _SLICE_BITS):
        parts.append(Signal(CRC_BITS, name=f"crc_from_{low}", reset_less=True))
        m.d.sync += parts[-1].eq(_times_power(word[low : low + _SLICE_BITS], low))

    state = Signal(CRC_BITS, name="crc", reset_less=True)
    counts, ends = Signal(name="crc_counts"), Signal(name="crc_ends", reset_less=True)
    fresh = Signal(name="crc_fresh", init=1)
    m.d.sync += [counts.eq(valid), ends.eq(last)]
    ones = _reduced(((1 << CRC_BITS) - 1) << (WORD_BITS - CRC_BITS))
    total = Mux(fresh, Const(ones, CRC_BITS), _times_power(state, WORD_BITS))
    for part in parts:
        total ^= part
    with m.If(counts):
        m.d.sync += [state.eq(total), fresh.eq(ends)]
    return state


def _times_power(bits: Value, power: int) -> Value:
    """The polynomial `bits` times x to that power, modulo `POLYNOMIAL`."""
    columns = [_reduced(1 << (power + index)) for index in range(len(bits))]
    masks = (
        sum((column >> row & 1) << index for index, column in enumerate(columns)) for row in range(CRC_BITS)
    )
    return Cat((bits & Const(mask, len(bits))).xor() for mask in masks)


@cache
def _reduced(polynomial: int) -> int:
    while (excess := polynomial.bit_length() - POLYNOMIAL.bit_length()) >= 0:
        polynomial ^= POLYNOMIAL << excess
    return polynomial
