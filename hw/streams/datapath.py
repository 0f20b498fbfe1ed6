"""The logic of a timeline. It runs free: a turn that has started is never stalled."""

import functools
import re
from collections.abc import Hashable, Mapping, Sequence

from amaranth import hdl
from amaranth.hdl import Cat, Const, Module, Mux, Signal
from amaranth.lib.memory import Memory

from tailrace.cores.graph.datapath import Datapath
from tailrace.hw.fabric.mux import select
from tailrace.hw.fabric.shared import Shared
from tailrace.hw.programs.ir.statements import Carried
from tailrace.hw.programs.ir.values import Value
from tailrace.hw.programs.machine.pool import Unit
from tailrace.hw.programs.machine.signals import DelayLines, any_of, flag, gate, load, resized, shape_of
from tailrace.hw.programs.schedule.modulo import is_forwarded
from tailrace.hw.programs.schedule.operators import Operator
from tailrace.hw.streams import banks
from tailrace.hw.streams.catalog import columns_of
from tailrace.hw.streams.machine import Ram
from tailrace.hw.streams.timeline import MOST_HOLDING_REGISTERS, Timeline


class Logic:
    """Adds itself to the module. `valid[k]` is high in cycle k of a turn.

    `ports` has the inputs as they are in cycle 0, and the parameters. After a reset, no turn may start until
    the RAMs have been cleared. Call `connect` after the last `read`.
    """

    def __init__(
        self, m: Module, timeline: Timeline, start: hdl.Value, ports: Mapping[Value, hdl.Value]
    ) -> None:
        self._m, self._timeline, self._table = m, timeline, timeline.table
        machine, self._lines = timeline.machine, DelayLines()
        later = Signal(timeline.last, name="valid")
        m.d.sync += later.eq(Cat(start, later))
        self.valid: list[hdl.Value] = [start, *later]
        self.read, self._held = functools.cache(self._read), functools.cache(self._hold)
        self._stepped, self._beat = functools.cache(self._step), functools.cache(self._in_phase)
        self._signals = {x: resized(port, shape_of(x.type)) for x, port in ports.items()}
        self._signals |= {x: Signal(shape_of(x.type), name=_name_of(x)) for x in self._table.starts}
        for current, initial, _ in machine.registers:
            self._signals[current] = Signal(
                shape_of(current.type), init=initial.detail, name=_name_of(current)
            )
        # A register that takes a value as soon as it is there serves to hold it, too.
        self._keepers = {
            x.next: x.current
            for x in machine.registers
            if x.next in self._table.ready
            and not timeline.age(x.next, cycle := timeline.writes[x.current])
            and timeline.age(x.next, cycle + 1)
        }
        self._registers = {x.current: x for x in machine.registers}
        for register in machine.registers:
            cycle = timeline.writes[register.current]
            load(m, self._signals[register.current], (self.valid[cycle], self.read(register.next, cycle)))
        self.is_clearing = any_of([self._ram(ram) for ram in machine.rams])
        for value, cycle in self._table.starts.items():
            if value not in self._table.units and value.op not in ("load", "store"):
                m.d.comb += self._signals[value].eq(self._own_operator(value, cycle))
        makers = functools.cache(lambda kind: Shared(functools.partial(Unit, kind), _kind_of(kind)))
        for (operator, _), values in timeline.units.items():
            self._unit(operator, values, makers(operator).instance())

    def connect(self) -> None:
        """Builds the delay lines."""
        self._lines.connect(self._m)

    def _read(self, value: Value, cycle: int) -> hdl.Value:
        timeline = self._timeline
        if value.constant is not None:
            return Const(value.constant, shape_of(value.type))
        if value not in self._signals:
            return gate(value, [self.read(operand, cycle) for operand in value.operands])
        if value not in self._table.ready:
            return self._signals[value]
        if (register := self._registers.get(value)) and cycle == (
            writes := timeline.writes[value]
        ) - timeline.interval:
            assert is_forwarded(self._table, Carried(*register, value))
            forwarded = Signal.like(self._signals[value], name=f"{_name_of(value)}_forwarded")
            self._m.d.comb += forwarded.eq(
                Mux(self.valid[writes], self.read(register.next, writes), self._signals[value])
            )
            return forwarded
        age = timeline.age(value, cycle)
        turns = -(-age // timeline.interval)
        if timeline.waits_in_step(turns):
            return self._stepped(value, turns)
        if turns > (MOST_HOLDING_REGISTERS if timeline.interval > 1 else 1):
            return self._lines.tap(self._signals[value], age, _name_of(value))
        if (
            timeline.interval == 1
            and age
            and value not in self._keepers
            and value.symbols - set(timeline.machine.parameters)
        ):
            return self._lines.tap(self._signals[value], age, _name_of(value))
        return self._held(value, turns)

    def _hold(self, value: Value, turns: int) -> hdl.Value:
        """The value in the register that has it while so many more turns may start."""
        if not turns:
            return self._signals[value]
        if turns == 1 and value in self._keepers:
            return resized(self._signals[self._keepers[value]], shape_of(value.type))
        timeline = self._timeline
        cycle = timeline.writes.get(value, self._table.ready[value].cycle) + (turns - 1) * timeline.interval
        register = Signal(shape_of(value.type), name=f"{_name_of(value)}_held", reset_less=True)
        return load(self._m, register, (self.valid[cycle], self._held(value, turns - 1)))

    def _step(self, value: Value, turns: int) -> hdl.Value:
        """The value down a shift register that moves once an interval, while any turn is in flight."""
        if not turns:
            return self._signals[value]
        timeline = self._timeline
        cycle = timeline.writes.get(value, self._table.ready[value].cycle)
        register = Signal(shape_of(value.type), name=f"{_name_of(value)}_t{turns}", reset_less=True)
        return load(
            self._m, register, (self._beat(cycle % timeline.interval), self._stepped(value, turns - 1))
        )

    def _in_phase(self, phase: int) -> hdl.Value:
        """Whether a turn is in one of the cycles that are equal to this one, modulo the interval."""
        if not phase:
            return self.valid[0] | self._beat(self._timeline.interval)
        return flag(self._m, f"phase{phase}", any_of(self.valid[phase - 1 : -1 : self._timeline.interval]))

    def _own_operator(self, value: Value, cycle: int) -> hdl.Value:
        m, operator = self._m, self._table.catalog[value]
        if not operator.staging:
            return gate(value, [self.read(operand, cycle) for operand in value.operands])
        if value.op == "bank":
            read = lambda place, step: self.read(value.operands[place], cycle + step)  # noqa: E731
            return banks.build(m, value.detail, operator.staging, self.valid[cycle], read)
        m.submodules += (datapath := Datapath(operator.staging))
        operands = (self.read(x, cycle) for x in value.operands if x.constant is None)
        m.d.comb += [datapath.arguments[f"x{at}"].eq(x) for at, x in enumerate(operands)]
        result: hdl.Value = datapath.results.result
        return result

    def _unit(self, operator: Operator, values: Sequence[Value], unit: Unit) -> None:
        m, starts = self._m, [self._table.starts[x] for x in values]
        m.submodules += unit
        for at, column in enumerate(columns_of(operator, values)):
            port = getattr(unit, f"x{at}")
            operand = Signal.like(port, name=f"{_kind_of(operator)}_x{at}", reset_less=True)
            m.d.sync += operand.eq(self.multiplexer(list(zip(column, starts, strict=True)), port.shape()))
            m.d.comb += port.eq(operand)
        m.d.comb += [self._signals[value].eq(unit.result) for value in values]

    def multiplexer(self, uses: Sequence[tuple[Value, int]], shape: hdl.Shape) -> hdl.Value:
        """Each value in its cycle. Only the first may be in cycle 0: the choice is made a cycle ahead."""
        sources: dict[Hashable, tuple[hdl.Value, list[int]]] = {}
        for value, cycle in uses:
            source = self._table.source(value)
            key = value, id(self.read(source, cycle)) if source.symbols else None
            sources.setdefault(key, (resized(self.read(value, cycle), shape), []))[1].append(cycle)
        first, *others = sources.values()
        options = [first, *sorted(others, key=lambda option: isinstance(option[0], Const))]
        index = Signal(range(len(options)), name="choice", reset_less=True)
        for bit, signal in enumerate(index):
            cycles = (cycle for at, (_, own) in enumerate(options) if at >> bit & 1 for cycle in own)
            self._m.d.sync += signal.eq(any_of([self.valid[cycle - 1] for cycle in cycles]))
        return select(index, [source for source, _ in options])

    def _ram(self, ram: Ram) -> hdl.Value:
        """Gives whether it is being cleared, which takes a cycle for each element."""
        m, name, depth, shape = self._m, _name_of(ram.token), len(ram.initial), shape_of(ram.element)
        m.submodules += (memory := Memory(shape=shape, depth=depth, init=[x.detail for x in ram.initial]))
        accesses = [x for x in self._table.starts if x.op in ("load", "store") and x.operands[0] is ram.token]
        for value in (x for x in accesses if x.op == "load"):
            port = memory.read_port()
            m.d.comb += [
                port.addr.eq(self.read(value.operands[1], self._table.starts[value])),
                self._signals[value].eq(port.data),
            ]
        if not ram.writes:
            return Const(0)
        start, port = self._table.starts[next(x for x in accesses if x.op == "store")], memory.write_port()
        place, is_clearing = (
            Signal(range(depth), name=f"{name}_cleared"),
            Signal(init=1, name=f"{name}_clears"),
        )
        with m.If(is_clearing):
            m.d.sync += [place.eq(place + 1), is_clearing.eq(place != depth - 1)]
        address, data = place, self._initial(ram, place)
        enables = [is_clearing]
        for cycle, write in enumerate(ram.writes, start):
            is_chosen = self.valid[cycle] if len(ram.writes) > 1 else ~is_clearing
            address = Mux(is_chosen, self.read(write.address, cycle), address)
            data = Mux(is_chosen, self.read(write.value, cycle), data)
            enables.append(self.valid[cycle] & self.read(write.when, cycle))
        m.d.comb += [port.addr.eq(address), port.data.eq(data), port.en.eq(any_of(enables))]
        return is_clearing

    def _initial(self, ram: Ram, place: hdl.Value) -> hdl.Value:
        shape, entries = shape_of(ram.element), [x.detail for x in ram.initial]
        if len(set(entries)) == 1:
            return Const(entries[0], shape)
        self._m.submodules += (table := Memory(shape=shape, depth=len(entries), init=entries))
        port = table.read_port(domain="comb")
        self._m.d.comb += port.addr.eq(place)
        entry: hdl.Value = port.data
        return entry


def _name_of(value: Value) -> str:
    """The user's variable, or else the operation and the user's line."""
    if value.op == "symbol":
        return re.sub(r"[^A-Za-z0-9_]", "_", value.detail)
    name = value.detail[0] if value.op == "primitive" else value.op
    return f"{name}_line{value.origin.number}" if value.origin else name


def _kind_of(operator: Operator) -> str:
    assert operator.operation
    kind: str = (
        operator.operation.detail[0] if operator.operation.op == "primitive" else operator.operation.op
    )
    return kind
