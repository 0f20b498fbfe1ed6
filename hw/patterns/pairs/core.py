"""A pair engine as hardware: commands fill the memories, and the sequencer feeds the chain from them."""

from functools import partial
from typing import Any

from amaranth.hdl import Module, Mux, Signal, Value
from amaranth.lib import wiring

from tailrace.hw.fabric.delay import delay
from tailrace.hw.fabric.shared import Shared
from tailrace.hw.patterns.chain.commands import Command
from tailrace.hw.patterns.chain.core import ChainBuilder
from tailrace.hw.patterns.pairs.array import chain_of_arrays
from tailrace.hw.patterns.pairs.engine import Engine, sums_layout
from tailrace.hw.patterns.pairs.lane import PairLane, control_layout, item_layout, settings_layout
from tailrace.hw.patterns.pairs.sequencer import Sequencer


class Core(wiring.Component):
    """A pair engine. It takes a command, or one value of `VALUES`, a cycle. A stall on `o` pauses it.

    A schedule keeps the parameters that it started with. Tables may change only while none runs.
    """

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        super().__init__(engine.members(engine.commands.layout, engine.gives))

    def elaborate(self, platform: object) -> Module:
        return _Builder(self, self._engine).module


class _Builder(ChainBuilder):
    def __init__(self, ports: Core, engine: Engine) -> None:
        super().__init__(ports, engine)
        m, self.engine = self.module, engine
        m.submodules.sequencer = sequencer = Sequencer(engine.packing)
        m.d.comb += [
            sequencer.address.eq(self.address),
            sequencer.entries.eq(self.fields(Command.RUN).entries),
            sequencer.write.eq(self.does[Command.RUN]),
            sequencer.start.eq(self.does[Command.START]),
            sequencer.room.eq(self.queue.room),
            self.queue.reserve.eq(sequencer.reserves),
        ]
        step, settings = sequencer.step, Signal(settings_layout(engine), name="settings")
        engine.connect_settings(m, ports, settings, self.busy)
        control, cluster, awake = self.control(step), self.cluster(step.start), self.awake(settings.writes)
        if engine.reaction:
            terms = chain_of_arrays(m, engine, control, cluster, settings, awake)
            sums = self.totalled(
                terms, engine.depth, address=step.kept, collects=step.collects, emits=step.emits
            )
        else:
            sums = self.chain_of_lanes(control, cluster, settings, awake)
        self.reply(sums, replies=sequencer.replies, ends=step.ends)

    def cluster(self, address: Value) -> Any:
        """The records at that address, `read_latency` cycles later."""
        engine, cluster = self.engine, Signal(self.commands.bodies[Command.SOURCE], name="cluster")
        for name in engine.record.members:
            field = self.stored(Command.SOURCE, name, engine.depth, address, engine.read_latency)
            self.module.d.comb += Value.cast(cluster[name]).eq(field)
        return cluster

    def control(self, step: Any) -> Any:
        """What goes down the chain with the step's records."""
        m, engine = self.module, self.engine
        control, late = Signal(control_layout(engine), name="control"), engine.read_latency
        m.d.comb += [control[k].eq(delay(m, step[k], late, name=k)) for k in ("opens", "claims", "live")]
        if engine.pairing != "all":
            m.d.comb += control.address.eq(delay(m, step.start, late, name="item_address"))
        if engine.ceiling_bits:
            ceiling = Signal(engine.ceiling_bits, name="ceiling", reset_less=True)
            m.d.sync += ceiling.eq(Mux(self.does[Command.START], self.body, ceiling))
            m.d.comb += control.ceiling.eq(ceiling)
        return control

    def awake(self, tables: Any) -> Value:
        """Whether a lane may have work. A write to a table passes down the chain while no schedule runs."""
        longest = self.engine.travel
        settling = Signal(range(-1, longest + 1), name="settling", init=-1)
        writes = Value.cast(sum(tables[name].en for name in tables.shape().members)).any()
        self.module.d.sync += settling.eq(Mux(writes, longest, settling - ~settling[-1]))
        return self.busy | writes | ~settling[-1]

    def chain_of_lanes(self, control: Any, record: Any, settings: Any, awake: Value) -> Value:
        """Adds the lanes, and returns the sums that leave the last one."""
        m, engine = self.module, self.engine
        item, slot = Signal(item_layout(engine), name="item"), Signal(sums_layout(engine.own), name="empty")
        m.d.comb += [
            item.control.eq(control),
            item.record.as_value().eq(record),
            item.settings.eq(settings),
        ]
        shared = Shared(partial(PairLane, engine), f"{engine.name}_lane")
        for number in range(engine.lanes):
            m.submodules[f"lane{number}"] = lane = shared.instance(awake)
            m.d.comb += [lane.item.eq(item), lane.slot.eq(slot)]
            item, slot = lane.next_item, lane.next_slot
        return slot.as_value()
