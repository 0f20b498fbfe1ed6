"""A DMA engine that follows a script: it feeds a chain engine from memory, and stores its replies."""

import math
from typing import Any

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from tailrace.cores.graph.storage import Area, multiplexer
from tailrace.cores.limbs import LIMB_BITS
from tailrace.hw.fabric.area import queue
from tailrace.hw.fabric.core import parameters_of, tables_of
from tailrace.hw.fabric.elastic import Buffer
from tailrace.hw.fabric.mux import select
from tailrace.hw.fabric.packing import elements, fields, from_tdata, word_bytes
from tailrace.hw.fabric.streams import moves, through
from tailrace.hw.patterns.chain.commands import Command
from tailrace.hw.programs.blocks.interface import ArrayPort
from tailrace.hw.programs.chains.script import END, HEADER, INDEX_BITS, REPLIES, ScriptFormat


def dma_members(format: ScriptFormat) -> dict[str, wiring.Member]:
    """Its arguments: the script, the range of its words to follow, any values, and the sums."""
    bits = LIMB_BITS * format.numbers_a_word
    members = {
        "script": Out(ArrayPort(8 * format.word_bytes)),
        "first": In(INDEX_BITS),
        "stop": In(INDEX_BITS),
    }
    if not format.is_indexed:
        return members | {"sums": Out(stream.Signature(bits))}
    values = ArrayPort(bits, scattered=bits == LIMB_BITS)
    return members | {"values": Out(values), "sums": Out(ArrayPort(bits, loads=0, stores=1))}


