"""The two buffers of a card's kernel, on the host and in hardware. Nothing in them is padded but their ends.

The input buffer begins with the *writes* to parameters and tables, up to a whole word of memory. Then come
blocks of `BLOCK` *records*, which are the design's input words: first a word with the `tlast` of each, and
then their bytes. The output buffer gets the design's output words, up to a whole word of memory, and then a
status word.
"""

import math
from collections.abc import Sequence

import numpy as np
from amaranth.hdl import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from tailrace.hw.fabric.address_map import Write
from tailrace.hw.fabric.elastic import Buffer
from tailrace.hw.fabric.mux import select
from tailrace.hw.fabric.packing import Flags, Words
from tailrace.hw.fabric.repack import Repacker
from tailrace.hw.fabric.streams import Register, moves, through

WORD_BYTES = 64
WORD_BITS = BLOCK = 8 * WORD_BYTES
WRITE = data.StructLayout({"address": 32, "word": 32})
COUNT_BITS = 32
_WRITES_A_WORD = WORD_BITS // WRITE.size


def words_for(size: int) -> int:
    """The number of memory words that hold `size` bytes."""
    return math.ceil(size / WORD_BYTES)


def input_buffer(writes: Sequence[Write], records: Words, last: Flags) -> bytes:
    count, size = records.shape
    blocks = math.ceil(count / BLOCK)
    padding = blocks * BLOCK - count
    flags = np.packbits(np.pad(last, (0, padding)), bitorder="little").reshape(blocks, WORD_BYTES)
    body = np.hstack([flags, np.pad(records, [(0, padding), (0, 0)]).reshape(blocks, BLOCK * size)]).ravel()
    head = np.array(writes, "<u4").tobytes()
    used = WORD_BYTES * (blocks + words_for(count * size))
    return head.ljust(WORD_BYTES * words_for(len(head)), b"\0") + body[:used].tobytes()


class InputReader(wiring.Component):
    """Takes an input buffer's words, and gives its `writes` and then its `records` of `size` bytes.

    The `counts` are read while `clear` is high, which must also reset it. If it `drops`, it gives no more,
    but still takes all words. `is_done` once it has taken them and holds nothing to give.
    """

    def __init__(self, size: int) -> None:
        self._size, counts = size, dict.fromkeys(("input_words", "writes", "records"), COUNT_BITS)
        super().__init__(
            {
                "clear": In(1),
                "counts": In(data.StructLayout(counts)),
                "drops": In(1),
                "i": In(stream.Signature(WORD_BITS)),
                "writes": Out(stream.Signature(WRITE)),
                "records": Out(stream.Signature(data.StructLayout({"word": 8 * size, "last": 1}))),
                "is_done": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        words = through(m, wiring.flipped(self.i), inbox=Buffer(WORD_BITS))
        m.submodules.flags = flags = Buffer(BLOCK)
        m.submodules.repacker = repacker = Repacker(WORD_BYTES, self._size)
        m.submodules.record = record = Register(self.records.payload.shape())

        has_words = _countdown(m, "words", self.counts.input_words, self.clear, moves(words))
        has_writes = _countdown(m, "writes", self.counts.writes, self.clear, moves(self.writes))
        has_records = _countdown(m, "records", self.counts.records, self.clear, moves(record.i))
        write, number = Signal(range(_WRITES_A_WORD)), Signal(range(BLOCK))
        place, is_flags = Signal(range(BLOCK * self._size // WORD_BYTES + 1)), Signal(init=1)
        is_block = ~has_writes & (write == 0)
        m.d.comb += [
            self.writes.valid.eq(words.valid & has_writes & ~self.drops),
            self.writes.payload.eq(select(write, _parts(words.payload, WRITE.size))),
            flags.i.valid.eq(words.valid & is_block & is_flags),
            flags.i.payload.eq(words.payload),
            repacker.i.valid.eq(words.valid & is_block & ~is_flags),
            repacker.i.payload.eq(words.payload),
            words.ready.eq(
                self.drops
                | Mux(has_writes, self.writes.ready & write.all(), ~is_block)
                | is_block & Mux(is_flags, flags.i.ready | ~has_records, repacker.i.ready)
            ),
            record.i.valid.eq(repacker.o.valid & has_records),
            record.i.payload.eq(Cat(repacker.o.payload, select(number, list(flags.o.payload)))),
            repacker.o.ready.eq(record.i.ready),
            flags.o.ready.eq(moves(record.i) & number.all()),
            self.records.valid.eq(record.o.valid & ~self.drops),
            self.records.payload.eq(record.o.payload),
            record.o.ready.eq(self.records.ready),
            self.is_done.eq(~has_words & (self.drops | repacker.idle & ~record.o.valid)),
        ]
        m.d.sync += [
            write.eq(Mux(has_writes, write + moves(self.writes), 0)),
            number.eq(number + moves(record.i)),
        ]
        with m.If(moves(words) & is_block):
            ends = place == BLOCK * self._size // WORD_BYTES
            m.d.sync += [place.eq(Mux(ends, 0, place + 1)), is_flags.eq(ends)]
        return m


class OutputWriter(wiring.Component):
    """Gives an output buffer's words, from `results` of `size` bytes and then from zeros.

    The `counts` and `clear` are as for `InputReader`. If it `drops`, it waits for no more results.
    """

    def __init__(self, size: int) -> None:
        self._size = size
        super().__init__(
            {
                "clear": In(1),
                "counts": In(data.StructLayout(dict.fromkeys(("output_words", "results"), COUNT_BITS))),
                "drops": In(1),
                "results": In(stream.Signature(8 * size)),
                "o": Out(stream.Signature(WORD_BITS)),
                "is_done": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.inbox = inbox = Buffer(8 * self._size)
        words = through(m, inbox.o, repacker=Repacker(self._size, WORD_BYTES), outbox=Buffer(WORD_BITS))
        is_due = _countdown(m, "results", self.counts.results, self.clear, moves(self.results))
        has_words = _countdown(m, "words", self.counts.output_words, self.clear, moves(self.o))
        waits = is_due & ~self.drops & ~self.clear
        m.d.comb += [
            inbox.i.valid.eq(self.results.valid | ~waits),
            inbox.i.payload.eq(Mux(waits, self.results.payload, 0)),
            self.results.ready.eq(inbox.i.ready & waits),
            self.o.valid.eq(words.valid & has_words),
            self.o.payload.eq(words.payload),
            words.ready.eq(self.o.ready),
            self.is_done.eq(~has_words),
        ]
        return m


def _countdown(m: Module, name: str, count: Value, clear: Value, step: Value) -> Value:
    """Whether there have been fewer steps than the count since `clear` fell."""
    left = Signal(range(-1 << COUNT_BITS, 1), name=f"{name}_left", reset_less=True)  # negated
    with m.If(clear):
        m.d.sync += left.eq(-count)
    with m.Elif(step):
        m.d.sync += left.eq(left + 1)
    return left[-1]


def _parts(word: Value, bits: int) -> list[Value]:
    return [word[low : low + bits] for low in range(0, len(word), bits)]
