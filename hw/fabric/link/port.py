"""Virtual channels on one cable, each with its own receive buffer and credit-based flow control.

A frame holds words of one channel. Its trailer's note says which, how the final word is filled, and how far
each channel of the opposite direction may now send. So a stalled channel never holds up another.
"""

from collections.abc import Sequence
from typing import NamedTuple

from amaranth.hdl import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, memory, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import ceil_log2, exact_log2

from tailrace.hw.fabric.elastic import QUEUE_LATENCY, Fifo, ResultQueue, delay_bit
from tailrace.hw.fabric.link.plan import (
    CABLE,
    CHANNELS_A_PORT,
    FINGERPRINT_BITS,
    FRAME_WORDS,
    HEALTH,
    MOST_ELEMENTS_A_WORD,
    WORD_BITS,
    Channel,
)
from tailrace.hw.fabric.link.reliable import POSITION_BITS, TRAILER, Receiver, Sender
from tailrace.hw.fabric.mux import next_turn, select

OUTBOX_WORDS = 16
"""The depth of a transmit buffer. It fills while other channels send, which keeps frames long."""
CREDIT_CYCLES = 16
"""Credits wait this many cycles for a data frame to carry them, and then go in a frame of their own."""
_IDLE_CYCLES = 64  # longer than anything that a port does by itself, unless it awaits an answer

_NOTE = data.StructLayout(
    {
        "channel": range(CHANNELS_A_PORT),
        "last": 1,
        "vacant": range(MOST_ELEMENTS_A_WORD),
        "limits": data.ArrayLayout(POSITION_BITS, CHANNELS_A_PORT),
    }
)


class ChannelFormat(NamedTuple):
    """A channel's receive buffer depth, and the width of its count of unused elements in a word."""

    depth: int
    vacant_bits: int

    @classmethod
    def of(cls, channel: Channel) -> "ChannelFormat":
        return cls(channel.depth, ceil_log2(channel.elements_a_word))

    @property
    def word(self) -> data.StructLayout:
        """The layout of its words. The highest `vacant` elements of `data` are unused."""
        return data.StructLayout({"data": WORD_BITS, "last": 1, "vacant": self.vacant_bits})

    def limit(self) -> Signal:
        """A new credit counter: the word count up to which the sender may transmit.

        The last `FRAME_WORDS` of the buffer are kept for a frame whose channel is not yet known.
        """
        return Signal(exact_log2(self.depth), name="limit", init=self.depth - FRAME_WORDS)


