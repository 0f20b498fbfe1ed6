"""A pair engine as hardware: commands fill the memories, and the sequencer feeds the chain from them."""

from functools import partial
from typing import Any

from amaranth.hdl import Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.memory import Memory
from amaranth.utils import ceil_log2

from tailrace.cores.graph.datapath import Datapath
from tailrace.hw.fabric import totals
from tailrace.hw.fabric.delay import delay
from tailrace.hw.fabric.elastic import ResultQueue, delay_bit
from tailrace.hw.fabric.packing import from_tdata
from tailrace.hw.fabric.shared import Shared
from tailrace.hw.patterns.pairs.commands import Command
from tailrace.hw.patterns.pairs.engine import Engine, sums_layout
from tailrace.hw.patterns.pairs.lane import PairLane, item_layout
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


class _Builder:
    def __init__(self, ports: Core, engine: Engine) -> None:
        self.module = m = Module()
        self.ports, self.engine = ports, engine
        self.busy = Signal(name="busy")
        self.address = Signal(engine.address_bits, name="address", reset_less=True)
        self.body = Signal(8 * engine.commands.body_bytes, name="body", reset_less=True)
        self.does = {command: Signal(name=f"does_{command.name.lower()}") for command in Command}
        self.decode()

        run = engine.commands.bodies[Command.RUN]
        m.submodules.sequencer = self.sequencer = sequencer = Sequencer(
            run, engine.sizes.runs, claims_reply=not engine.feedback
        )
        depth = engine.queue_depth(engine.lanes)
        m.submodules.queue = self.queue = queue = ResultQueue(ports.o.payload.shape(), depth=depth)
        wiring.connect(m, queue.o, wiring.flipped(ports.o))
        m.d.comb += [
            sequencer.address.eq(self.address),
            sequencer.entry.eq(from_tdata(run, self.body)),
            sequencer.write.eq(self.does[Command.RUN]),
            sequencer.start.eq(self.does[Command.START]),
            sequencer.room.eq(queue.room),
            queue.reserve.eq(sequencer.reserves),
        ]
        self.item = Signal(item_layout(engine), name="item")
        self.slot = self.chain()
        self.reply()
        self.feed_chain(self.feedback() if engine.feedback else None)

    def decode(self) -> None:
        m, i = self.module, self.ports.i
        word, commands = i.payload.data, self.engine.commands
        more = Signal(range(commands.values_per_word), name="more", reset_less=True)
        stays = Signal(name="stays")  # the body has values left
        m.d.comb += i.ready.eq(~self.busy & ~stays)
        takes = i.valid & i.ready
        shifted = self.body >> 8 * commands.value_bytes
        if commands.varying:
            m.d.sync += [
                more.eq(Mux(stays, more - 1, word.more)),
                stays.eq(Mux(stays, more != 1, takes & word.more.any())),
            ]
        m.d.sync += self.body.eq(Mux(stays, shifted, word.body.as_value()))
        for command, does in self.does.items():
            m.d.sync += does.eq(takes & (word.command == command) | stays & (command is Command.VALUES))
        stores = sum(self.does[c] for c in (Command.SOURCE, Command.TARGET, Command.VALUES, Command.RUN))
        m.d.sync += self.address.eq(
            Mux(self.does[Command.SEEK], self.body, self.address + Value.cast(stores)[0])
        )
        with m.If(takes & (word.command == Command.START)):
            m.d.sync += self.busy.eq(1)

    def column(self, name: str, depth: int, *, write: tuple[Value, Value, Value], read: Value) -> Value:
        """Adds the RAM of one field, and returns its data `read_latency` cycles after the address `read`.

        `write` is the enable, the address and the data.
        """
        m, (enable, address, value) = self.module, write
        # Idle reads go anywhere, and one beyond a memory's end would give X.
        m.submodules[f"{name}_column"] = memory = Memory(
            shape=len(value), depth=1 << ceil_log2(max(depth, 2)), init=[], attrs={"no_rw_check": 1}
        )
        writer, reader = memory.write_port(), memory.read_port()
        m.d.comb += [
            writer.en.eq(enable),
            writer.addr.eq(address),
            writer.data.eq(value),
            reader.addr.eq(read),
        ]
        return delay(m, reader.data, self.engine.read_latency - 1, name=f"{name}_read")

    def stored(self, name: str, read: Value) -> Value:
        """A `column` that the host's commands write."""
        commands, sizes = self.engine.commands, self.engine.sizes
        command = Command.TARGET if name in self.engine.target_fields else Command.SOURCE
        layout = commands.bodies[command]
        enable, value = self.does[command], Value.cast(layout(from_tdata(layout, self.body))[name])
        if name == commands.varying:
            alone = self.does[Command.VALUES]
            enable, value = enable | alone, Mux(alone, from_tdata(commands.value, self.body), value)
        depth = sizes.targets if command is Command.TARGET else sizes.capacity
        return self.column(name, depth, write=(enable, self.address, value), read=read)

    def feed_chain(self, fed: Value | None) -> None:
        m, engine, item, step = self.module, self.engine, self.item, self.sequencer.step
        for name in item.record.shape().members:
            is_fed = fed is not None and engine.feedback is not None and name == engine.feedback.field
            m.d.comb += Value.cast(item.record[name]).eq(fed if is_fed else self.stored(name, step.start))
        for name in ("opens", "claims", "live"):
            m.d.comb += item[name].eq(delay(m, step[name], engine.read_latency, name=name))
        if engine.pairing != "all":
            m.d.comb += item.address.eq(delay(m, step.start, engine.read_latency, name="item_address"))
        if engine.ceiling_bits:
            ceiling = Signal(engine.ceiling_bits, name="ceiling", reset_less=True)
            m.d.sync += ceiling.eq(Mux(self.does[Command.START], self.body, ceiling))
            m.d.comb += item.ceiling.eq(ceiling)
        engine.connect_settings(m, self.ports, item, self.busy)

    def chain(self) -> Any:
        """Adds the lanes, and returns the sums that leave the last one."""
        m, engine, item = self.module, self.engine, self.item
        # A write to a table passes down the chain while no schedule runs.
        settling = Signal(range(-1, engine.lanes + 1), name="settling", init=-1)
        writes = Value.cast(sum(item.writes[name].en for name in item.writes.shape().members)).any()
        m.d.sync += settling.eq(Mux(writes, engine.lanes, settling - ~settling[-1]))
        awake = self.busy | writes | ~settling[-1]
        shared, slot = (
            Shared(partial(PairLane, engine), f"{engine.name}_lane"),
            Signal(engine.slot, name="empty"),
        )
        for number in range(engine.lanes):
            m.submodules[f"lane{number}"] = lane = shared.instance(awake)
            m.d.comb += [lane.item.eq(item), lane.slot.eq(slot)]
            item, slot = lane.next_item, lane.next_slot
        return slot

    def late(self, flag: Value, cycles: int, name: str) -> Value:
        """A flag delayed by that many cycles. A reset clears the delay line."""
        return delay_bit(self.module, flag, cycles, name=name, reset=True)

    def totals(
        self, name: str, sums: Any, collects: Value, *, stored_by: Command, depth: int
    ) -> totals.Totals:
        """Adds an accumulator memory for the sums that it `collects`. Storing a record clears its total."""
        m, step, late = self.module, self.sequencer.step, self.engine.chain_latency
        m.submodules[name] = memory = totals.Totals(sums, depth)
        stores = self.does[stored_by]
        kept = delay(m, step.kept[: len(memory.address)], late, name=f"{name}_kept")
        m.d.comb += [
            memory.valid.eq(self.late(collects, late, f"{name}_collects") | stores),
            memory.clear.eq(delay(m, step.emits, late, name=f"{name}_emits") | stores),
            memory.address.eq(Mux(stores, self.address, kept)),
        ]
        m.d.comb += [memory.term[field].eq(self.slot[field]) for field in sums.members]
        return memory

    def reply(self) -> None:
        m, engine, step, out = self.module, self.engine, self.sequencer.step, self.queue.i
        ends = self.late(step.ends, engine.reply_latency, "ends")
        sums = self.slot.as_value()
        if engine.reaction:
            collects = step.collects & ~(step.claims & bool(engine.feedback))
            memory = self.totals(
                "totals", engine.gives, collects, stored_by=Command.SOURCE, depth=engine.sizes.capacity
            )
            sums = Mux(ends, 0, memory.total.as_value())
        m.d.comb += [
            out.valid.eq(self.late(self.sequencer.replies, engine.reply_latency, "replies")),
            out.payload.data.eq(sums),
            out.payload.last.eq(ends),
        ]
        with m.If(ends):
            m.d.sync += self.busy.eq(0)

    def feedback(self) -> Value:
        """Adds the feedback pipeline, and returns its result for the record that the sequencer reads."""
        m, engine, step = self.module, self.engine, self.sequencer.step
        assert engine.feedback is not None
        (pipeline, field), depth = engine.feedback, engine.sizes.targets
        memory = self.totals(
            "own_totals",
            sums_layout(engine.own),
            step.collects & step.claims,
            stored_by=Command.TARGET,
            depth=depth,
        )
        m.submodules.feedback = datapath = Datapath(pipeline.staging)
        sums, *others = (argument.name for argument in pipeline.kernel.arguments)
        early = delay(m, memory.address, totals.LATENCY - engine.read_latency, name="feedback_read")
        m.d.comb += Value.cast(datapath.arguments[sums]).eq(memory.total)
        m.d.comb += [Value.cast(datapath.arguments[name]).eq(self.stored(name, early)) for name in others]
        late = totals.LATENCY + pipeline.latency
        write = (
            self.late(memory.valid & memory.clear & self.busy, late, "feeds"),
            delay(m, memory.address, late, name="fed_address"),
            delay(m, datapath.results.as_value(), 1, name="fed"),
        )
        return self.column(field, depth, write=write, read=step.start)
