"""The hardware around a chain: the decoder of commands, the memories that they fill, and the replies."""

from typing import Any

from amaranth.hdl import Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.memory import Memory
from amaranth.utils import ceil_log2

from tailrace.cores.graph.storage import Area, delay_line, memory, multiplexer
from tailrace.cores.parts import Family
from tailrace.hw.fabric import totals
from tailrace.hw.fabric.area import queue
from tailrace.hw.fabric.delay import LONGEST_IN_REGISTERS, delay
from tailrace.hw.fabric.elastic import ResultQueue, delay_bit
from tailrace.hw.fabric.packing import from_tdata
from tailrace.hw.patterns.chain.commands import Command
from tailrace.hw.patterns.chain.engine import ChainEngine


class ChainBuilder:
    """Builds the `module` of a core. It takes a command, or one value of `VALUES`, a cycle.

    `does` says which command has its `body` and `address` in this cycle. From `START` until the schedule's
    last reply, it is `busy` and takes none. A step that replies must reserve a place in the `queue`.
    """

    def __init__(self, ports: Any, engine: ChainEngine) -> None:
        self.module = m = Module()
        self.ports, self.commands, self._reply_latency = ports, engine.commands, engine.reply_latency
        self.busy, self._engine = Signal(name="busy"), engine
        self.address = Signal(self.commands.address_bits, name="address", reset_less=True)
        self.body = Signal(8 * self.commands.body_bytes, name="body", reset_less=True)
        known = [*self.commands.bodies, Command.VALUES]
        self.does = {command: Signal(name=f"does_{command.name.lower()}") for command in known}
        self._decode()
        m.submodules.queue = self.queue = ResultQueue(ports.o.payload.shape(), depth=engine.queue_depth)
        wiring.connect(m, self.queue.o, wiring.flipped(ports.o))

    def fields(self, command: Command) -> Any:
        """The body, as that command lays it out."""
        layout = self.commands.bodies[command]
        return layout(from_tdata(layout, self.body))

    def stored(self, command: Command, name: str, depth: int, read: Value, latency: int) -> Value:
        """Adds the RAM of one field of a command, and gives its data `latency` cycles after the address."""
        m, enable, value = self.module, self.does[command], Value.cast(self.fields(command)[name])
        if command is Command.SOURCE and name == self.commands.varying:
            alone = self.does[Command.VALUES]
            enable, value = enable | alone, Mux(alone, from_tdata(self.commands.value, self.body), value)
        # Idle reads go anywhere, and one beyond a memory's end would give X.
        m.submodules[f"{command.name.lower()}_{name}"] = ram = Memory(
            shape=len(value), depth=rounded_depth(depth), init=[], attrs={"no_rw_check": 1}
        )
        writer, reader = ram.write_port(), ram.read_port()
        m.d.comb += [
            writer.en.eq(enable),
            writer.addr.eq(self.address),
            writer.data.eq(value),
            reader.addr.eq(read),
        ]
        return delay(m, reader.data, latency - 1, name=f"{name}_read")

    def late(self, flag: Value, cycles: int, name: str) -> Value:
        """A flag delayed by that many cycles. A reset clears the delay line."""
        return delay_bit(self.module, flag, cycles, name=name, reset=True)

    def totalled(self, term: Any, depth: int, *, address: Value, collects: Value, emits: Value) -> Value:
        """Adds a memory of totals, and gives the new total in time for a reply.

        A step says whether it `collects` the `term` that it will bring to the end of the chain, at which
        `address`, and whether it `emits` that total, which clears it. So does storing the record.
        """
        latency = totals.latency(depth, self._engine.gives.size, self._engine.timing)
        m, stores, late = self.module, self.does[Command.SOURCE], self._reply_latency - latency
        m.submodules.totals = ram = totals.Totals(term.shape(), depth, latency)
        kept = delay(m, address[: len(ram.address)], late, name="totals_kept")
        m.d.comb += [
            ram.valid.eq(self.late(collects, late, "totals_collects") | stores),
            ram.clear.eq(delay(m, emits, late, name="totals_emits") | stores),
            ram.address.eq(Mux(stores, self.address, kept)),
            ram.term.eq(term),
        ]
        return ram.total.as_value()

    def reply(self, sums: Value, *, replies: Value, ends: Value) -> None:
        """Queues the `sums` for each step that `replies`, or an empty last word if it `ends` the schedule."""
        m, out, latency = self.module, self.queue.i, self._reply_latency
        is_last = self.late(ends, latency, "ends")
        m.d.comb += [
            out.valid.eq(self.late(replies, latency, "replies")),
            out.payload.data.eq(Mux(is_last, 0, sums)),
            out.payload.last.eq(is_last),
        ]
        with m.If(is_last):
            m.d.sync += self.busy.eq(0)

    def _decode(self) -> None:
        m, i, commands = self.module, self.ports.i, self.commands
        word = i.payload.data
        more = Signal(range(commands.values_per_word), name="more", reset_less=True)
        stays = Signal(name="stays")  # the body has values left
        m.d.comb += i.ready.eq(~self.busy & ~stays)
        takes = i.valid & i.ready
        m.d.sync += self.body.eq(word.body.as_value())
        if commands.varying:
            m.d.sync += [
                more.eq(Mux(stays, more - 1, word.more)),
                stays.eq(Mux(stays, more != 1, takes & word.more.any())),
            ]
            # Only the bits that hold a value, and not their padding, have to move.
            size = 8 * commands.value_bytes
            for start in range(0, size * (commands.values_per_word - 1), size):
                own, following, fresh = (
                    from_tdata(commands.value, bits)
                    for bits in (self.body[start:], self.body[start + size :], word.body.as_value()[start:])
                )
                m.d.sync += own.eq(Mux(stays, following, fresh))
        for command, does in self.does.items():
            m.d.sync += does.eq(takes & (word.command == command) | stays & (command is Command.VALUES))
        stores = sum(does for c, does in self.does.items() if c not in (Command.SEEK, Command.START))
        m.d.sync += self.address.eq(
            Mux(self.does[Command.SEEK], self.body, self.address + Value.cast(stores)[0])
        )
        with m.If(takes & (word.command == Command.START)):
            m.d.sync += self.busy.eq(1)


