"""The stencil engine's hardware: it reads a header, and then runs the passes."""

from amaranth.hdl import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring

from tailrace.hw.fabric.core import core_members
from tailrace.hw.fabric.delay import taps
from tailrace.hw.fabric.elastic import Buffer, ResultQueue, delay_bit
from tailrace.hw.fabric.link.links import Links
from tailrace.hw.fabric.shared import Shared
from tailrace.hw.patterns.stencil import header
from tailrace.hw.patterns.stencil.banks import SLACK, Banks
from tailrace.hw.patterns.stencil.engine import OPPOSITE, WALKER_LATENCY, Engine
from tailrace.hw.patterns.stencil.router import OUTBOX_DEPTH, Router
from tailrace.hw.patterns.stencil.stage import Stage, StencilLane
from tailrace.hw.patterns.stencil.walker import Countdown, Walker


class Core(wiring.Component):
    """A stencil engine. It takes a header and the frame's strips, and gives the tile after all the steps.

    A pass moves a word a cycle. The next starts when the whole frame, halos included, is in memory.
    """

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        outward = core_members(engine.takes, engine.takes, memory=engine.memory, links=engine.links)
        super().__init__(engine.members(engine.takes, engine.takes) | outward)

    def elaborate(self, platform: object) -> Module:
        return _Builder(self, self._engine).m


