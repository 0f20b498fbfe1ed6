"""A pair engine's estimated area, from its lane's netlist and its layouts."""

from functools import cached_property

from amaranth.utils import ceil_log2

from tailrace.cores.graph.area import datapath_area
from tailrace.cores.graph.datapath import layout
from tailrace.cores.graph.storage import Area, delay_line, memory, multiplexer
from tailrace.cores.parts import Family
from tailrace.hw.fabric import totals
from tailrace.hw.fabric.area import queue
from tailrace.hw.fabric.delay import LONGEST_IN_REGISTERS
from tailrace.hw.patterns.pairs.commands import Command
from tailrace.hw.patterns.pairs.engine import Engine, record_layout, sums_layout
from tailrace.hw.patterns.pairs.lane import item_layout


class EngineArea:
    """An engine's area as a function of its number of lanes. Each term mirrors one hardware module."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._family = engine, engine.timing.family

    def __call__(self, lanes: int) -> Area:
        engine, family = self._engine, self._family
        late = engine.chain_latency - engine.lanes + lanes
        area = (
            self.lane * lanes + self._fixed + queue(engine.queue_depth(lanes), engine.gives.size + 1, family)
        )
        flags = 2  # each is delayed along the chain in registers with a reset
        if engine.reaction:
            area += _delay(late, ceil_log2(engine.sizes.capacity), family) + delay_line(late, 1, family)
            flags += 1
        if engine.feedback:
            area += _delay(late, ceil_log2(engine.sizes.targets), family)
            flags += 1
        return area + Area(ffs=flags * late)

    @cached_property
    def lane(self) -> Area:
        """One lane: its datapath, and registers for the passing source, its target and the moving sums."""
        engine = self._engine
        held = record_layout(engine.used["target"]).size + engine.circuits.address_bits
        results = layout(engine.circuit.results).size  # each bit is added to the slot, or swapped into it
        return (
            datapath_area(engine.staging)
            + Area(luts=results, ffs=item_layout(engine).size + held + results + engine.slot.size)
            + delay_line(engine.staging.latency, 1, self._family)
        )

    @cached_property
    def _fixed(self) -> Area:
        engine, family, sizes, commands = (
            self._engine,
            self._family,
            self._engine.sizes,
            self._engine.commands,
        )
        run, body = commands.bodies[Command.RUN].size, 8 * commands.body_bytes
        decoder = Area(
            luts=body + commands.value.size + 2 * engine.address_bits, ffs=body + engine.address_bits
        )
        sequencer = memory(_rounded(sizes.runs), run, family) + Area(luts=3 * run, ffs=3 * run)
        area = decoder + sequencer + self._columns + self._settings
        for gear in engine.gear_in, engine.gear_out:
            if gear.beats > 1:
                area += queue(2, 8 * gear.beat_bytes, family) + Area(luts=4 * gear.word_bytes)
        if engine.reaction:
            area += self._totals(sizes.capacity, engine.gives.size) + Area(luts=engine.gives.size)
        if engine.feedback:
            pipeline = engine.feedback.pipeline
            area += self._totals(sizes.targets, sums_layout(engine.own).size) + datapath_area(
                pipeline.staging
            )
            area += Area(ffs=layout(pipeline.circuit.results).size)
            area += _delay(engine.feedback_latency, ceil_log2(sizes.targets), family)
        return area

    @property
    def _columns(self) -> Area:
        engine, area = self._engine, Area()
        fields = record_layout(engine.used["target"] | engine.source_fields | engine.target_fields)
        for name, field in fields:
            depth = engine.sizes.capacity if name in engine.source_fields else engine.sizes.targets
            area += memory(_rounded(depth), field.width, self._family)
            area += delay_line(engine.read_latency - 1, field.width, self._family)
        return area

    @property
    def _settings(self) -> Area:
        """The AXI4-Lite registers: three copies of each parameter, and one entry of each table."""
        circuit = self._engine.circuit
        parameters = layout(circuit.parameters).size
        entries = sum(table.width for table in circuit.loadable_tables.values())
        return Area(luts=parameters * 5 / 8, ffs=parameters * 25 / 8 + entries)

    def _totals(self, depth: int, width: int) -> Area:
        """An accumulator memory: its RAM, adder, forwarding multiplexers and pipeline registers."""
        family, address = self._family, ceil_log2(depth)
        logic = Area(luts=width + address * totals.LATENCY) + multiplexer(totals.LATENCY + 1, width, family)
        registers = Area(ffs=width * (totals.LATENCY + 2) + address * totals.LATENCY)
        return memory(_rounded(depth), width, family) + logic + registers + delay_line(3, width, family)


def _delay(cycles: int, width: int, family: Family) -> Area:
    if cycles <= LONGEST_IN_REGISTERS:
        return delay_line(cycles, width, family)
    pointer = ceil_log2(cycles)
    return memory(cycles - 1, width, family) + Area(luts=2 * pointer, ffs=width + 2 * pointer)


def _rounded(depth: int) -> int:
    return int(1 << ceil_log2(max(depth, 2)))
