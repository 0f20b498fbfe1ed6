"""Carries the bytes of `frames` in UDP datagrams of whole 32-bit words.

Each side pads a datagram with delimiters, which are empty frames. A long frame takes several datagrams.
"""

from amaranth.hdl import Cat, Module, Mux, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from tailrace.hw.fabric.streams import DeepFifo, moves
from tailrace.hw.shells.frames import END

UDP_PORT = 7464
WORD_BYTES = 4
DATAGRAM_BYTES = 1440
"""The longest payload. With its headers, it fits Ethernet's 1,500 bytes."""
_BUFFER_WORDS = 512

UDP = wiring.Signature(
    {
        "rx_valid": In(1),
        "rx_data": In(8 * WORD_BYTES),
        "tx_valid": Out(1),
        "tx_ready": In(1),
        "tx_data": Out(8 * WORD_BYTES),
        "tx_last": Out(1),
        "tx_length": Out(range(DATAGRAM_BYTES + 1)),
    }
)
"""Payloads, with the first byte lowest. Arrivals cannot be held up, and departures have no gap."""


class Datagrams(wiring.Component):
    """Has a UART's streams. Bytes on `o` are two cycles apart, and words that find no room are dropped."""

    def __init__(self) -> None:
        super().__init__(
            {"udp": Out(UDP), "i": In(stream.Signature(8)), "o": Out(stream.Signature(8, always_ready=True))}
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        self._receive(m)
        self._send(m)
        return m

    def _receive(self, m: Module) -> None:
        m.submodules.arrivals = words = DeepFifo(8 * WORD_BYTES, depth=_BUFFER_WORDS)
        phase = Signal(range(2 * WORD_BYTES))
        m.d.comb += [
            words.i.valid.eq(self.udp.rx_valid),
            words.i.payload.eq(self.udp.rx_data),
            words.o.ready.eq(phase.all()),
        ]
        m.d.sync += [
            phase.eq(phase + words.o.valid),
            self.o.valid.eq(phase[0]),
            self.o.payload.eq(words.o.payload.word_select(phase[1:], 8)),
        ]

    def _send(self, m: Module) -> None:
        """A datagram leaves once it is complete: at the end of a frame, or at its greatest length."""
        m.submodules.departures = words = DeepFifo(8 * WORD_BYTES, depth=_BUFFER_WORDS)
        udp, length, left = self.udp, self.udp.tx_length, Signal(range(DATAGRAM_BYTES // WORD_BYTES + 1))
        is_in_frame, is_padding, is_sending = Signal(), Signal(), Signal()
        adds, fills_word = moves(self.i) | is_padding, length[:2].all()
        closes = is_padding | is_in_frame & (self.i.payload == END)
        m.d.comb += [
            self.i.ready.eq(~is_padding & ~is_sending),
            udp.tx_valid.eq(is_sending & words.o.valid),
            udp.tx_data.eq(words.o.payload),
            udp.tx_last.eq(left == 1),
            words.o.ready.eq(is_sending & udp.tx_ready),
        ]
        m.d.sync += words.i.valid.eq(adds & fills_word)
        with m.If(adds):
            m.d.sync += [
                words.i.payload.eq(Cat(words.i.payload[8:], Mux(is_padding, END, self.i.payload))),
                length.eq(length + 1),
                left.eq(left + fills_word),
                is_in_frame.eq(~closes & (self.i.payload != END)),
                is_padding.eq(closes & ~fills_word),
                is_sending.eq(fills_word & closes | (length == DATAGRAM_BYTES - 1)),
            ]
        with m.If(moves(words.o)):
            m.d.sync += left.eq(left - 1)
            with m.If(udp.tx_last):
                m.d.sync += [is_sending.eq(0), length.eq(0)]
