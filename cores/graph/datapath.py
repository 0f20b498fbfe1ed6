"""Emit a pipelined circuit as Amaranth."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value, unsigned
from amaranth.lib import data, wiring
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from tailrace.cores.graph.circuit import Circuit, Port
from tailrace.cores.graph.names import Names, traced_signal
from tailrace.cores.graph.netlist import ONE, ZERO, Bits, Cell, inverted, nets_of
from tailrace.cores.graph.primitives import P_WIDTH, SHOWS_ENABLE, dsp48e2
from tailrace.cores.graph.staging import Read, Staging
from tailrace.cores.graph.word import Op, Table, Word

# A delay of this many stages with no tap on the way is a few wide signals, not one for each stage.
LONG_DELAY = 16
WIDEST_SIGNAL = 4096
# Yosys, Vivado and Quartus leave a register with this attribute out of a shift register.
KEEP = {"keep": 1}


class _Tap(NamedTuple):
    """Adjacent bits of a cell's output, some cycles later."""

    value: Value
    first_net: int


def layout(ports: Sequence[Port]) -> data.StructLayout:
    """A field for each port: a bit pattern, or arrays of them."""
    fields = {}
    for port in ports:
        shape: Any = unsigned(port.width)
        for length in reversed(port.words.shape):
            shape = data.ArrayLayout(shape, length)
        fields[port.name] = shape
    return data.StructLayout(fields)


def write_layout(table: Table) -> data.StructLayout:
    """A write to a loadable table."""
    return data.StructLayout({"addr": range(len(table.entries)), "data": table.width, "en": 1})


def input_values(circuit: Circuit, ports: Any) -> dict[Word, Value]:
    """The bits of each input word, in a component's `arguments` and `parameters`."""
    return {
        word: Value.cast(view[port.name]).word_select(at, port.width)
        for view, group in ((ports.arguments, circuit.arguments), (ports.parameters, circuit.parameters))
        for port in group
        for at, word in enumerate(port.words.flat)
    }


