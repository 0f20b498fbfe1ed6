"""Width conversion between a channel's elements and a link's words."""

from amaranth.hdl import Cat, Module, Mux, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from tailrace.hw.fabric.elastic import Buffer
from tailrace.hw.fabric.link.plan import HOP_BITS, WORD_BITS, Channel
from tailrace.hw.fabric.link.port import ChannelFormat
from tailrace.hw.fabric.mux import select


class Packer(wiring.Component):
    """Packs elements into words, one of either a cycle. On a relayed channel, `hops` goes with `o`."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        super().__init__(
            {
                "i": In(stream.Signature(channel.sent)),
                "o": Out(stream.Signature(ChannelFormat.of(channel).word)),
                "hops": Out(HOP_BITS),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, channel = Module(), self._channel
        hops = self.i.payload.hops if channel.relayed else 0
        (self._gather if channel.elements_a_word > 1 else self._cut)(m, Value.cast(self.i.payload.data), hops)
        return m

    def _cut(self, m: Module, element: Value, hops: Value) -> None:
        parts = [element[low : low + WORD_BITS] for low in range(0, len(element), WORD_BITS)]
        place = _rotate(m, len(parts), self.o.valid & self.o.ready)
        index = sum(Mux(flag, k, 0) for k, flag in enumerate(place))
        m.d.comb += [
            self.o.valid.eq(self.i.valid),
            self.o.payload.data.eq(select(index, parts) if len(parts) > 1 else element),
            self.o.payload.last.eq(self.i.payload.last & place[-1]),
            self.i.ready.eq(self.o.ready & place[-1]),
            self.hops.eq(hops),
        ]

    def _gather(self, m: Module, element: Value, hops: Value) -> None:
        channel, count = self._channel, self._channel.elements_a_word
        place = Signal(count, init=1)
        word, word_hops = Signal.like(self.o.payload, reset_less=True), Signal(HOP_BITS, reset_less=True)
        overdue = Signal()
        m.d.comb += [
            self.i.ready.eq(~self.o.valid | self.o.ready),
            self.o.payload.eq(word),
            self.hops.eq(word_hops),
        ]
        with m.If(self.i.ready):
            leaves = Mux(self.i.valid, place[-1] | self.i.payload.last, overdue & ~place[0])
            m.d.sync += [self.o.valid.eq(leaves), word.last.eq(self.i.valid & self.i.payload.last)]
            # The next place takes whatever is there, so that its enable need not wait for `valid`.
            for k in range(count):
                with m.If(place[k]):
                    m.d.sync += word.data.word_select(k, channel.width).eq(element)
            with m.If(self.i.valid):
                m.d.sync += [
                    place.eq(place << 1),
                    word.vacant.eq(Mux(place[0], count - 1, word.vacant - 1)),
                    word_hops.eq(hops),
                ]
            with m.If(leaves):
                m.d.sync += place.eq(1)
        if channel.linger is not None:
            paused = Signal(range(channel.linger + 1))
            m.d.comb += overdue.eq(paused == channel.linger)
            m.d.sync += paused.eq(Mux(self.i.valid, 0, paused + ~overdue))


class Unpacker(wiring.Component):
    """Unpacks words into elements, at a word or an element a cycle."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        super().__init__(
            {
                "i": In(stream.Signature(ChannelFormat.of(channel).word)),
                "o": Out(stream.Signature(channel.received)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        (self._scatter if self._channel.elements_a_word > 1 else self._join)(m)
        return m

    def _join(self, m: Module) -> None:
        word = self.i.payload
        place = _rotate(m, self._channel.words_an_element, self.i.valid & self.i.ready)
        earlier = [Signal(WORD_BITS, name=f"part_{k}", reset_less=True) for k in range(len(place) - 1)]
        for part, is_next in zip(earlier, place, strict=False):
            with m.If(is_next):
                m.d.sync += part.eq(word.data)
        m.d.comb += [
            self.o.valid.eq(self.i.valid & place[-1]),
            Value.cast(self.o.payload.data).eq(Cat(earlier, word.data)),
            self.o.payload.last.eq(word.last),
            self.i.ready.eq(self.o.ready | ~place[-1]),
        ]

    def _scatter(self, m: Module) -> None:
        width, count = self._channel.width, self._channel.elements_a_word
        m.submodules.buffer = buffer = Buffer(self.o.payload.shape())
        wiring.connect(m, buffer.o, wiring.flipped(self.o))
        word, is_final = Signal.like(self.i.payload, reset_less=True), Signal(init=1)
        m.d.comb += [
            buffer.i.payload.eq(Cat(word.data[:width], word.last & is_final)),
            self.i.ready.eq(buffer.i.ready & is_final),
        ]
        with m.If(buffer.i.ready):
            with m.If(is_final):
                m.d.sync += [
                    buffer.i.valid.eq(self.i.valid),
                    word.eq(self.i.payload),
                    is_final.eq(~self.i.valid | (self.i.payload.vacant == count - 1)),
                ]
            with m.Else():
                m.d.sync += [
                    word.data.eq(word.data[width : width * count]),
                    word.vacant.eq(word.vacant + 1),
                    is_final.eq(word.vacant == count - 2),
                ]


def _rotate(m: Module, places: int, advances: Value) -> Value:
    """A one-hot ring counter that starts at bit 0."""
    place = Signal(places, init=1)
    if places > 1:
        with m.If(advances):
            m.d.sync += place.eq(place.rotate_left(1))
    return place
