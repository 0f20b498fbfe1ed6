"""The coprocessor's top module: its walkers and edges around the grid, and the turns that they take."""

from collections.abc import Iterator, Sequence
from typing import Any

from amaranth import hdl
from amaranth.hdl import Cat, Const, Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.utils import exact_log2

from tailrace.hw.fabric.delay import delay, taps
from tailrace.hw.fabric.elastic import delay_bit, difference
from tailrace.hw.fabric.shared import Shared
from tailrace.hw.programs.coprocessors.products.array import Grid, SystolicArray
from tailrace.hw.programs.coprocessors.products.edges import Edge
from tailrace.hw.programs.coprocessors.products.formulas import Formula, FormulaPipeline, Signals, fields
from tailrace.hw.programs.coprocessors.products.plan import Plan, Turn
from tailrace.hw.programs.coprocessors.products.shape import OPERAND_SLOTS, TILE_SLOTS
from tailrace.hw.programs.coprocessors.products.walker import Points, Walker
from tailrace.hw.programs.device.ports import EnginePorts
from tailrace.hw.programs.ir.values import Value

SETTLING = 4
"""Cycles from `start` to the first tile, in which the arguments reach the walkers."""


def semaphore(m: Module, name: str, count: int, most: int, *, take: hdl.Value, give: hdl.Value) -> hdl.Value:
    """Whether its count is above zero. It is kept negated, so that the sign says so."""
    negated = Signal(range(-most, 1), init=-count, name=name)
    m.d.sync += negated.eq(negated + difference(take, give))
    return negated[-1]


class _Slots:
    """A ring of buffers between a writer and a reader. Each says when it is done with its current slot.

    What is written can be read `latency` cycles later. Both go back to the first slot at a `restart`.
    """

    def __init__(self, m: Module, name: str, count: int, latency: int, restart: hdl.Value) -> None:
        self.written, self.read = Signal(name=f"{name}_written"), Signal(name=f"{name}_read")
        arrives = delay_bit(m, self.written, latency, name=f"{name}_arrives", reset=True)
        self.can_write = semaphore(m, f"{name}_free", count, count, take=self.written, give=self.read)
        self.can_read = semaphore(m, f"{name}_full", 0, count, take=self.read, give=arrives)
        self.writing, self.reading = (
            Signal(exact_log2(count), name=f"{name}_{x}") for x in ("writing", "reading")
        )
        for slot, moves in ((self.writing, self.written), (self.reading, self.read)):
            m.d.sync += slot.eq(Mux(restart, 0, slot + moves))


class Core(wiring.Component):
    """Does one call at each `start`, whose arguments are in its registers."""

    def __init__(
        self, plan: Plan, grid: Grid, cells: Sequence[Formula], ports: EnginePorts, arguments: Sequence[Value]
    ) -> None:
        self._parts = plan, grid, cells, ports, arguments
        super().__init__(ports.signature)

    def elaborate(self, platform: object) -> Module:
        return _Builder(self, *self._parts).m