def delayed(m: Module, value: Value, stages: range, register: Callable[[int, range], Signal]) -> Value:
    """The value after a register into each of these stages. `register` makes one of a width, for some."""
    width = len(value)
    step = 1 if len(stages) < LONG_DELAY else max(WIDEST_SIGNAL // width, 1)
    for start in range(0, len(stages), step):
        own = stages[start : start + step]
        line = register(len(own) * width, own)
        m.d.sync += line.eq(Cat(value, line[:-width]) if len(own) > 1 else value)
        value = line[-width:] if len(own) > 1 else line
    return value


class Datapath(wiring.Component):
    """Runs free: `results` follow `arguments` by `delay` cycles. Nothing in it has a reset.

    The last register of the staging's latency is left to the user, who may put a queue in its place.

    `parameters` are not delayed, and `writes` go straight into the loadable tables, so both must
    hold still while arguments that matter are in flight.
    """

    arguments: Any
    parameters: Any
    writes: Any
    results: Any

    def __init__(self, staging: Staging) -> None:
        self.staging = staging
        self.delay = staging.latency - 1
        circuit = staging.netlist.circuit
        writes = {name: write_layout(table) for name, table in circuit.loadable_tables.items()}
        super().__init__(
            {
                "arguments": In(layout(circuit.arguments)),
                "parameters": In(layout(circuit.parameters)),
                "writes": In(data.StructLayout(writes)),
                "results": Out(layout(circuit.results)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        primitives = self.staging.timing.part.primitives and hasattr(platform, "writes_primitives")
        return _Emitter(self, self.staging, primitives=primitives).module


class _Emitter:
    """One signal for each cell, and one register for each stage that any of its bits pass."""

    def __init__(self, ports: Datapath, staging: Staging, *, primitives: bool) -> None:
        self.module = m = Module()
        self.ports, self.staging, self.netlist = ports, staging, staging.netlist
        self.inputs = input_values(self.netlist.circuit, ports)
        self.names = Names(self.netlist)
        self.taps = self.delay_lines()
        self.cascades = staging.cascades() if primitives else {}
        self.cascade_sources = {
            self.netlist.driver[cell.operands[3][0] >> 1]
            for cell in self.netlist.cells
            if cell.op is Op.MULTIPLY and cell.detail.cascade is not None
        }
        self.cascade_outputs: dict[Cell, Signal] = {}
        self.enable = None
        if primitives:  # an instance cannot see an `EnableInserter`, but this signal does
            self.enable = Signal(name="dsp_enable", reset_less=True, attrs={SHOWS_ENABLE: 1})
            m.d.sync += self.enable.eq(1)
        for cell in self.netlist.cells:
            domain = m.d.sync if cell.op is Op.STATE else m.d.comb
            domain += self.taps[cell][0].value.eq(self.compute(cell))
        for name, bits in self.netlist.results.items():
            m.d.comb += Value.cast(ports.results[name]).eq(self.value(bits, ports.delay))

    def delay_lines(self) -> dict[Cell, dict[int, _Tap]]:
        """Each cell's output at each age that is read."""
        reads = [read for cell in self.netlist.cells for read in self.staging.reads(cell)]
        wanted: dict[Cell, dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
        reads += [Read(bits, self.ports.delay) for bits in self.netlist.results.values()]
        for bits, stage in reads:
            for net in nets_of([bits]):
                cell = self.netlist.driver[net]
                wanted[cell][self.staging.age(cell, stage)].append(net)
        taps = {}
        for cell in self.netlist.cells:
            spans: dict[int, range] = {}
            ends: list[int] = []
            for age in sorted(wanted[cell].keys() - {0}, reverse=True):
                ends = [extreme(ends + wanted[cell][age]) for extreme in (min, max)]
                spans[age] = range(ends[0], ends[1] + 1)
            stage = self.staging.stage(cell)
            taps[cell] = line = {0: _Tap(self.names.signal(cell, cell.width, stage), cell.first_net)}
            for before, age in pairwise([0, *reversed(spans)]):
                span, (value, first_net) = spans[age], line[before]
                value = value[span.start - first_net : span.stop - first_net]
                stages = range(stage + before + 1, stage + age + 1)
                is_kept = max(spans) > 1 and self.staging.timing.keeps_in_flip_flops(len(stages))
                register = partial(self.names.register, cell, attrs=KEEP if is_kept else None)
                line[age] = _Tap(delayed(self.module, value, stages, register), span.start)
        return taps

    def value(self, bits: Bits, stage: int) -> Value:
        """The bits as that stage sees them."""
        return Cat(self.run(run, stage) for run in self.runs(bits)) if bits else Cat()

    def runs(self, bits: Bits) -> Iterator[Bits]:
        """Stretches of constants, of one bit repeated, or of one cell's adjacent bits."""
        start = 0
        for at, (previous, bit) in enumerate(zip(bits, [*bits[1:], None], strict=True), 1):
            if bit is not None and max(previous, bit) <= ONE:
                continue
            if bit is not None and min(previous, bit) > ONE:
                step = (bit >> 1) - (previous >> 1)
                is_even = step == (bits[start + 1] >> 1) - (bits[start] >> 1)
                same_cell = self.netlist.driver[bit >> 1] is self.netlist.driver[previous >> 1]
                if step in (0, 1) and is_even and same_cell:
                    continue
            yield bits[start:at]
            start = at

    def run(self, bits: Bits, stage: int) -> Value:
        flips = Const(sum((bit & 1) << at for at, bit in enumerate(bits)), len(bits))
        if bits[0] <= ONE:
            return flips
        first, last = bits[0] >> 1, bits[-1] >> 1
        cell = self.netlist.driver[first]
        signal, lowest = self.taps[cell][self.staging.age(cell, stage)]
        value = signal[first - lowest : last - lowest + 1]
        if first == last:
            value = value.replicate(len(bits))
        return ~value if flips.value == (1 << len(bits)) - 1 else value ^ flips if flips.value else value

    def compute(self, cell: Cell) -> Value:
        if cell.op is Op.INPUT:
            return self.inputs[cell.detail]
        if cell.op is Op.ADD:
            return self.add(cell, self.staging.stage(cell))
        operands = [self.value(*read) for read in self.staging.reads(cell)]
        match cell.op, operands:
            case Op.STATE, (update,):
                return update
            case Op.MULTIPLY, _:
                total = self.dsp(cell, operands)
                return total if self.enable is None else self.primitive(cell, operands, total)
            case Op.AND, (x, y):
                return x & y
            case Op.OR, (x, y):
                return x | y
            case Op.XOR, (x, y):
                return x ^ y
            case Op.ANY, (x,):
                return x.any()
            case Op.LESS, (x, y):
                return x < y
            case Op.CHOOSE, (index, *options):
                for bit in index:
                    options = [Mux(bit, *options[at : at + 2][::-1]) for at in range(0, len(options), 2)]
                return options[0]
            case Op.LOOKUP, (index,):
                return self.lookup(cell, index)
        raise AssertionError(f"no hardware for {cell.op}")

    def add(self, cell: Cell, stage: int) -> Value:
        """Yosys may swap the operands of a sum but not of a difference, whose second can hold logic."""
        a, b, carry = cell.operands
        if carry != [ONE if cell.detail else ZERO]:  # it comes out of one more bit, below the others
            is_borrow = cell.detail and carry[0] & 1
            a, b = ([ZERO, *a], carry + b) if is_borrow else (carry + a, [ZERO if cell.detail else ONE, *b])
        x = self.value(a, stage)
        total = x - self.value(inverted(b), stage) if cell.detail else x + self.value(b, stage)
        return total[len(a) - cell.width : len(a)]

    def dsp(self, cell: Cell, operands: list[Value]) -> Value:
        """Written as Yosys and Vivado know a DSP: signed throughout, and with registers of its own."""
        m, dsp, inside = self.module, cell.detail, self.staging.registers(cell)
        if not self.staging.timing.family.accumulator:
            a, b = (x.as_signed() if dsp.signed else x for x in operands[:2])
            return a * b
        output = self.taps[cell][0].value

        def held(value: Value, width: int, role: str, count: int) -> Value:
            for number in range(count or 1):
                name = f"{output.name}_{role}{number + 1 if count > 1 else ''}"
                signal = traced_signal(width, name, output.provenance, reset_less=True)
                m.d["sync" if count else "comb"] += signal.eq(value)
                value = signal
            return value

        def fenced(value: Value, role: str) -> Value:
            """See `Family.packs_dsps`."""
            if not self.staging.timing.family.packs_dsps:
                return value
            return held(value & value, len(value), f"{role}_fence", 0)

        for port in (1,) if cell.operands[2] else (0, 1):  # a pre-adder that is taken needs no fence
            if nets_of([cell.operands[port]]):
                operands[port] = fenced(operands[port], "ab"[port])
        a, b, d, c = ports = [
            held(value, len(value), role, count) if count else value
            for value, role, count in zip(operands, "abdc", inside, strict=False)
        ]
        if dsp.signed:
            a, b, d, c = (port.as_signed() if len(port) else port for port in ports)
        if len(d):
            a = held(d - a if dsp.subtracts else a + d, dsp.factor_width, "ad", inside.ad).as_signed()
        total = held(a * b, min(dsp.product_width, cell.width), "m", inside.m)
        if len(c):
            total = (total if dsp.product_signed else Cat(total, Const(0, 1))).as_signed() + c
        if cell in self.cascade_sources or not self.staging.timing.family.packs_dsps:
            return held(total, cell.width, "p", inside.p) if inside.p else total
        return fenced(held(total, cell.width, "p", inside.p), "p")

    def primitive(self, cell: Cell, operands: list[Value], simulated: Value) -> Value:
        """The vendor's DSP for synthesis, and the same in plain logic for simulators."""
        output = self.taps[cell][0].value
        outputs = {
            port: traced_signal(P_WIDTH, f"{output.name}_{port.lower()}_pins", output.provenance)
            for port in (("P", "PCOUT") if cell in self.cascades.values() else ("P",))
        }
        self.cascade_outputs[cell] = outputs.get("PCOUT")
        self.module.submodules[f"{output.name}_dsp"] = dsp48e2(
            cell.detail,
            self.staging.registers(cell),
            operands,
            enable=self.enable,
            cascade=self.cascade_outputs[self.cascades[cell]] if cell in self.cascades else None,
            outputs=outputs,
            simulated=simulated[: cell.width],
        )
        return outputs["P"]

    def lookup(self, cell: Cell, index: Value) -> Value:
        m, table, clocked = self.module, cell.detail, self.staging.is_clocked(cell)
        depth = max(1 << len(index), len(table.entries))
        style = {} if table.name else {"rom_style": "block" if clocked else "logic"}
        memory = Memory(shape=table.width, depth=depth, init=table.entries, attrs=style)
        memory.provenance = self.taps[cell][0].value.provenance
        m.submodules[f"{self.names.name(cell)}_table"] = memory
        port = memory.read_port(domain="sync" if clocked else "comb")
        m.d.comb += port.addr.eq(index)
        if table.name:
            write, source = memory.write_port(), self.ports.writes[table.name]
            m.d.comb += [write.addr.eq(source.addr), write.data.eq(source.data), write.en.eq(source.en)]
        entry: Value = port.data
        return entry
