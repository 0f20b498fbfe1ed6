"""What all steps of an engine share: arithmetic units, memory ports, and the reports of a run."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from amaranth import hdl
from amaranth.hdl import Cat, Const, Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from tailrace.cores.graph.datapath import Datapath
from tailrace.hw.fabric.shared import Shared
from tailrace.hw.programs.device.ports import ADDRESS_BITS, STATUS_BITS
from tailrace.hw.programs.ir.statements import Check, Store
from tailrace.hw.programs.ir.values import Value
from tailrace.hw.programs.machine.design import CREDIT_SLACK, Design
from tailrace.hw.programs.machine.signals import Bus, DelayLines, any_of, flag, resized
from tailrace.hw.programs.schedule.operators import Operator
from tailrace.hw.programs.schedule.stages import Access

Reader = Callable[[Value], hdl.Value]

LEAST_SHARED = 8
"""Copies of a small operator. Fewer are better merged with the logic around them."""


class Inline(wiring.Component):
    """An operator's datapath, for one value alone."""

    def __init__(self, operator: Operator) -> None:
        assert operator.staging
        self._staging, circuit = operator.staging, operator.staging.netlist.circuit
        operands = {port.name: In(port.width) for port in circuit.arguments}
        super().__init__({**operands, "result": Out(circuit.results[0].width)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.datapath = datapath = Datapath(self._staging)
        m.d.comb += [
            datapath.arguments[name].eq(getattr(self, name)) for name, _ in datapath.arguments.shape()
        ]
        m.d.comb += self.result.eq(self._finished(m, datapath.results.result))
        return m

    def _finished(self, m: Module, result: hdl.Value) -> hdl.Value:
        return result


class Unit(Inline):
    """An operator's datapath, with the register after it."""

    def _finished(self, m: Module, result: hdl.Value) -> hdl.Value:
        register = Signal(len(result), name="result", reset_less=True)
        m.d.sync += register.eq(result)
        return register


class Credits:
    """Counts what is on its way into something that holds `depth`. While there is `room`, more may start."""

    def __init__(self, m: Module, name: str, depth: int, *, taken: hdl.Value, freed: hdl.Value) -> None:
        self.used = used = Signal(range(depth + 1), name=f"{name}_used")
        m.d.sync += used.eq(used + taken - freed)
        self.room = flag(m, f"{name}_room", used < depth - CREDIT_SLACK)


class Pool:
    """Steps add their uses, and `connect` then builds the multiplexers.

    `steady` has a way to read each value that stands in a register, and each symbol of the sequencer.
    While a pipeline is `running`, the pool is `busy` and a load port's response waits for one of its
    `takers`. At other times responses are the sequencer's, which is always ready for them.
    """

    def __init__(self, m: Module, design: Design, engine: wiring.Component) -> None:
        self.m, self.design, self._buses = m, design, list[Bus]()
        self.steady: dict[Value, Callable[[], hdl.Value]] = {}
        self.lines = DelayLines()
        self._modules: dict[Operator, Shared] = {}
        self.region = self.bus("next_region", len(engine.region))
        self.failure = self.bus("failure", STATUS_BITS)
        self.progress = self.bus("progress", 0)
        self.running: list[hdl.Value] = []
        self.takers: dict[int, list[hdl.Value]] = defaultdict(list)
        self.busy = Signal(name="busy")
        self.failed = Signal(name="failed")
        self._units = {kind: self._add_units(kind, count) for kind, count in design.units.items()}
        ports = design.shared_ports
        self.load_ports, self._store_ports = ports.loads_of(engine), ports.stores_of(engine)
        self.fill_port = self.load_ports.pop() if design.table_ports else None
        self._loads = [self._add_load_port(k, port) for k, port in enumerate(self.load_ports)]
        self._stores: list[dict[int, tuple[Bus, Bus, Bus]]] = [{} for _ in self._store_ports]
        self.store_credits = [self.bus(f"store{k}_credit", 0) for k in range(len(self._store_ports))]
        rooms = [
            Credits(m, f"store{k}", plan.depth, taken=taken.valid, freed=port.retired).room
            for k, (plan, port, taken) in enumerate(
                zip(ports.stores, self._store_ports, self.store_credits, strict=True)
            )
        ]
        self.store_room = Cat(rooms).all()
        self.field = cache(self._field)

    def bus(self, name: str, width: int) -> Bus:
        """A new one, which `connect` will see to."""
        self._buses.append(Bus(name, width))
        return self._buses[-1]

    def compute(
        self, operator: Operator, number: int, select: hdl.Value, operands: Sequence[hdl.Value]
    ) -> hdl.Value:
        """The unit's result. It is that of these operands `operator.cycles` cycles after `select`."""
        buses, result = self._units[operator][number]
        for bus, operand in zip(buses, operands, strict=True):
            bus.drive(select, operand)
        return result

    def inline(self, operator: Operator, operands: Sequence[hdl.Value]) -> hdl.Value:
        """The result of an operator that is no unit. One that lanes repeat is written to Verilog once."""
        if self.design.inlined[operator] < LEAST_SHARED:
            component: Any = Inline(operator)
        else:
            if operator not in self._modules:
                self._modules[operator] = Shared(lambda: Inline(operator), _module_name(operator))
            component = self._modules[operator].instance()
        self.m.submodules += component
        self.m.d.comb += [getattr(component, f"x{k}").eq(x) for k, x in enumerate(operands)]
        return component.result

    def request(self, port: int, select: hdl.Value, access: Access, read: Reader) -> None:
        """A load's request."""
        address, enable, _ = self._loads[port]
        if access.lanes == 1:
            address.drive(select, read(access.address))
            enable.drive(select, read(access.first.when))
            return
        lanes, shape = access.parts.values(), hdl.unsigned(ADDRESS_BITS)
        address.drive(select, Cat(resized(read(lane.array.memory), shape) for lane in lanes))
        enable.drive(select, Cat(read(lane.when)[0] for lane in lanes))

    def store(self, port: int, select: hdl.Value, access: Access, read: Reader) -> None:
        """A store's request, whose credit has been taken."""
        size, element = access.bytes, access.first.array.element_bytes
        if size not in self._stores[port]:
            widths = {"address": ADDRESS_BITS, "data": 8 * size, "strobe": size}
            buses: Any = tuple(
                self.bus(f"store{port}_{size}_{name}", width) for name, width in widths.items()
            )
            self._stores[port][size] = buses
        parts = [access.parts.get(at) for at in range(size // element)]
        words = [read(part.value) if isinstance(part, Store) else Const(0) for part in parts]
        address, data, strobe = self._stores[port][size]
        address.drive(select, read(access.address))
        data.drive(select, Cat(_stored(word, access) for word in words))
        strobe.drive(
            select, Cat((read(part.when) if part else Const(0, 1)).replicate(element) for part in parts)
        )

    def verify(self, select: hdl.Value, checks: Sequence[Check], read: Reader) -> hdl.Value:
        """Reports the first check that fails. Gives whether none does."""
        conditions = [read(check.condition) for check in checks]
        for at, check in enumerate(checks):
            self.failure.drive(select & Cat(~conditions[at], conditions[:at]).all(), self.design.code(check))
        return Cat(conditions).all()

    def connect(self) -> None:
        """Call this once all steps are there."""
        for bus in self._buses:
            bus.connect(self.m)
        self.lines.connect(self.m)
        self.m.d.sync += self.busy.eq(any_of(self.running))
        for number, port in enumerate(self.load_ports):
            self.m.d.comb += port.response.ready.eq(any_of([*self.takers[number], ~self.busy]))
        for plan, port, sizes in zip(
            self.design.shared_ports.stores, self._store_ports, self._stores, strict=True
        ):
            self._connect_store_port(port.request, sizes, straddles=plan.straddles)

    def _field(self, port: int, start: int, shape: hdl.Shape) -> hdl.Value:
        """Some bits of a load port's response, in the cycle after it was taken."""
        return resized(self._loads[port][2][start : start + shape.width], shape)

    def _add_units(self, operator: Operator, count: int) -> list[tuple[list[Bus], hdl.Value]]:
        assert operator.staging
        kind, shared, units = _kind(operator), Shared(lambda: Unit(operator), _module_name(operator)), []
        first = len(self._buses)
        for number in range(first, first + count):
            ports = operator.staging.netlist.circuit.arguments
            buses = [self.bus(f"{kind}{number}_{port.name}", port.width) for port in ports]
            busy = Signal(operator.cycles - 2, name=f"{kind}{number}_busy")
            self.m.d.sync += busy.eq(Cat(buses[0].valid, busy))
            self.m.submodules[f"{kind}{number}"] = unit = shared.instance(awake=buses[0].valid | busy.any())
            self.m.d.comb += [
                getattr(unit, port.name).eq(bus.payload) for port, bus in zip(ports, buses, strict=True)
            ]
            units.append((buses, unit.result))
        return units

    def _add_load_port(self, number: int, port: Any) -> tuple[Bus, Bus, hdl.Value]:
        lanes = self.design.shared_ports.loads[number].lanes
        address = self.bus(f"load{number}_address", lanes * ADDRESS_BITS)
        enable = self.bus(f"load{number}_enable", lanes)
        accesses = (
            Cat(address.payload.word_select(k, ADDRESS_BITS), bit) for k, bit in enumerate(enable.payload)
        )
        word = Signal.like(port.response.payload, name=f"load{number}_word", reset_less=True)
        self.m.d.sync += word.eq(port.response.payload)
        self.m.d.comb += [port.request.valid.eq(address.valid), port.request.payload.eq(Cat(accesses))]
        return address, enable, word

    def _connect_store_port(
        self, request: Any, sizes: dict[int, tuple[Bus, Bus, Bus]], *, straddles: bool
    ) -> None:
        """Unless the port shifts it, a narrow store goes to all its places, and the strobes pick one."""
        width, merged = len(request.payload.strobe), Const(0)
        for size, (address, data, strobe) in sizes.items():
            place = address.payload[exact_log2(size) : exact_log2(width)]
            strobes = (
                [Mux(place == at, strobe.payload, 0)[:size] for at in range(width // size)]
                if len(place) and not straddles
                else strobe.payload
            )
            copies = (
                resized(data.payload, hdl.unsigned(8 * width))
                if straddles
                else data.payload.replicate(width // size)
            )
            word = Cat(address.payload, copies, strobes)
            merged = word if len(sizes) == 1 else merged | Mux(address.valid, word, 0)
        self.m.d.comb += request.payload.as_value().eq(merged)
        self.m.d.comb += request.valid.eq(any_of([address.valid for address, _, _ in sizes.values()]))


def _kind(operator: Operator) -> str:
    assert operator.operation
    return str(
        operator.operation.detail[0] if operator.operation.op == "primitive" else operator.operation.op
    )


def _module_name(operator: Operator) -> str:
    assert operator.operation
    return re.sub(r"\W", "_", f"{_kind(operator)}_{operator.operation.type}")


def _stored(word: hdl.Value, access: Access) -> hdl.Value:
    """An element as it lies in memory. An integer fills its bytes, with its sign if need be."""
    return resized(word, hdl.unsigned(8 * access.first.array.element_bytes))
