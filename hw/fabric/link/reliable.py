"""Reliable transport over a cable with bit errors: each frame arrives once and in order, by go-back-N.

A frame is payload words and then a *trailer*, the word with `last`. Stored frames are numbered by the word.
A receiver that finds a gap toggles the *round* that it wants, and its peer goes back to the first word that
is missing. An *empty* frame is not stored: it answers a peer, probes for an answer, or cuts short the frame
in progress. Nothing is sent again on a guess, so no timeout depends on the cable, and an idle link is silent.
"""

from amaranth.hdl import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, memory, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from tailrace.hw.fabric.delay import taps
from tailrace.hw.fabric.elastic import QUEUE_LATENCY, ResultQueue, delay_bit
from tailrace.hw.fabric.link.crc import CRC_BITS, CRC_LATENCY, remainder
from tailrace.hw.fabric.link.plan import FINGERPRINT_BITS, FRAME_WORDS, HEALTH, WORD, WORD_BITS

POSITION_BITS = 16
PROBE_CYCLES = 64
"""A sender that awaits an acknowledgement asks again after this many idle cycles."""

_ACKNOWLEDGEMENT = data.StructLayout({"position": POSITION_BITS, "round": 1})
"""An acknowledgement: the sequence number and round that the receiver expects next."""
_CONTROL = data.StructLayout(
    {
        "crc": CRC_BITS,
        "fingerprint": FINGERPRINT_BITS,
        "start": POSITION_BITS,
        "end": POSITION_BITS,
        "round": 1,
        "stored": 1,
        "asks": 1,  # for an answer
        "acknowledgement": _ACKNOWLEDGEMENT,
    }
)
NOTE_BITS = WORD_BITS - _CONTROL.size
TRAILER = data.StructLayout({"control": _CONTROL, "note": NOTE_BITS})
"""The `note` of a stored frame is for the layer above."""

_FEEDBACK = wiring.Signature(
    {"ours": Out(_ACKNOWLEDGEMENT), "theirs": Out(_ACKNOWLEDGEMENT), "asked": Out(1)}
)
"""From a receiver to the sender of its own port."""

# Cycles from granting a frame `room` until its words count against the window.
_ROOM_LAG = 6


