"""A stream of bytes, from words of one size to words of another."""

import math

from amaranth.hdl import Cat, Const, Module, Mux, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from tailrace.hw.fabric.streams import held, moves


class Repacker(wiring.Component):
    """Gives the bytes of `i` on `o` without padding, lowest first. The narrower stream moves in every cycle.

    One of the sizes is a power of two. `idle` is high while it holds less than a word of `o`; only a reset
    drops that rest. `i.ready` follows `o.ready` within the cycle.
    """

    def __init__(self, in_bytes: int, out_bytes: int) -> None:
        self._unit = math.gcd(in_bytes, out_bytes)  # bytes; everything is counted in these
        self._takes, self._gives = in_bytes // self._unit, out_bytes // self._unit
        super().__init__(
            {
                "i": In(stream.Signature(8 * in_bytes)),
                "o": Out(stream.Signature(8 * out_bytes)),
                "idle": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, bits, (whole, rest) = Module(), 8 * self._unit, divmod(self._takes, self._gives)
        width = (self._takes + self._gives - 1) * bits

        # Where a word goes does not depend on any handshake, so shifting it there is a stage of its own.
        offset = Signal(range(self._gives))
        wraps = offset >= self._gives - rest
        with m.If(moves(self.i)):
            m.d.sync += offset.eq(Mux(wraps, offset + rest - self._gives, offset + rest))
        aligned = (self.i.payload << Cat(Const(0, exact_log2(bits)), offset))[:width]
        shifted = held(m, aligned, self.i.ready, name="shifted")
        completes = held(m, whole + wraps, self.i.ready, name="completes")
        is_full = held(m, self.i.valid, self.i.ready, name="is_full", reset=True)

        gathered, pending = Signal(width), Signal(range(whole + 2))
        has_room = (pending == 0) | (pending == 1) & self.o.ready
        kept = Mux(moves(self.o), gathered[len(self.o.payload) :], gathered)
        m.d.comb += [
            self.i.ready.eq(~is_full | has_room),
            self.o.valid.eq(pending != 0),
            self.o.payload.eq(gathered),
            self.idle.eq(~is_full & (pending == 0)),
        ]
        m.d.sync += [
            gathered.eq(kept | Mux(is_full & has_room, shifted, 0)),
            pending.eq(Mux(has_room, Mux(is_full, completes, 0), pending - self.o.ready)),
        ]
        return m
