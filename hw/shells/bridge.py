"""The board's end of the link: from `frames` to two streams of bytes that lose nothing."""

from typing import Any

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from tailrace.hw.fabric.delay import delay
from tailrace.hw.fabric.elastic import delay_bit
from tailrace.hw.fabric.memory import memory
from tailrace.hw.fabric.streams import moves
from tailrace.hw.shells import frames
from tailrace.hw.shells.frames import BUFFER, CRC_BYTES, END, ESCAPE, PLACES, REPLY, REQUEST, Fault

_POLYNOMIAL, _RESIDUE, _ONES = 0xEDB88320, 0xDEBB20E3, 0xFFFFFFFF
_READ = 2  # cycles from a buffer's address to its byte in a register


class Bridge(wiring.Component):
    """Bytes on `rx` must be at least two cycles apart. `resets` is high as a session begins.

    `faults` are remembered until then, and each reply has them and the `fingerprint`.
    """

    def __init__(self, fingerprint: int) -> None:
        self._fingerprint = fingerprint
        super().__init__(
            {
                "rx": In(stream.Signature(8, always_ready=True)),
                "tx": Out(stream.Signature(8)),
                "o": Out(stream.Signature(8)),
                "i": In(stream.Signature(8)),
                "resets": Out(1),
                "faults": In(len(Fault)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        state, most, is_asked = Signal(REPLY), Signal(range(PLACES)), Signal()
        given = Signal(range(PLACES))  # by the design
        m.d.sync += [
            state.fingerprint.eq(self._fingerprint),
            state.cycle.eq(state.cycle + 1),
            state.faults.eq(state.faults | self.faults),
            given.eq(given + moves(self.i)),
        ]
        inbox = self._receive(m, state, most, is_asked)
        self._deliver(m, inbox, state)
        outbox = memory(m, "outbox", BUFFER, en=moves(self.i), address=given, word=self.i.payload)
        # It lags, and so keeps some bytes spare.
        m.d.sync += self.i.ready.eq((given - state.place)[: len(given)] < BUFFER - 4)
        self._answer(m, outbox, state, given, most, is_asked)
        with m.If(self.resets):
            m.d.sync += Cat(state.faults, state.place, state.received, state.used, given).eq(0)
        return m

    def _receive(self, m: Module, state: Any, most: Value, is_asked: Value) -> Any:
        """A frame's bytes go into the inbox on trial, and stay if it is sound and the next in order."""
        raw, is_escaped = self.rx.payload, Signal()
        ends = delay_bit(m, self.rx.valid & (raw == END), 1, name="ends", reset=True)
        has_byte = delay_bit(
            m, self.rx.valid & (raw != END) & (raw != ESCAPE), 1, name="has_byte", reset=True
        )
        byte = delay(m, Mux(is_escaped, Mux(raw == frames.ESCAPED_END, END, ESCAPE), raw), 1, name="byte")
        with m.If(self.rx.valid):
            m.d.sync += is_escaped.eq(raw == ESCAPE)

        header, crc, size = Signal(REQUEST), Signal(32, init=_ONES), REQUEST.size // 8
        seen, tail = Signal(size + CRC_BYTES), Signal.like(state.received)  # `seen` has a one for each byte
        has_room = delay(m, (tail - state.used)[: len(tail)] < BUFFER, 1, name="has_room")
        is_sound = delay(m, (crc == _RESIDUE) & seen[-1], 1, name="is_sound")
        is_ours = delay(m, header.session == state.session, 1, name="is_ours")
        is_newer = delay(m, header.number > state.number, 1, name="is_newer")
        is_next = delay(m, header.place == state.received, 1, name="is_next")
        has_overrun, is_payload = Signal(), has_byte & seen[size - 1]
        with m.If(has_byte):
            m.d.sync += [crc.eq(_crc(crc, byte)), seen.eq(Cat(1, seen))]
        with m.If(is_payload):
            m.d.sync += [tail.eq(tail + 1), has_overrun.eq(has_overrun | ~has_room)]
        with m.Elif(~seen[size - 1]):
            m.d.sync += [tail.eq(state.received), has_overrun.eq(0)]
            with m.If(has_byte):
                m.d.sync += header.eq(Cat(header.as_value()[8:], byte))

        begins, continues = header.begins[0] & ~is_ours, is_ours & is_newer
        m.d.sync += self.resets.eq(ends & is_sound & begins)
        m.d.comb += is_asked.eq(delay_bit(m, ends & is_sound, 2, name="is_asked", reset=True))
        with m.If(ends):
            m.d.sync += [crc.eq(_ONES), seen.eq(0)]
        with m.If(ends & is_sound & (begins | continues)):
            m.d.sync += [state.number.eq(header.number), state.session.eq(header.session)]
            m.d.sync += [state.place.eq(header.received), most.eq(header.most)]
            with m.If(is_next & ~has_overrun):
                m.d.sync += state.received.eq(tail - CRC_BYTES)
        return memory(m, "inbox", BUFFER, en=is_payload & has_room, address=tail, word=byte)

    def _deliver(self, m: Module, inbox: Any, state: Any) -> None:
        settled = Signal(_READ)
        is_waiting = delay(m, state.used != state.received, 1, name="is_waiting")
        m.d.sync += settled.eq(Mux(moves(self.o) | self.resets, 0, Cat(1, settled)))
        m.d.comb += [
            inbox.addr.eq(state.used),
            self.o.payload.eq(delay(m, inbox.data, 1, name="delivered")),
            self.o.valid.eq(settled[-1] & is_waiting),
        ]
        with m.If(moves(self.o)):
            m.d.sync += state.used.eq(state.used + 1)

    def _answer(self, m: Module, outbox: Any, state: Any, given: Value, most: Value, is_asked: Value) -> None:
        """A delimiter, the header, the bytes that the host lacks, the CRC, and a delimiter."""
        header, crc, size = Signal(REPLY.size), Signal(32), REPLY.size // 8
        place, stop, left = (Signal(range(PLACES), name=name) for name in ("place", "stop", "left"))
        steps, is_owed, is_escaping = Signal(1 + size + 1 + CRC_BYTES + 1), Signal(), Signal()  # one-hot
        in_header, in_payload, in_crc = (
            steps[1 : 1 + size].any(),
            steps[1 + size],
            steps[-1 - CRC_BYTES : -1].any(),
        )
        byte = delay(
            m,
            Mux(in_header, header[:8], Mux(in_crc, ~crc[:8], delay(m, outbox.data, 1, name="out"))),
            1,
            name="next",
        )
        is_over = delay(m, (place == stop) | (left == 0), 1, name="is_over")
        is_delimiter, is_special = steps[0] | steps[-1], (byte == END) | (byte == ESCAPE)
        settled = Signal(_READ + 1)
        escaped = Mux(byte == END, Const(frames.ESCAPED_END, 8), frames.ESCAPED_ESCAPE)
        skips = settled[-1] & in_payload & is_over
        passes = moves(self.tx) & (is_delimiter | ~is_special | is_escaping)
        m.d.comb += [
            outbox.addr.eq(place),
            self.tx.valid.eq(settled[-1] & ~skips),
            self.tx.payload.eq(
                Mux(is_delimiter, END, Mux(is_escaping, escaped, Mux(is_special, ESCAPE, byte)))
            ),
        ]
        advances = delay_bit(m, passes | skips, 1, name="advances", reset=True)
        m.d.sync += [
            settled.eq(Mux(passes | skips | advances | (steps == 0), 0, Cat(1, settled))),
            is_owed.eq(is_asked | is_owed & steps.any()),
        ]
        with m.If(moves(self.tx)):
            m.d.sync += is_escaping.eq(~passes)
        with m.If(steps == 0):
            m.d.sync += [steps[0].eq(is_owed), header.eq(state), crc.eq(_ONES)]
            m.d.sync += [place.eq(state.place), stop.eq(given), left.eq(most)]
        with m.Elif(advances & in_payload & ~is_over):
            m.d.sync += [crc.eq(_crc(crc, byte)), place.eq(place + 1), left.eq(left - 1)]
        with m.Elif(advances):
            m.d.sync += steps.eq(steps << 1)
            with m.If(in_header):
                m.d.sync += [crc.eq(_crc(crc, byte)), header.eq(header[8:])]
            with m.Elif(in_crc):
                m.d.sync += crc.eq(crc[8:])


def _crc(crc: Value, byte: Value) -> Value:
    """The register after that byte. Each bit that leaves it adds a fixed word."""
    total = crc[8:]
    for k, bit in enumerate(crc[:8] ^ byte):
        term = 1 << k
        for _ in range(8):
            term = term >> 1 ^ _POLYNOMIAL * (term & 1)
        total ^= Mux(bit, Const(term, 32), 0)
    return total
