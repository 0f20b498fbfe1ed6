"""Delay lines for data. They have no reset, so that synthesis can use shift-register LUTs and RAM."""

from typing import Any

from amaranth.hdl import Module, Mux, Signal, Value
from amaranth.lib.memory import Memory

# Beyond this many cycles, a circular buffer in RAM is smaller than registers, and faster to simulate.
LONGEST_IN_REGISTERS = 16


def taps(m: Module, value: Value, cycles: int, *, name: str) -> list[Value]:
    """The value as it was 0, 1, ... `cycles` cycles ago."""
    line = [value]
    for age in range(1, cycles + 1):
        line.append(Signal(len(value), name=f"{name}_d{age}", reset_less=True))
        m.d.sync += line[-1].eq(line[-2])
    return line


def delay(m: Module, value: Value, cycles: int, *, name: str) -> Value:
    """The value as it was `cycles` cycles ago."""
    if cycles <= LONGEST_IN_REGISTERS or len(value) == 1:
        return taps(m, value, cycles, name=name)[-1]
    # The entry after the one being written is the oldest. Reading it takes a cycle, and so does a register.
    m.submodules[name] = ring = Memory(shape=len(value), depth=cycles - 1, init=[], attrs={"no_rw_check": 1})
    write, read = ring.write_port(), ring.read_port()
    oldest = Signal(range(ring.depth), name=f"{name}_oldest", reset_less=True)
    m.d.sync += oldest.eq(Mux(oldest >= ring.depth - 1, 0, oldest + 1))
    newest = taps(m, oldest, 1, name=f"{name}_newest")[1]
    m.d.comb += [write.addr.eq(newest), write.data.eq(value), write.en.eq(1), read.addr.eq(oldest)]
    return taps(m, read.data, 1, name=name)[1]


def registered(m: Module, value: Any, cycles: int = 1, *, name: str) -> Any:
    """A structure as it was that many cycles ago."""
    return value.shape()(delay(m, Value.cast(value), cycles, name=name))
