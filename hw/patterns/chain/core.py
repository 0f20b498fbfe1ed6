"""The hardware around a chain: the decoder of commands, the memories that they fill, and the replies."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from amaranth.hdl import Cat, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.memory import Memory
from amaranth.utils import ceil_log2

from tailrace.cores.graph.storage import Area, delay_line, memory, multiplexer
from tailrace.cores.parts import Family
from tailrace.hw.fabric import totals
from tailrace.hw.fabric.area import queue
from tailrace.hw.fabric.delay import LONGEST_IN_REGISTERS, delay
from tailrace.hw.fabric.elastic import ResultQueue, delay_bit
from tailrace.hw.fabric.packing import elements, from_tdata
from tailrace.hw.patterns.chain.commands import Command
from tailrace.hw.patterns.chain.engine import ChainEngine


class ChainBuilder:
    """Builds the `module` of a core. It takes a command a cycle.

    `does` says which command has its `body` and `address` in this cycle. From `START` until the schedule's
    last reply, it is `busy` and takes none. A step that replies must reserve a place in the `queue`.
    """

    def __init__(self, ports: Any, engine: ChainEngine) -> None:
        self.module = m = Module()
        self.ports, self.commands, self._reply_latency = ports, engine.commands, engine.reply_latency
        self.busy, self._engine = Signal(name="busy"), engine
        self.address = Signal(self.commands.address_bits, name="address", reset_less=True)
        self.body = Signal(8 * self.commands.body_bytes, name="body", reset_less=True)
        self.does = {command: Signal(name=f"does_{command.name.lower()}") for command in self.commands.bodies}
        self._decode()
        m.submodules.queue = self.queue = ResultQueue(ports.o.payload.shape(), depth=engine.queue_depth)
        wiring.connect(m, self.queue.o, wiring.flipped(ports.o))

    @contextmanager
    def inside(self, name: str) -> Iterator[Module]:
        """What is added meanwhile goes into a submodule of that name."""
        outer = self.module
        outer.submodules[name] = self.module = Module()
        yield self.module
        self.module = outer

    def fields(self, command: Command) -> Any:
        """The body, as that command lays it out."""
        layout = self.commands.bodies[command]
        return layout(from_tdata(layout, self.body))

    def stored(self, command: Command, name: str, depth: int, read: Value, latency: int) -> Value:
        """Adds the RAM of one field of a command, and gives its data `latency` cycles after the address."""
        m, enable, value = self.module, self.does[command], Value.cast(self.fields(command)[name])
        if command is Command.SOURCE and name == self.commands.varying:
            alone = self.does[Command.VALUES]
            enable, value = enable | alone, Mux(alone, self.fields(Command.VALUES).as_value(), value)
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

    def totalled(self, term: Any, depth: int, *, address: Value, collects: Value, emits: Value) -> Any:
        """Adds a memory of totals, and gives each new total.

        A step says whether it `collects` the `term` that it will bring to the end of the chain, at which
        `address`, and whether it `emits` that total, which clears it. So does storing the record.
        """
        m, stores, late = self.module, self.does[Command.SOURCE], self._engine.term_latency
        latency = totals.latency(depth, self._engine.gives.size, self._engine.timing)
        m.submodules.totals = ram = totals.Totals(term.shape(), depth, latency)
        kept = delay(m, address[: len(ram.address)], late, name="totals_kept")
        m.d.comb += [
            ram.valid.eq(self.late(collects, late, "totals_collects") | stores),
            ram.clear.eq(delay(m, emits, late, name="totals_emits") | stores),
            ram.address.eq(Mux(stores, self.address, kept)),
            ram.term.eq(term),
        ]
        return ram.total

    def added(self, sums: Sequence[Any]) -> Any:
        """The sum of each element of these structures, a cycle later for each doubling of their count."""
        if len(sums) == 1:
            return sums[0]
        halves = [Signal.like(sums[0], name="merged", reset_less=True) for _ in sums[::2]]
        for k, half in enumerate(halves):
            for own, *terms in zip(*(elements(x) for x in (half, *sums[2 * k : 2 * k + 2])), strict=True):
                self.module.d.sync += own[-1].eq(sum(bits for *_, bits in terms))
        return self.added(halves)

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
        m, i = self.module, self.ports.i
        word, takes = i.payload.data, i.valid & i.ready
        m.d.comb += i.ready.eq(~self.busy)
        m.d.sync += self.body.eq(word.body.as_value())
        m.d.sync += [does.eq(takes & (word.command == command)) for command, does in self.does.items()]
        stores = Cat(does for c, does in self.does.items() if c not in (Command.SEEK, Command.START)).any()
        m.d.sync += self.address.eq(Mux(self.does[Command.SEEK], self.body, self.address + stores))
        with m.If(takes & (word.command == Command.START)):
            m.d.sync += self.busy.eq(1)


def rounded_depth(depth: int) -> int:
    """The depth of a memory for that many entries."""
    return int(1 << ceil_log2(max(depth, 2)))


def builder_area(engine: ChainEngine) -> Area:
    """Of what a `ChainBuilder` always adds."""
    commands, family = engine.commands, engine.timing.family
    area = Area(luts=2 * commands.address_bits, ffs=8 * commands.body_bytes + commands.address_bits)
    replies = Area(luts=engine.gives.size, ffs=2 * engine.reply_latency)
    return area + replies + queue(engine.queue_depth, engine.gives.size + 1, family)


def stored_area(depth: int, width: int, latency: int, family: Family) -> Area:
    """Of `ChainBuilder.stored`."""
    return memory(rounded_depth(depth), width, family) + delay_area(latency - 1, width, family)


def totals_area(engine: ChainEngine, depth: int) -> Area:
    """Of `ChainBuilder.totalled`: its RAM, adder, forwarding multiplexers and registers."""
    family, address, width = engine.timing.family, ceil_log2(depth), engine.gives.size
    late, latency = engine.term_latency, totals.latency(depth, width, engine.timing)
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