class _Builder:
    """The signals that the core's parts share, and a method for each part."""

    def __init__(self, core: Core, engine: Engine) -> None:
        self.m, self.core, self.engine = Module(), core, engine
        self.starts, self.runs, self.is_first, self.bank = (
            Signal(name=name) for name in ("starts", "runs", "is_first", "bank")
        )
        self.is_final, self.settled, self.awaits_header = Signal(), Signal(), Signal(init=1)
        self.incoming = Cat(
            core.i.payload.data[f][k] for k in range(engine.lanes) for f in engine.cell.members
        )
        self.header = self._sequence()
        self.banks = [self._banks(stripe) for stripe in range(engine.stripes)]
        self.m.submodules.results = results = ResultQueue(
            engine.routed, depth=engine.queue_depth, burst=engine.flight + 1
        )
        is_flushed = self._sort(self._chain(self._feed(results.room)), results)
        is_complete = self._deliver(results.o)
        is_idle = Cat(banks.idle for banks in self.banks).all()
        self.m.d.sync += self.settled.eq(self.runs & is_flushed & is_complete & is_idle)

    def _sequence(self) -> data.View:
        """Shifts the header in, and counts the passes."""
        m, port, engine = self.m, self.core.i, self.engine
        bits = Signal(engine.header_words * engine.word.size, reset_less=True)
        frame, takes_header = header.LAYOUT(bits[: header.LAYOUT.size]), self.awaits_header & port.valid
        header_words, opens = Signal(range(engine.header_words)), Signal()
        is_last = header_words == engine.header_words - 1
        ends = self.runs & self.settled
        passes = Countdown(m, "passes", load=opens, count=frame.passes, tick=ends)
        m.d.comb += self.is_final.eq(passes.last)
        m.d.sync += [
            bits.eq(Mux(takes_header, Cat(bits[engine.word.size :], self.incoming), bits)),
            header_words.eq(Mux(takes_header, Mux(is_last, 0, header_words + 1), header_words)),
            opens.eq(takes_header & is_last),
            self.awaits_header.eq(Mux(ends, self.is_final, self.awaits_header & ~(takes_header & is_last))),
            self.starts.eq(opens | ends & ~self.is_final),
            self.runs.eq(self.starts | self.runs & ~self.settled),
            self.is_first.eq(opens | self.is_first & ~ends),
            self.bank.eq(self.bank ^ (ends & ~self.is_final)),
        ]
        return frame

    def _banks(self, stripe: int) -> Banks:
        m, dram = self.m, self.engine.memory
        bits = min(dram.word_bits, self.engine.word.size - stripe * dram.word_bits)
        m.submodules[f"banks{stripe}"] = banks = Banks(dram, bits)
        for own, outer in zip(banks.memory, self.core.memory[2 * stripe :], strict=False):
            wiring.connect(m, own, wiring.flipped(outer))
        m.d.comb += [
            banks.header.eq(self.header),
            banks.target.eq(self.bank),
            banks.fetch.eq(self.starts & ~self.is_first),
        ]
        return banks

    def _walker(self, name: str, advance: Value) -> Walker:
        self.m.submodules[name] = walker = Walker(self.engine)
        self.m.d.comb += [
            walker.header.eq(self.header),
            walker.restart.eq(self.starts),
            walker.advance.eq(advance),
        ]
        return walker

    def _feed(self, room: Value) -> data.View:
        """The chain's input: the frame from the host or memory, then padding to flush the line buffers."""
        m, port, feeds = self.m, self.core.i, Signal()
        loaded = Countdown(m, "loaded", load=self.starts, count=self.header.loaded, tick=feeds)
        fed = Countdown(m, "fed", load=self.starts, count=self.header.fed, tick=feeds)
        is_fetched = Cat(banks.o.valid for banks in self.banks).all()
        wants = room & ~loaded.done
        m.d.comb += [
            port.ready.eq(self.awaits_header | wants & self.is_first),
            *(banks.o.ready.eq(wants & is_fetched) for banks in self.banks),
            feeds.eq(room & ~fed.done & (loaded.done | Mux(self.is_first, port.valid, is_fetched))),
        ]
        fetched = Cat(banks.o.payload for banks in self.banks)[: self.engine.word.size]
        walker, item = self._walker("entering", feeds), Signal(self.engine.item)
        m.d.comb += [
            item.valid.eq(delay_bit(m, feeds, WALKER_LATENCY, name="feeding", reset=True)),
            item.word.eq(taps(m, Mux(self.is_first, self.incoming, fetched), WALKER_LATENCY, name="fed")[-1]),
            item.slot.eq(walker.slot),
            item.held.eq(walker.held),
        ]
        return item

    def _chain(self, item: data.View) -> data.View:
        m, engine = self.m, self.engine
        lane = Shared(lambda: StencilLane(engine), "lane")
        block = Shared(lambda: Stage(engine, lane, ultra=False), "stage")
        ultra = Shared(lambda: Stage(engine, lane, ultra=True), "ultra_stage")
        settings = Signal(engine.settings)
        m.d.comb += settings.steps.eq(Mux(self.is_final, self.header.final_steps, self.header.steps))
        engine.connect_settings(m, self.core, settings, ~self.awaits_header)
        for number in range(engine.chain):
            m.submodules[f"stage{number}"] = stage = (
                ultra if number < engine.ultra_stages else block
            ).instance()
            m.d.comb += [stage.item.eq(item), stage.settings.eq(settings)]
            item, settings = stage.next_item, stage.next_settings
        return item

    def _sort(self, item: data.View, results: ResultQueue) -> Value:
        """Queues the valid results that leave the chain. Returns a flag that the chain has been flushed."""
        m = self.m
        lag = Countdown(m, "lag", load=self.starts, count=self.header.lag, tick=item.valid)
        walker = self._walker("leaving", item.valid & lag.done)
        is_placed = delay_bit(m, walker.advance, WALKER_LATENCY, name="placing", reset=True)
        m.d.comb += [
            results.reserve.eq(results.i.valid),
            results.i.valid.eq(is_placed & (walker.to.here | walker.lends)),
            results.i.payload.word.eq(taps(m, item.word.as_value(), WALKER_LATENCY, name="result")[-1]),
            results.i.payload.address.eq(walker.address),
            results.i.payload.to.eq(walker.to),
        ]
        return Countdown(m, "emerged", load=self.starts, count=self.header.fed, tick=item.valid).done

    def _deliver(self, results: stream.Interface) -> Value:
        """Sends results to memory and neighbours, or finally to the host. Returns a flag that all came."""
        m, engine, port = self.m, self.engine, self.core.o
        m.submodules.router = router = Router(engine)
        m.submodules.head = head = Buffer(engine.routed)
        m.submodules.replies = replies = ResultQueue(port.payload.shape(), depth=OUTBOX_DEPTH, burst=SLACK)
        wiring.connect(m, results, head.i)
        wiring.connect(m, head.o, router.results)
        wiring.connect(m, replies.o, wiring.flipped(port))
        self._join_sides(router)

        here, count = router.here, Mux(self.is_final, self.header.replies, self.header.stored)
        delivered = Countdown(m, "delivered", load=self.starts, count=count, tick=here.valid)
        m.d.sync += router.exchanges.eq(self.runs & ~self.is_final & ~delivered.done)
        m.d.comb += [
            router.header.eq(self.header),
            router.bank.eq(self.bank),
            router.room.eq(Cat(replies.room, *(banks.room for banks in self.banks)).all()),
            replies.reserve.eq(replies.i.valid),
            replies.i.valid.eq(here.valid & self.is_final),
            replies.i.payload.last.eq(delivered.last),
            replies.i.payload.data.eq(
                Cat(cell[f] for f in engine.cell.members for cell in here.payload.word)
            ),
        ]
        for stripe, banks in enumerate(self.banks):
            m.d.comb += [
                banks.i.valid.eq(here.valid & ~self.is_final),
                banks.i.payload.word.eq(here.payload.word.as_value() >> stripe * engine.memory.word_bits),
                banks.i.payload.address.eq(here.payload.address),
                banks.drain.eq(delivered.done),
            ]
        return delivered.done

    def _join_sides(self, router: Router) -> None:
        m, engine = self.m, self.engine
        if engine.links is None:
            for side in engine.sides:
                wiring.connect(m, getattr(router.leaving, side), getattr(router.arriving, OPPOSITE[side]))
            return
        m.submodules.links = links = Links(engine.links)
        wiring.connect(m, links.ports, wiring.flipped(self.core.links))
        for channel in engine.links.channels:
            leaving, sent = getattr(router.leaving, channel.send), links.send[channel.name]
            arriving, received = getattr(router.arriving, channel.receive), links.receive[channel.name]
            m.d.comb += [
                sent.valid.eq(leaving.valid),
                sent.payload.data.eq(leaving.payload),
                leaving.ready.eq(sent.ready),
                arriving.valid.eq(received.valid),
                arriving.payload.eq(received.payload.data),
                received.ready.eq(arriving.ready),
            ]