class ScriptDma(wiring.Component):
    """An engine with its DMA. It is `busy` from `start` until it has requested its script's last store.

    `has_loaded` is high for a cycle when it starts its first schedule, or ends without any.
    It moves one word a cycle. A script waits for each schedule's last reply, so the engine is ready for
    every command, and its parameters and tables change only while it is idle.
    """

    def __init__(self, format: ScriptFormat) -> None:
        self._format = format
        control = {"start": In(1), "busy": Out(1), "has_loaded": Out(1)}
        super().__init__(control | dma_members(format))

    def elaborate(self, platform: object) -> Module:
        m, format = Module(), self._format
        m.submodules.engine = core = format.engine.wide_core()
        words = through(m, self._fetch(m), words=Buffer(8 * format.word_bytes))
        header = HEADER(words.payload[: HEADER.size])
        code = Signal(range(max(END, *format.codes.values()) + 1), name="code", reset_less=True)
        at_header, at_bodies, at_values, at_replies = (
            Signal(name=f"at_{name}") for name in ("header", "bodies", "values", "replies")
        )
        begins, arrives = at_header & words.valid, Signal(name="arrives")  # a word of a body or of a reply

        awaited = Signal(range(-1, 1 << INDEX_BITS), name="awaited", reset_less=True)  # words, less one
        most_beats = max(format.row_words, *map(format.beats, format.codes))
        beat, last_beat = (
            Signal(range(max(most_beats, 2)), name=x, reset_less=True) for x in ("beat", "last_beat")
        )
        is_last_beat = beat == last_beat
        indices, pops = None, Const(0)
        if format.is_indexed:
            indices, pops = self._indices(m, words, begins, at_values | at_replies)
        takes_body = at_bodies & ~awaited[-1] & words.valid
        m.d.comb += words.ready.eq(at_header | at_bodies & ~awaited[-1] | pops)
        with m.If(arrives):
            m.d.sync += [awaited.eq(awaited - 1), beat.eq(Mux(is_last_beat, 0, beat + 1))]

        stores, ends = self._store_replies(m, core.o, indices, at_replies, beat, is_last_beat)
        gathered = self._gather(m, indices, at_values) if indices else None
        takes_value = gathered.valid if gathered else Const(0)
        m.d.comb += arrives.eq(takes_body | takes_value | stores)

        is_loading = Signal(name="is_loading")
        m.d.sync += [
            self.has_loaded.eq(is_loading & (at_replies | ~self.busy)),
            is_loading.eq(self.start | is_loading & ~at_replies & self.busy),
        ]
        with m.If(self.start):
            m.d.sync += [self.busy.eq(1), at_header.eq(1)]
        with m.If((at_bodies | at_values) & awaited[-1] | ends):
            m.d.sync += [Cat(at_bodies, at_values, at_replies).eq(0), at_header.eq(1)]
        with m.If(begins):
            m.d.sync += [
                at_header.eq(0),
                at_bodies.eq(~header.code.matches(Command.VALUES, REPLIES, END)),
                at_values.eq(header.code == Command.VALUES),
                at_replies.eq(header.code == REPLIES),
                self.busy.eq(header.code != END),
                code.eq(header.code),
                awaited.eq(header.count - 1),
                beat.eq(0),
                last_beat.eq(header.beats - 1),
            ]

        body = Signal(8 * _body_bytes(format), name="body", reset_less=True)
        for k in range(math.ceil(len(body) / len(words.payload))):
            with m.If(at_bodies & (beat == k)):
                m.d.sync += body[k * len(words.payload) :][: len(words.payload)].eq(words.payload)
        if gathered:
            (field,) = fields(format.body(Command.VALUES))
            for k in range(field.count):
                with m.If(at_values & (beat == k // format.numbers_a_word)):
                    number = gathered.payload.word_select(k % format.numbers_a_word, LIMB_BITS)
                    m.d.sync += body[k * field.stride :][: field.width].eq(number)
        is_whole = Signal(name="is_whole")
        m.d.sync += is_whole.eq((takes_body | takes_value) & is_last_beat)
        m.d.comb += [
            core.i.valid.eq(is_whole & (code < len(Command))),
            core.i.payload.data.command.eq(code),
            core.i.payload.data.body.eq(body),
        ]
        self._write_settings(m, core, body, code, is_whole, begins)
        return m

    def _fetch(self, m: Module) -> Any:
        """Requests the script's words in order, and gives the stream of them."""
        (port,), is_reading = self.script.loads, Signal(name="is_reading")
        following = Signal(INDEX_BITS, name="following", reset_less=True)
        m.d.comb += port.request.valid.eq(is_reading)
        with m.If(moves(port.request)):
            m.d.sync += [
                port.request.payload.eq(following),
                following.eq(following + 1),
                is_reading.eq(following != self.stop),
            ]
        with m.If(self.start):
            m.d.sync += [port.request.payload.eq(self.first), following.eq(self.first + 1), is_reading.eq(1)]
        return port.response

    def _indices(self, m: Module, words: Any, begins: Value, is_active: Value) -> tuple[Any, Value]:
        """The stream of a segment's indices, and whether one that enters it uses up a word."""
        m.submodules.indices = indices = Buffer(INDEX_BITS)
        each = [words.payload.word_select(k, INDEX_BITS) for k in range(len(words.payload) // INDEX_BITS)]
        place = Signal(range(len(each)), name="place", reset_less=True)
        unread = Signal(range(-1, 1 << INDEX_BITS), name="unread", reset_less=True)  # indices, less one
        m.d.comb += [
            indices.i.valid.eq(is_active & ~unread[-1] & words.valid),
            indices.i.payload.eq(select(place, each)),
        ]
        with m.If(moves(indices.i)):
            m.d.sync += [place.eq(place + 1), unread.eq(unread - 1)]
        with m.If(begins):
            m.d.sync += [place.eq(0), unread.eq(HEADER(words.payload[: HEADER.size]).count - 1)]
        return indices.o, moves(indices.i) & (place.all() | (unread == 0))

    def _gather(self, m: Module, indices: Any, is_active: Value) -> Any:
        """Loads the values at these indices, and gives the stream of them, which is always ready."""
        (port,) = self.values.loads
        m.d.comb += [
            port.request.valid.eq(indices.valid & is_active),
            port.request.payload.eq(indices.payload),
            port.response.ready.eq(1),
        ]
        with m.If(is_active):
            m.d.comb += indices.ready.eq(port.request.ready)
        return port.response

    def _store_replies(
        self, m: Module, replies: Any, indices: Any, is_active: Value, beat: Value, is_last_beat: Value
    ) -> tuple[Value, Value]:
        """Gives whether a word of a reply leaves, and whether the empty reply follows the last store."""
        format, numbers = self._format, []
        for field, _, bits in elements(replies.payload.data):
            sign = bits[-1] if format.engine.is_signed(field.name) else Const(0, 1)
            numbers.append(Cat(bits, sign.replicate(-field.width % LIMB_BITS)))
        row, size = Cat(*numbers, Const(0, LIMB_BITS * format.row_length)), LIMB_BITS * format.numbers_a_word
        word = select(beat, [row.word_select(k, size) for k in range(format.row_words)])
        m.submodules.stores = stores = Buffer(size + INDEX_BITS * format.is_indexed)
        port, is_last = self.sums.stores[0] if indices else self.sums, replies.payload.last
        ends = is_active & replies.valid & is_last & ~stores.o.valid
        m.d.comb += [
            stores.i.valid.eq(is_active & replies.valid & (indices.valid if indices else ~is_last)),
            stores.i.payload.eq(Cat(word, indices.payload) if indices else word),
            replies.ready.eq(moves(stores.i) & is_last_beat | ends),
            port.valid.eq(stores.o.valid),
            (Cat(port.payload.data, port.payload.index) if indices else port.payload).eq(stores.o.payload),
            stores.o.ready.eq(port.ready),
        ]
        if indices:
            m.d.comb += indices.ready.eq(moves(stores.i))
        return moves(stores.i), ends

    def _write_settings(
        self, m: Module, core: Any, body: Value, code: Value, is_whole: Value, begins: Value
    ) -> None:
        format = self._format
        if (defaults := parameters_of(core.signature)).shape().members:
            parameters = Signal(defaults.shape(), name="parameters", init=defaults)
            m.d.comb += core.parameters.eq(parameters)
        for name, layout in format.engine.settings.items():
            writes, entry = is_whole & (code == format.codes[name]), from_tdata(layout, body)
            if name in tables_of(core.signature):
                table = getattr(core.tables, name)
                m.d.comb += [table.en.eq(writes), table.data.eq(entry)]
                m.d.sync += table.addr.eq(Mux(begins, 0, table.addr + writes))
            else:
                with m.If(writes):
                    m.d.sync += Value.cast(parameters[name]).eq(entry)


def dma_area(format: ScriptFormat) -> Area:
    """Of a `ScriptDma`, without its engine."""
    engine, family = format.engine, format.engine.timing.family
    word, number = 8 * format.word_bytes, LIMB_BITS * format.numbers_a_word
    area = queue(2, word, family) + queue(2, number, family) + multiplexer(format.row_words, number, family)
    settings = sum(layout.size for layout in engine.settings.values())
    area += Area(luts=6 * INDEX_BITS, ffs=4 * INDEX_BITS + 8 * _body_bytes(format) + settings)
    if format.is_indexed:
        area += queue(2, INDEX_BITS, family) * 2 + multiplexer(word // INDEX_BITS, INDEX_BITS, family)
        area += Area(luts=2 * INDEX_BITS + format.body(Command.VALUES).size, ffs=INDEX_BITS)
    return area


def _body_bytes(format: ScriptFormat) -> int:
    return max(word_bytes(format.body(each)) for each in format.codes)
