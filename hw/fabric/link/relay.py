"""Multi-hop forwarding: messages that pass through devices on their way to another."""

from amaranth.hdl import Module, Mux, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from tailrace.hw.fabric.elastic import Buffer
from tailrace.hw.fabric.link.plan import HOP_BITS
from tailrace.hw.fabric.link.port import ChannelFormat


class Relay(wiring.Component):
    """A wormhole router between a channel's two ports and its own device.

    Each message follows a header word with its remaining `hops`. One that is `entering` on its last hop goes
    to `o`. Any other alternates on `leaving` with the messages of `i`, a whole message each. Words are
    forwarded as they come, so a message may have any length.
    """

    def __init__(self, channel: ChannelFormat) -> None:
        words = stream.Signature(channel.word)
        super().__init__(
            {
                "i": In(words),
                "hops": In(HOP_BITS),
                "o": Out(words),
                "entering": In(words),
                "leaving": Out(words),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, entering = Module(), self.entering
        m.submodules.buffer = buffer = Buffer(self.leaving.payload.shape())
        wiring.connect(m, buffer.o, wiring.flipped(self.leaving))
        out = buffer.i

        delivers, passes, hops_left = Signal(), Signal(), Signal(HOP_BITS, reset_less=True)
        at_header, in_body, is_own = Signal(), Signal(), Signal()
        m.d.comb += [
            self.o.valid.eq(entering.valid & delivers),
            self.o.payload.eq(entering.payload),
            entering.ready.eq(Mux(passes, out.ready & in_body & ~is_own, self.o.ready | ~delivers)),
        ]
        with m.If(~delivers & ~passes):
            hops = entering.payload.data[:HOP_BITS]
            goes_on = hops[1:].any()
            m.d.sync += [
                delivers.eq(entering.valid & ~goes_on),
                passes.eq(entering.valid & goes_on),
                hops_left.eq(hops - 1),
            ]
        with m.Elif(entering.valid & entering.ready & entering.payload.last):
            m.d.sync += [delivers.eq(0), passes.eq(0)]

        m.d.comb += [
            out.payload.eq(Mux(is_own, self.i.payload, entering.payload)),
            out.valid.eq(at_header | in_body & Mux(is_own, self.i.valid, entering.valid)),
            self.i.ready.eq(out.ready & in_body & is_own),
        ]
        with m.If(at_header):
            m.d.comb += [
                out.payload.data[:HOP_BITS].eq(Mux(is_own, self.hops, hops_left)),
                out.payload.last.eq(0),
                out.payload.vacant.eq(0),
            ]
            m.d.sync += [at_header.eq(~out.ready), in_body.eq(out.ready)]
        with m.Elif(in_body):
            m.d.sync += in_body.eq(~(out.valid & out.ready & out.payload.last))
        with m.Elif(self.i.valid | passes):
            m.d.sync += [at_header.eq(1), is_own.eq(self.i.valid & ~(passes & is_own))]
        return m