class Sender(wiring.Component):
    """Sends the frames of `i` at a word a cycle, with a replay buffer of `window` unacknowledged words.

    A frame may start only while `room` is high. It has at most `FRAME_WORDS` before its trailer, and no gap.
    """

    def __init__(self, window: int) -> None:
        self._window = window
        super().__init__(
            {
                "i": In(stream.Signature(WORD, always_ready=True)),
                "room": Out(1),
                "unanswered": Out(1),
                "fingerprint": In(FINGERPRINT_BITS),
                "feedback": In(_FEEDBACK),
                "tx": Out(stream.Signature(WORD)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, theirs = Module(), self.feedback.theirs
        m.submodules.kept = kept = memory.Memory(
            shape=WORD.size, depth=self._window, init=[], attrs={"no_rw_check": 1}
        )
        write, read = kept.write_port(), kept.read_port()
        bits = exact_log2(self._window)
        written, position, used = Signal(bits), Signal(POSITION_BITS), Signal(bits)
        m.d.comb += [write.addr.eq(written), write.data.eq(self.i.payload), write.en.eq(self.i.valid)]
        m.d.sync += [
            written.eq(written + self.i.valid),
            used.eq(written - theirs.position),
            self.room.eq(used < self._window - FRAME_WORDS - _ROOM_LAG),
            self.unanswered.eq(used != 0),
        ]

        # The memory's output is registered twice: as it is, and with the trailer's fields put in.
        latency = 3 + CRC_LATENCY
        m.submodules.queue = queue = ResultQueue(WORD, depth=latency + QUEUE_LATENCY + 1)
        wiring.connect(m, queue.o, wiring.flipped(self.tx))

        round, owes, silence = Signal(), Signal(), Signal(range(PROBE_CYCLES + 1))
        goes_back, pending, probes = round != theirs.round, position[:bits] != written, silence[-1]
        stored = pending & ~goes_back
        m.d.comb += [
            read.addr.eq(position),
            queue.reserve.eq(queue.room & (goes_back | pending | owes | probes)),
        ]
        with m.If(queue.room):
            m.d.sync += [
                round.eq(theirs.round),
                position.eq(Mux(goes_back, theirs.position, position + pending)),
            ]
        m.d.sync += [
            owes.eq(self.feedback.asked | owes & (stored | ~queue.room)),
            silence.eq(Mux(queue.reserve | ~self.unanswered, 0, silence + ~probes)),
        ]

        raw, word, start = Signal(WORD, reset_less=True), Signal(WORD, reset_less=True), Signal(POSITION_BITS)
        has_raw = delay_bit(m, queue.reserve, 2, name="has_raw", reset=True)
        is_stored = delay_bit(m, stored, 2, name="is_stored", reset=False)
        end = taps(m, position, 1, name="end")[1]
        control = Signal(_CONTROL)
        m.d.comb += [
            control.fingerprint.eq(self.fingerprint),
            control.start.eq(Mux(is_stored, start, end)),
            control.end.eq(end),
            control.round.eq(delay_bit(m, round, 1, name="raw_round", reset=False)),
            control.stored.eq(is_stored),
            control.asks.eq(delay_bit(m, stored | probes, 2, name="asks", reset=False)),
            control.acknowledgement.eq(self.feedback.ours),
        ]
        last = raw.last | ~is_stored
        m.d.sync += [raw.eq(read.data), word.eq(_overwrite(raw.data, control.as_value(), last))]
        with m.If(has_raw & last):
            m.d.sync += start.eq(end)

        has_word = delay_bit(m, has_raw, 1, name="has_word", reset=True)
        crc = remainder(m, word.data, valid=has_word, last=word.last)
        late = WORD(taps(m, word.as_value(), CRC_LATENCY, name="word")[-1])
        m.d.comb += [
            queue.i.valid.eq(delay_bit(m, has_word, CRC_LATENCY, name="has_crc", reset=True)),
            queue.i.payload.eq(_overwrite(late.data, crc, late.last)),
        ]
        return m


def _overwrite(bits: Value, low: Value, last: Value) -> Value:
    """A `WORD` of `bits`, whose low bits are replaced by `low` if it is a trailer."""
    return Cat(Mux(last, low, bits[: len(low)]), bits[len(low) :], last)


class Receiver(wiring.Component):
    """Checks frames and passes every word to `o`. After a good frame, `health.accepted` pulses.

    `fingerprint` is the one that the peer must have; any other's frames are ignored.
    """

    def __init__(self) -> None:
        super().__init__(
            {
                "rx": In(stream.Signature(WORD, always_ready=True)),
                "fingerprint": In(FINGERPRINT_BITS),
                "o": Out(stream.Signature(WORD, always_ready=True)),
                "health": Out(HEALTH),
                "feedback": Out(_FEEDBACK),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, ours = Module(), self.feedback.ours
        first, *_, checked, final = map(
            WORD, taps(m, self.rx.payload.as_value(), 2 + CRC_LATENCY, name="rx")[1:]
        )
        has_first = delay_bit(m, self.rx.valid, 1, name="has_first", reset=True)
        has_checked = delay_bit(m, has_first, CRC_LATENCY, name="has_checked", reset=True)
        crc = remainder(m, first.data, valid=has_first, last=first.last)

        sound, damaged, is_peer = Signal(), Signal(), Signal(reset_less=True)
        m.d.comb += self.o.payload.eq(final)
        m.d.sync += [
            self.o.valid.eq(has_checked),
            sound.eq(has_checked & checked.last & (crc == 0)),
            damaged.eq(has_checked & checked.last & (crc != 0)),
            is_peer.eq(TRAILER(checked.data).control.fingerprint == self.fingerprint),
        ]

        control = TRAILER(final.data).control
        heard, follows = sound & is_peer, control.start == ours.position
        m.d.sync += [
            self.health.accepted.eq(heard & follows & control.stored),
            self.health.rejected.eq(damaged),
            self.health.miswired.eq(self.health.miswired | sound & ~is_peer),
            self.feedback.asked.eq(heard & control.asks),
        ]
        with m.If(heard):
            m.d.sync += self.feedback.theirs.eq(control.acknowledgement)
            with m.If(follows):
                m.d.sync += ours.position.eq(control.end)
            with m.Else():
                # Frames of the old round keep coming for a round trip, and must not toggle it back.
                m.d.sync += ours.round.eq(~control.round)
        return m
