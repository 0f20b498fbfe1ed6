"""A window holds the taps that one input of a bank reads in turn, in a RAM and not behind a multiplexer."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from amaranth import hdl
from amaranth.hdl import Const, Module, Mux, Signal
from amaranth.lib.memory import Memory

from tailrace.cores.families import Family
from tailrace.cores.graph.storage import Area, memory
from tailrace.hw.fabric.delay import delay
from tailrace.hw.fabric.mux import select
from tailrace.hw.programs.ir.values import Value
from tailrace.hw.streams.taps import Tap

FEWEST_TAPS = 6
"""The multiplexer for fewer is no larger than a RAM and its addresses."""
READ_CYCLES = 2


class Window(NamedTuple):
    """For each step, how many shifts ago its operand was the `newest`, or None if it has another operand."""

    newest: Value
    when: Value
    ages: tuple[int | None, ...]

    @property
    def address_bits(self) -> int:
        """The next turn may write while this one still reads, so there is an entry to spare."""
        return (1 + max(age or 0 for age in self.ages)).bit_length()

    def area(self, width: int, family: Family) -> Area:
        """Predicted."""
        addresses = Area(luts=3, ffs=2) * (1 + self.address_bits)
        return memory(1 << self.address_bits, width, family) + addresses


def window_of(operands: Sequence[Value], taps: Mapping[Value, Tap]) -> Window | None:
    """For those of the steps' operands that lie on one shift register, if they are enough."""
    lines: dict[tuple[Value, Value], dict[Value, int]] = defaultdict(dict)
    for operand in (x for x in operands if x in taps):
        source, when, age = taps[operand]
        lines[source, when] |= {source: 0, operand: age} if source in operands else {operand: age}
    if not lines:
        return None
    (_, when), ages = max(lines.items(), key=lambda line: len(line[1]))
    newest = min(ages, key=ages.__getitem__)
    relative = tuple(ages[x] - ages[newest] if x in ages else None for x in operands)
    return Window(newest, when, relative) if len(ages) >= FEWEST_TAPS else None


def build_window(
    m: Module, window: Window, start: hdl.Value, step: hdl.Value, newest: hdl.Value, shifts: hdl.Value
) -> hdl.Value:
    """Each step's tap, `READ_CYCLES` later. It takes `newest` in the first step, and `shifts` in the last.

    The RAM needs no clearing: what has not been written since the reset reads as zero.
    """
    bits = window.address_bits
    m.submodules += (ram := Memory(shape=len(newest), depth=1 << bits, init=[]))
    write, read = ram.write_port(), ram.read_port()
    pointer, is_full = Signal(bits, name="window_pointer"), Signal(name="window_is_full")
    with m.If(shifts & (step == len(window.ages) - 1)):
        m.d.sync += [pointer.eq(pointer + 1), is_full.eq(is_full | pointer.all())]
    address = Signal(hdl.signed(bits + 1), name="window_address", reset_less=True)
    m.d.sync += address.eq(pointer - select(step, [Const(age or 0, bits) for age in window.ages]))
    m.d.comb += [write.addr.eq(pointer), write.data.eq(newest), write.en.eq(start), read.addr.eq(address)]
    is_empty = address[-1] & ~delay(m, is_full, 1, name="window_was_full")
    return Mux(delay(m, is_empty, 1, name="window_is_empty"), 0, read.data)
