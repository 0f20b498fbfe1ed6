"""A serial line with eight data bits, no parity and one stop bit."""

from amaranth.hdl import Cat, Module, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from tailrace.cores.errors import InputError

FEWEST_CYCLES = 8
_TOLERANCE = 0.02  # of a bit's time; the stop bit is then sampled within a fifth of a bit of its middle


def cycles_a_bit(mhz: float, baud: int) -> int:
    """Refuses a rate that the clock cannot give."""
    exact = mhz * 1e6 / baud
    if round(exact) < FEWEST_CYCLES or abs(round(exact) / exact - 1) > _TOLERANCE:
        raise InputError(
            f"a clock of {mhz:g} MHz cannot give {baud:,} baud; choose a lower rate, such as 115200"
        )
    return round(exact)


class Uart(wiring.Component):
    """`rx` may be asynchronous. A byte that lacks its stop bit is dropped."""

    def __init__(self, cycles: int) -> None:
        self._cycles = cycles
        super().__init__(
            {
                "rx": In(1, init=1),
                "tx": Out(1, init=1),
                "i": In(stream.Signature(8)),
                "o": Out(stream.Signature(8, always_ready=True)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, cycles = Module(), self._cycles
        # Each timer counts down to -1, and each shift register ends with a marker bit.
        wait, bits, samples = Signal(range(-1, cycles)), Signal(10), Signal(3, init=0b111)
        line = samples[-1]
        m.d.sync += [samples.eq(Cat(self.rx, samples)), wait.eq(wait - 1), self.o.valid.eq(0)]
        with m.If(bits == 0):
            m.d.sync += [wait.eq(cycles // 2 - 2), bits[-1].eq(~line)]
        with m.Elif(wait[-1] & bits[0]):
            m.d.sync += [self.o.valid.eq(line & ~bits[1]), self.o.payload.eq(bits[2:]), bits.eq(0)]
        with m.Elif(wait[-1]):
            m.d.sync += [wait.eq(cycles - 2), bits.eq(Cat(bits[1:], line))]

        hold, frame = Signal(range(-1, cycles)), Signal(11, init=1)
        m.d.comb += self.i.ready.eq(frame[1:] == 0)
        m.d.sync += [hold.eq(hold - 1), self.tx.eq(frame[0])]
        with m.If(self.i.ready):
            m.d.sync += hold.eq(cycles - 2)
            with m.If(self.i.valid):
                m.d.sync += frame.eq(Cat(0, self.i.payload, 1, 1))
        with m.Elif(hold[-1]):
            m.d.sync += [hold.eq(cycles - 2), frame.eq(frame[1:])]
        return m