def rounded_depth(depth: int) -> int:
    """The depth of a memory for that many entries."""
    return int(1 << ceil_log2(max(depth, 2)))


def builder_area(engine: ChainEngine) -> Area:
    """Of what a `ChainBuilder` always adds, and of the gears around it."""
    commands, family = engine.commands, engine.timing.family
    moved = commands.value.size * commands.values_per_word
    area = Area(luts=moved + 2 * commands.address_bits, ffs=8 * commands.body_bytes + commands.address_bits)
    for gear in engine.gear_in, engine.gear_out:
        if gear.beats > 1:
            area += queue(2, 8 * gear.beat_bytes, family)
    area += Area(ffs=8 * engine.gear_in.beat_bytes * (engine.gear_in.beats - 1))
    area += multiplexer(engine.gear_out.beats, 8 * engine.gear_out.beat_bytes, family)
    replies = Area(luts=engine.gives.size, ffs=2 * engine.reply_latency)
    return area + replies + queue(engine.queue_depth, engine.gives.size + 1, family)


def stored_area(depth: int, width: int, latency: int, family: Family) -> Area:
    """Of `ChainBuilder.stored`."""
    return memory(rounded_depth(depth), width, family) + delay_area(latency - 1, width, family)


def totals_area(engine: ChainEngine, depth: int) -> Area:
    """Of `ChainBuilder.totalled`: its RAM, adder, forwarding multiplexers and registers."""
    family, address, width = engine.timing.family, ceil_log2(depth), engine.gives.size
    latency = totals.latency(depth, width, engine.timing)
    late = engine.reply_latency - latency
    logic = Area(luts=width + address * latency) + multiplexer(latency + 1, width, family)
    registers = Area(ffs=width * (latency + 2) + address * latency + late)
    delays = delay_line(3, width, family) + delay_area(late, address, family) + delay_line(late, 1, family)
    return memory(rounded_depth(depth), width, family) + logic + registers + delays


def delay_area(cycles: int, width: int, family: Family) -> Area:
    """Of `fabric.delay.delay`."""
    if cycles <= LONGEST_IN_REGISTERS or width <= 1:
        return delay_line(cycles, width, family)
    pointer = ceil_log2(cycles)
    return memory(cycles - 1, width, family) + Area(luts=2 * pointer, ffs=width + 2 * pointer)