class _Builder:
    def __init__(
        self,
        core: Any,
        plan: Plan,
        grid: Grid,
        cells: Sequence[Formula],
        ports: EnginePorts,
        arguments: Sequence[Value],
    ) -> None:
        self.m = m = Module()
        self.plan, self.grid, self.start = plan, grid, core.start
        self.arguments: Signals = dict(zip(arguments, ports.registers_of(core), strict=True))
        self.load_ports: Iterator[Any] = iter(ports.loads_of(core))
        self.moves: list[hdl.Value] = []
        m.submodules.array = self.array = SystolicArray(grid, cells)
        begins = delay_bit(m, core.start, SETTLING, name="begins", reset=True)
        is_empty = self.steady(plan.work.is_empty)
        chunks, _ = plan.chunks.place(m, "chunks", Points(begins & ~is_empty, Signal(), {}), self.arguments)
        self.chunks, self.followers = chunks, list[hdl.Value]()
        operands = [self.load(side) for side in range(2)]
        results = _Slots(m, "results", TILE_SLOTS, grid.revisit + 1, core.start)
        self.step(operands, self.fill(plan.filler) if plan.filler else None, results)
        ends = self.drain(results, ports, ports.stores_of(core))
        m.d.comb += chunks.ready.eq(Cat(self.followers).all())
        m.d.sync += [
            core.done.eq(ends | begins & is_empty),
            core.progress.eq(Cat(self.moves).any()),
            self.array.awake.eq(core.start | self.array.awake & ~core.done),
        ]

    def steady(self, value: Value) -> hdl.Value:
        return self.arguments[value] if value.constant is None else Const(value.constant, 1)

    def follow(self, name: str, walker: Walker) -> tuple[Points, Points]:
        """Gives a walker each chunk, in the cycle in which all others can take it too."""
        self.followers.append(ready := Signal(name=f"{name}_takes_chunk"))
        signals = {
            own: self.chunks.signals[x]
            for own, x in zip(self.plan.chunk, self.plan.chunk_values, strict=True)
        }
        return walker.place(
            self.m, name, Points(self.chunks.valid & self.chunks.ready, ready, signals), self.arguments
        )

    def take(self, edge: Edge, may_take: hdl.Value) -> tuple[hdl.Value, Signals, list[hdl.Value]]:
        """Asks for an edge's vectors. Gives whether one is taken, with its tags and each port's data."""
        m, (vectors, requests) = self.m, self.follow(edge.name, edge.walker)
        ports = [next(self.load_ports) for _ in edge.requests]
        takes = Signal(name=f"{edge.name}_takes")
        m.d.comb += [
            takes.eq(Cat(vectors.valid, may_take, [port.response.valid for port in ports]).all()),
            vectors.ready.eq(takes),
        ]
        for port, (address, enable) in zip(ports, edge.requests, strict=True):
            m.d.comb += [
                port.request.valid.eq(requests.valid),
                port.request.payload.address.eq(requests.signals[address]),
                port.request.payload.enable.eq(requests.signals[enable]),
                port.response.ready.eq(takes),
            ]
        self.moves.append(takes)
        return takes, vectors.signals, [port.response.payload for port in ports]

    def lanes(
        self, edge: Edge, tags: Signals, words: Sequence[hdl.Value], wait: int, totals: Sequence[Signals] = ()
    ) -> list[hdl.Value]:
        """Each lane's outputs, for what was taken `wait` cycles before the lanes start on it."""
        m, lane = self.m, edge.lane
        used = list(dict.fromkeys(x for own in edge.indexed for x in own.values()))
        late = (
            fields(delay(m, Cat(tags[x] for x in used), wait, name=f"{edge.name}_indexed"), used)
            if used
            else {}
        )
        inputs = [
            {**self.arguments, **{own: late[x] for own, x in indexed.items()}} for indexed in edge.indexed
        ]
        for at, (stream, word) in enumerate(zip(lane.streams, words, strict=True)):
            width, count = stream.element.type.width, edge.lanes if stream.is_vector else 1
            vector = Cat(word.word_select(k, 8 * stream.size)[:width] for k in range(count))
            vector = delay(m, vector, wait, name=f"{edge.name}_loaded{at}")
            for k, own in enumerate(inputs):
                own[stream.element] = vector.word_select(k % count, width)
        shared, outputs = Shared(lambda: FormulaPipeline(lane.formula), f"product_{edge.name}_lane"), []
        for k, own in enumerate(inputs):
            m.submodules[f"{edge.name}_lane{k}"] = pipeline = shared.instance(awake=self.array.awake)
            outputs.append(lane.formula.connect(m, pipeline, {**own, **(totals[k] if totals else {})}))
        return outputs

    def place(
        self,
        edge: Edge,
        takes: hdl.Value,
        tags: Signals,
        slot: hdl.Value,
        sizes: tuple[int, int],
        latency: int,
    ) -> tuple[hdl.Value, hdl.Value]:
        """A vector's place, so many cycles later: one set bit that picks its banks, and an address."""
        m, (count, address_bits) = self.m, sizes
        address = Cat(tags[edge.tags["address"]], Const(0, address_bits))[: address_bits - len(slot)]
        valid = delay_bit(m, takes, latency - 1, name=f"{edge.name}_valid", reset=True)
        select = delay(m, tags[edge.tags["select"]], latency - 1, name=f"{edge.name}_select")
        chosen = delay(m, Cat(valid & (select == k) for k in range(count)), 1, name=f"{edge.name}_chosen")
        return chosen, delay(m, Cat(address, slot), latency, name=f"{edge.name}_address")

    def load(self, side: int) -> list[tuple[_Slots, hdl.Value]]:
        """The side's loaders, each with its slots and whether it serves this call. They share the banks."""
        m, _shape = self.m, self.grid.shape
        pairs = [
            (x, edge)
            for x, edge in zip(self.plan.work.loaders, self.plan.loaders, strict=True)
            if x.side == side
        ]
        latency = 1 + max(edge.lane.formula.latency for _, edge in pairs)
        found, is_busy = [], Const(0)
        for at, (loader, edge) in enumerate(pairs):
            slots = _Slots(m, edge.name, OPERAND_SLOTS, latency, self.start)
            takes, tags, words = self.take(edge, slots.can_write & ~is_busy)
            outputs = self.lanes(edge, tags, words, latency - edge.lane.formula.latency)
            write = getattr(self.array, f"write{side}_{at}")
            one, each = (write.terms, write.lines) if loader.is_across else (write.lines, write.terms)
            chosen, address = self.place(
                edge, takes, tags, slots.writing, (len(one), len(write.address)), latency
            )
            valid = delay_bit(m, takes, latency, name=f"{edge.name}_writes", reset=True)
            m.d.comb += [
                slots.written.eq(takes & tags[edge.tags["ends"]]),
                one.eq(chosen),
                each.eq(Cat(valid & output[0] for output in outputs)),
                write.address.eq(address),
                write.elements.eq(Cat(output[1:] for output in outputs)),
            ]
            found.append((slots, self.steady(loader.serves)))
            is_busy = takes
        return found

    def fill(self, edge: Edge) -> _Slots:
        latency, fill = 1 + edge.lane.formula.latency, self.array.fill
        slots = _Slots(self.m, "starts", TILE_SLOTS, latency, self.start)
        takes, tags, words = self.take(edge, slots.can_write)
        place = self.place(edge, takes, tags, slots.writing, (len(fill.rows), len(fill.address)), latency)
        self.m.d.comb += [
            slots.written.eq(takes & tags[edge.tags["ends"]]),
            fill.eq(Cat(place)),
            self.array.starts.eq(Cat(self.lanes(edge, tags, words, 1))),
        ]
        return slots

    def step(
        self, operands: Sequence[Sequence[tuple[_Slots, hdl.Value]]], starts: _Slots | None, results: _Slots
    ) -> None:
        """Starts a block's step once its operands are there, and its step before has ended."""
        m, array, control = self.m, self.array, self.array.control
        turns, _ = self.follow("turns", self.plan.turns)
        turn: Any = Turn._make(turns.signals[x] for x in self.plan.turn)
        goes, loaders = Signal(name="steps"), [loader for side in operands for loader in side]
        conditions = [turns.valid, self.has_ended(turn, goes), ~turn.is_last | results.can_write]
        conditions += [slots.can_read | ~serves for slots, serves in loaders]
        if starts:
            conditions.append(~turn.is_first | starts.can_read)
            m.d.comb += starts.read.eq(goes & turn.is_first & turn.ends_step)
            m.d.sync += control.start_slot.eq(starts.reading)
        m.d.comb += [
            goes.eq(Cat(conditions).all()),
            turns.ready.eq(goes),
            results.written.eq(goes & turn.is_last & turn.ends_step),
            *(slots.read.eq(goes & turn.ends_chunk & serves) for slots, serves in loaders),
        ]
        m.d.sync += [
            control.valid.eq(goes),
            control.block.eq(turn.block),
            control.is_first.eq(turn.is_first),
            control.is_last.eq(turn.is_last),
            control.result_slot.eq(results.writing),
        ]
        for side, word in enumerate((turn.left, turn.right)):
            (first, serves), (last, _) = operands[side][0], operands[side][-1]
            read, bits = getattr(array, f"read{side}"), self.grid.shape.word_bits(side)
            m.d.sync += [read[:bits].eq(word), read[bits:].eq(Mux(serves, first.reading, last.reading))]
        self.moves.append(goes)

    def has_ended(self, turn: Any, goes: hdl.Value) -> hdl.Value:
        """Whether the step before is past this block. Each step takes its blocks in rising order."""
        m, bits = self.m, self.grid.shape.block_bits
        step, ended_step = Signal(2, init=1, name="step"), Signal(2, name="ended_step")
        ended_block = Signal(bits, init=(1 << bits) - 1, name="ended_block")
        m.d.sync += step.eq(step + (goes & turn.ends_step))
        wait = self.grid.revisit - 1
        issued = Cat(Mux(turn.ends_step, (1 << bits) - 1, turn.block)[:bits], step)
        reached = taps(m, issued, wait, name="reached")[-1]
        with m.If(delay_bit(m, goes, wait, name="ends", reset=True)):
            m.d.sync += Cat(ended_block, ended_step).eq(reached)
        return (ended_step == step) | ((ended_step + 1)[:2] == step) & (ended_block >= turn.block)

    def drain(self, results: _Slots, plans: EnginePorts, ports: Sequence[Any]) -> hdl.Value:
        """Stores the results. Gives whether the final tile's last request is being made."""
        m, edge, array, work = self.m, self.plan.drainer, self.array, self.plan.work
        may_take = Signal(name="may_drain")
        takes, tags, words = self.take(edge, may_take)
        rooms = [
            semaphore(m, f"store{at}_room", plan.depth, plan.depth, take=takes, give=port.retired)
            for at, (plan, port) in enumerate(zip(plans.stores, ports, strict=True))
        ]
        place = self.place(
            edge, takes, tags, results.reading, (len(array.drain.rows), len(array.drain.address)), 1
        )
        m.d.comb += [
            may_take.eq(Cat(results.can_read, rooms).all()),
            results.read.eq(takes & tags[edge.tags["ends"]]),
            array.drain.eq(Cat(place)),
        ]
        totals = [
            fields(array.results.word_select(k, self.grid.total_width), work.totals)
            for k in range(edge.lanes)
        ]
        outputs = self.lanes(edge, tags, words, 1 + self.grid.drain_latency, totals)
        latency, start = 1 + self.grid.drain_latency + edge.lane.formula.latency, 0
        valid = delay_bit(m, takes, latency, name="stores", reset=True)
        for at, (output, port) in enumerate(zip(work.outputs, ports, strict=True)):
            own = [word[start : start + 1 + 8 * output.size] for word in outputs]
            start += 1 + 8 * output.size
            m.d.comb += [
                port.request.valid.eq(valid),
                port.request.payload.address.eq(
                    delay(m, tags[edge.tags[f"store{at}"]], latency, name=f"store{at}_address")
                ),
                port.request.payload.strobe.eq(Cat(word[0].replicate(output.size) for word in own)),
                port.request.payload.data.eq(Cat(word[1:] for word in own)),
            ]
        return delay_bit(m, results.read & tags[edge.tags["is_final"]], latency, name="finishes", reset=True)
