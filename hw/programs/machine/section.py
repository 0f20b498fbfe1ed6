"""The logic of one timetable: straight-line code of the sequencer, or a stage of a pipeline."""

import re
from functools import cache
from typing import Any

from amaranth import hdl
from amaranth.hdl import Cat, Const, Signal

from tailrace.cores.graph.names import Provenance, traced_signal
from tailrace.cores.source import assigned_name, identifier
from tailrace.hw.programs.ir.values import Value
from tailrace.hw.programs.machine.pool import Pool, Reader
from tailrace.hw.programs.machine.signals import gate, load, resized, shape_of
from tailrace.hw.programs.schedule.operators import is_wiring
from tailrace.hw.programs.schedule.timetable import Timetable

# A value that must outlast more turns than this goes down a delay line, rather than from register to
# register.
MOST_HOLDING_REGISTERS = 4


def name_of(value: Value) -> str:
    """For its signal: a symbol's own name, or else the variable of the user's line and the operation."""
    if value.op == "symbol":
        return identifier(re.sub(r"\W+", "_", value.detail)) or "value"
    name = value.detail[0] if value.op == "primitive" else "sum" if value.op == "linear" else value.op
    return f"{assigned_name(*value.origin) or f'line{value.origin.number}'}_{name}" if value.origin else name


def signal_of(value: Value, suffix: str = "", **options: Any) -> Signal:
    """A signal for the value, which the Verilog has under a comment with the user's line."""
    provenance = Provenance(*value.origin) if value.origin else Provenance()
    return traced_signal(shape_of(value.type), name_of(value) + suffix, provenance, **options)


def steady(pool: Pool, value: Value) -> hdl.Value:
    """A value that stands still."""
    if value.constant is not None:
        return Const(value.constant, shape_of(value.type))
    if value not in pool.steady:
        assert is_wiring(value), f"nothing computes {value!r}"
        wires = gate(value, [steady(pool, operand) for operand in value.operands])
        pool.steady[value] = lambda: wires
    return pool.steady[value]()


class Section:
    """Runs once for each cycle in which `start` is high, which are `interval` or more apart.

    Without an interval, a run ends before the next starts. `valid[k]` is high in a run's cycle k, up to
    `last`. Put what comes from outside into `signals`, as it is in the cycle that the timetable says, and
    then `build`.
    """

    def __init__(
        self, pool: Pool, table: Timetable, start: hdl.Value, last: int, interval: int | None, name: str
    ) -> None:
        self._pool, self._table, self.interval = pool, table, interval
        later = Signal(last, name=f"{name}_valid")
        pool.m.d.sync += later.eq(Cat(start, later))
        self.valid: list[hdl.Value] = [start, *later]
        self.signals: dict[Value, hdl.Value] = {}
        self.read = cache(self._read)
        self.held = cache(self._held)
        self.turn = cache(self._turn)

    def at(self, cycle: int) -> Reader:
        """Reads values in that cycle."""
        return lambda value: self.read(value, cycle)

    def build(self) -> None:
        """All that the timetable has placed."""
        pool, table = self._pool, self._table
        for value, start in table.starts.items():
            operator, shape = table.catalog[value], shape_of(value.type)
            operands = [self.read(operand, start) for operand in value.operands]
            if operator.operation:
                pairs = zip(operands, operator.operation.operands, strict=True)
                operands = [operand for operand, kind in pairs if not isinstance(kind, Value)]
            if operator.is_unit:
                self.signals[value] = resized(
                    pool.compute(operator, table.units[value], self.valid[start], operands), shape
                )
                # Only for waveforms. Readers take the unit's own result, so that a bus has it as one source.
                pool.m.d.comb += signal_of(value, f"_s{table.ready[value].cycle}").eq(self.signals[value])
                continue
            result = pool.inline(operator, operands) if operator.staging else gate(value, operands)
            self.signals[value] = signal_of(value, f"_s{table.ready[value].cycle}")
            pool.m.d.comb += self.signals[value].eq(result)

    def _read(self, value: Value, cycle: int) -> hdl.Value:
        table = self._table
        if table.source(value) not in table.ready:
            return steady(self._pool, value)
        if value not in table.ready:
            return gate(value, [self.read(operand, cycle) for operand in value.operands])
        age = cycle - table.ready[value].cycle
        assert age >= 0
        turns = -(-age // self.interval) if self.interval else min(age, 1)
        if self.interval == 1 or turns > MOST_HOLDING_REGISTERS:
            return self._pool.lines.tap(self.signals[value], age, name_of(value))
        return self.held(value, turns)

    def _held(self, value: Value, turns: int) -> hdl.Value:
        """The value in the register that has it while so many more runs may start."""
        if not turns:
            return self.signals[value]
        cycle = self._table.ready[value].cycle + (turns - 1) * (self.interval or 0)
        register = signal_of(value, "_held", reset_less=True)
        return load(self._pool.m, register, (self.valid[cycle], self.held(value, turns - 1)))

    def _turn(self, cycle: int, modulus: int, first: int) -> hdl.Value:
        """The number of the run that is in that cycle, modulo a power of two."""
        number = Signal(range(modulus), init=first, name="turn")
        self._pool.m.d.sync += number.eq(number + self.valid[cycle])
        return number