class Port(wiring.Component):
    """One end of a cable: words from each `send_k` reach the peer's `receive_k`.

    The channels are served round-robin, a frame each. While `asleep` is high, no register changes until a
    word arrives, is offered or is taken.
    """

    def __init__(
        self, leaving: Sequence[ChannelFormat], entering: Sequence[ChannelFormat], window: int
    ) -> None:
        self._leaving, self._entering, self._window = leaving, entering, window
        super().__init__(
            {
                **{f"send_{k}": In(stream.Signature(channel.word)) for k, channel in enumerate(leaving)},
                **{f"receive_{k}": Out(stream.Signature(channel.word)) for k, channel in enumerate(entering)},
                "fingerprint": In(FINGERPRINT_BITS),
                "peer_fingerprint": In(FINGERPRINT_BITS),
                "cable": Out(CABLE),
                "health": Out(HEALTH),
                "asleep": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.sender = sender = Sender(self._window)
        m.submodules.receiver = receiver = Receiver()
        wiring.connect(m, sender.tx, wiring.flipped(self.cable.tx))
        wiring.connect(m, wiring.flipped(self.cable.rx), receiver.rx)
        wiring.connect(m, receiver.feedback, sender.feedback)
        m.d.comb += [
            sender.fingerprint.eq(self.fingerprint),
            receiver.fingerprint.eq(self.peer_fingerprint),
            self.health.eq(receiver.health),
        ]

        # A word is stored when the next one comes, which may be the trailer that says how it is filled.
        arriving, accepted = receiver.o, receiver.health.accepted
        held, holds_payload = Signal(WORD_BITS, reset_less=True), Signal()
        length = Signal(range(FRAME_WORDS + 1))  # only a frame whose trailer was lost can be longer
        with m.If(arriving.valid):
            is_payload = ~arriving.payload.last & ~length[-1]
            m.d.sync += [
                held.eq(arriving.payload.data),
                holds_payload.eq(is_payload),
                length.eq(Mux(arriving.payload.last, 0, length + ~length[-1])),
            ]
        ended = delay_bit(m, arriving.valid & arriving.payload.last, 1, name="ended", reset=True)
        coming, note = _note(arriving.payload.data), _note(held)
        fill = Mux(arriving.payload.last, Cat(coming.last, coming.vacant), 0)

        inboxes = [_ReceiveBuffer(channel) for channel in self._entering]
        for k, inbox in enumerate(inboxes):
            m.submodules[f"inbox_{k}"] = inbox
            wiring.connect(m, inbox.o, wiring.flipped(getattr(self, f"receive_{k}")))
            m.d.comb += [
                inbox.i.valid.eq(arriving.valid & holds_payload),
                inbox.i.payload.eq(Cat(held, fill)),
                inbox.ends.eq(ended),
                inbox.keeps.eq(accepted & (note.channel == k)),
            ]
        outboxes = [_TransmitBuffer(channel) for channel in self._leaving]
        for k, outbox in enumerate(outboxes):
            m.submodules[f"outbox_{k}"] = outbox
            wiring.connect(m, wiring.flipped(getattr(self, f"send_{k}")), outbox.i)
            m.d.comb += [outbox.granted.valid.eq(accepted), outbox.granted.payload.eq(note.limits[k])]
        _frame(m, outboxes, inboxes, sender)

        activity = [sender.unanswered, sender.tx.valid, arriving.valid, *(inbox.freed for inbox in inboxes)]
        activity += [box.o.valid for box in outboxes] + [box.o.valid & box.o.ready for box in inboxes]
        quiet = Signal(range(_IDLE_CYCLES + 1))
        m.d.sync += quiet.eq(Mux(Cat(activity, self.cable.rx.valid).any(), 0, quiet + ~quiet[-1]))
        m.d.comb += self.asleep.eq(quiet[-1] & ~Cat(box.o.valid for box in outboxes).any())
        return m


def _note(trailer: Value) -> data.View:
    return _NOTE(TRAILER(trailer).note[: _NOTE.size])


def _frame(
    m: Module, outboxes: Sequence["_TransmitBuffer"], inboxes: Sequence["_ReceiveBuffer"], sender: Sender
) -> None:
    """Adds the framer. A frame ends when full, after a partial word or `last`, or on an empty channel."""
    sources = [outbox.o for outbox in outboxes]
    turn, is_open, has_words = Signal(range(len(sources))), Signal(), Signal()
    length, note = Signal(range(FRAME_WORDS)), Signal(_NOTE)
    last, vacant = Signal(reset_less=True), Signal.like(note.vacant, reset_less=True)
    has_credits, waited = Signal(), Signal(range(CREDIT_CYCLES + 1))

    def chosen(field: str) -> Value:
        return select(turn, [source.payload[field] for source in sources])

    waiting = [source.valid for source in sources]
    takes = is_open & select(turn, waiting)
    closes = has_words & ~takes | has_credits & waited[-1] & sender.room & ~Cat(waiting).any()
    m.d.comb += [source.ready.eq(is_open & (turn == k)) for k, source in enumerate(sources)]
    m.d.comb += [note.channel.eq(turn), note.last.eq(last), note.vacant.eq(vacant)]
    m.d.comb += [note.limits[k].eq(inbox.limit) for k, inbox in enumerate(inboxes)]

    # Where a trailer has no bits of its own, it keeps those of a word, which saves a multiplexer.
    frame = Signal.like(sender.i.payload, reset_less=True)
    in_use = len(Cat(note.channel, note.last, note.vacant)) + POSITION_BITS * len(inboxes)
    m.d.comb += sender.i.payload.eq(frame)
    m.d.sync += [
        sender.i.valid.eq(takes | closes),
        frame.data.eq(chosen("data")),
        frame.last.eq(~takes),
        last.eq(chosen("last")),
        vacant.eq(chosen("vacant")),
        has_words.eq(takes),
        has_credits.eq(Cat(inbox.freed for inbox in inboxes).any() | has_credits & ~closes),
        waited.eq(Mux(closes, 0, waited + ~waited[-1])),
    ]
    with m.If(takes):
        m.d.sync += [length.eq(length + 1), is_open.eq(~chosen("ends_frame") & (length != FRAME_WORDS - 1))]
    with m.Else():
        m.d.sync += [
            TRAILER(frame.data).note[:in_use].eq(note),
            length.eq(0),
            is_open.eq(sender.room & Cat(waiting).any()),
            turn.eq(next_turn(turn, waiting)),
        ]


class _TransmitBuffer(wiring.Component):
    """A channel's transmit FIFO. It accepts words while it has credits, which the peer has `granted`."""

    def __init__(self, channel: ChannelFormat) -> None:
        self._channel = channel
        super().__init__(
            {
                "i": In(stream.Signature(channel.word)),
                "granted": In(stream.Signature(exact_log2(channel.depth), always_ready=True)),
                "o": Out(stream.Signature(data.StructLayout({**channel.word.members, "ends_frame": 1}))),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, word = Module(), self.i.payload
        m.submodules.queue = queue = Fifo(self.o.payload.shape(), depth=OUTBOX_WORDS)
        wiring.connect(m, queue.o, wiring.flipped(self.o))
        limit, has_credit = self._channel.limit(), Signal(init=1)
        sent, following = Signal(len(limit)), Signal(len(limit), init=1)
        m.d.comb += [
            self.i.ready.eq(queue.i.ready & has_credit),
            queue.i.valid.eq(self.i.valid & has_credit),
            queue.i.payload.eq(Cat(word, word.last | word.vacant.any())),
        ]
        m.d.sync += has_credit.eq(sent != limit)
        with m.If(self.i.valid & self.i.ready):
            m.d.sync += [sent.eq(following), following.eq(following + 1), has_credit.eq(following != limit)]
        with m.If(self.granted.valid):
            m.d.sync += limit.eq(self.granted.payload)
        return m


class _ReceiveBuffer(wiring.Component):
    """A channel's receive FIFO. It stores each frame speculatively, and at its end `keeps` or discards it."""

    def __init__(self, channel: ChannelFormat) -> None:
        self._channel = channel
        super().__init__(
            {
                "i": In(stream.Signature(channel.word, always_ready=True)),
                "ends": In(1),
                "keeps": In(1),
                "o": Out(stream.Signature(channel.word)),
                "freed": Out(1),
                "limit": Out(exact_log2(channel.depth)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, channel = Module(), self._channel
        m.submodules.words = words = memory.Memory(
            shape=channel.word.size, depth=channel.depth, init=[], attrs={"no_rw_check": 1}
        )
        # Block RAM is slow to answer and cannot stall, so a small queue follows it.
        m.submodules.queue = queue = ResultQueue(channel.word, depth=QUEUE_LATENCY + 2)
        wiring.connect(m, queue.o, wiring.flipped(self.o))
        write, read, limit = words.write_port(), words.read_port(), channel.limit()
        trial, kept, head = (Signal(range(channel.depth), name=name) for name in ("trial", "kept", "head"))
        m.d.comb += [
            write.addr.eq(trial),
            write.data.eq(self.i.payload),
            write.en.eq(self.i.valid),
            read.addr.eq(head),
            queue.reserve.eq(queue.room & (head != kept)),
            queue.i.valid.eq(self.freed),
            queue.i.payload.eq(read.data),
            self.limit.eq(limit),
        ]
        m.d.sync += [
            trial.eq(Mux(self.ends & ~self.keeps, kept, trial + self.i.valid)),
            kept.eq(Mux(self.keeps, trial, kept)),
            head.eq(Mux(queue.reserve, head + 1, head)),
            self.freed.eq(queue.reserve),
            limit.eq(limit + self.freed),
        ]
        return m
