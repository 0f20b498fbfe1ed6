"""A pair engine as hardware: commands fill the memories, and the sequencer feeds the chain from them."""

from functools import partial
from typing import Any

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import wiring

from tailrace.hw.fabric.delay import delay, registered
from tailrace.hw.fabric.mux import select
from tailrace.hw.fabric.shared import Shared
from tailrace.hw.patterns.chain.commands import Command
from tailrace.hw.patterns.chain.core import ChainBuilder
from tailrace.hw.patterns.pairs.array import array_parts, chain_of_arrays
from tailrace.hw.patterns.pairs.engine import Engine, sums_layout
from tailrace.hw.patterns.pairs.lane import PairLane, control_layout, item_layout, settings_layout
from tailrace.hw.patterns.pairs.schedule import IMAGE_BITS
from tailrace.hw.patterns.pairs.sequencer import Sequencer


class Core(wiring.Component):
    """A pair engine. It takes a command a cycle. A stall on `o` pauses it.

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
        settings = Signal(settings_layout(engine), name="settings")
        engine.connect_settings(m, ports, settings, self.busy)
        self.started = Signal(self.commands.bodies[Command.START], name="started", reset_less=True)
        with m.If(self.does[Command.START]):
            m.d.sync += self.started.eq(self.fields(Command.START))
        awake, sequencers, parts, sums = (
            self.awake(settings.writes),
            self.sequencers(),
            array_parts(engine),
            [],
        )
        for number, sequencer in enumerate(sequencers):
            with self.inside(f"chain{number}") as chain:
                step = sequencer.step
                control, cluster = self.control(step), self.cluster(step)
                terms = (
                    chain_of_arrays(chain, engine, parts, control, cluster, settings, awake)
                    if engine.reaction
                    else self.chain_of_lanes(control, cluster, settings, awake)
                )
                terms = registered(chain, terms, engine.crossings, name="returned")
                if engine.reaction:
                    flags = {"collects": step.collects, "emits": step.emits}
                    terms = self.totalled(terms, engine.depth, address=sequencer.kept, **flags)
                sums.append(terms)
        first = sequencers[0]
        self.reply(self.added(sums).as_value(), replies=first.replies, ends=first.step.ends)

    def sequencers(self) -> list[Sequencer]:
        """One for each chain. Several wait for each other before their first reply, and then keep in step."""
        m, engine = self.module, self.engine
        sequencers, room = [Sequencer(engine.packing) for _ in range(engine.chains)], self.queue.room
        if engine.chains > 1:
            have_met = Signal(name="have_met")
            m.d.sync += have_met.eq(Cat(each.waits for each in sequencers).all())
            room &= have_met
        for number, sequencer in enumerate(sequencers):
            m.submodules[f"sequencer{number}"] = sequencer
            is_own = self.address[len(sequencer.address) :] == number
            m.d.comb += [
                sequencer.address.eq(self.address),
                sequencer.entries.eq(self.fields(Command.RUN).entries),
                sequencer.write.eq(self.does[Command.RUN] & is_own),
                sequencer.start.eq(self.does[Command.START]),
                sequencer.room.eq(room),
            ]
        m.d.comb += self.queue.reserve.eq(sequencers[0].reserves)
        return sequencers

    def cluster(self, step: Any) -> Any:
        """The step's records, `entry_latency` cycles later."""
        m, engine = self.module, self.engine
        cluster = Signal(self.commands.bodies[Command.SOURCE], name="cluster")
        for name in engine.record.members:
            field = self.stored(Command.SOURCE, name, engine.depth, step.start, engine.read_latency)
            m.d.comb += Value.cast(cluster[name]).eq(field)
        if not engine.periodic:
            return cluster
        shifted, image = (
            registered(m, cluster, name="shifted"),
            delay(m, step.image, engine.read_latency - 1, name="image"),
        )
        for axis, period in enumerate(self.started.periods):
            negated = delay(m, (-period)[: len(period)], 1, name=f"negated{axis}")
            options = [Const(0, len(period)), period, negated]
            shift = delay(m, select(image.word_select(axis, IMAGE_BITS), options), 1, name=f"shift{axis}")
            for new, old in zip(shifted[engine.periodic], cluster[engine.periodic], strict=True):
                m.d.sync += new[axis].eq(old[axis] + shift)
        return shifted

    def control(self, step: Any) -> Any:
        """What goes down the chain with the step's records."""
        m, engine = self.module, self.engine
        control, late = Signal(control_layout(engine), name="control"), engine.entry_latency
        m.d.comb += [control[k].eq(delay(m, step[k], late, name=k)) for k in ("opens", "claims", "live")]
        if engine.pairing != "all":
            m.d.comb += control.address.eq(delay(m, step.start, late, name="item_address"))
        if engine.ceiling_bits:
            m.d.comb += control.ceiling.eq(self.started.ceiling)
        return control

    def awake(self, tables: Any) -> Value:
        """Whether a lane may have work. A write to a table passes down the chain while no schedule runs."""
        longest = self.engine.travel
        settling = Signal(range(-1, longest + 1), name="settling", init=-1)
        writes = Value.cast(sum(tables[name].en for name in tables.shape().members)).any()
        self.module.d.sync += settling.eq(Mux(writes, longest, settling - ~settling[-1]))
        return self.busy | writes | ~settling[-1]

    def chain_of_lanes(self, control: Any, record: Any, settings: Any, awake: Value) -> Any:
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
        return slot
