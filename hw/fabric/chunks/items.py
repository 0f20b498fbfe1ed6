"""Items in the words of chunks: on the host, and one a cycle in hardware."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from amaranth.hdl import Module, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from numpy.typing import ArrayLike, NDArray

from tailrace.cores.errors import InputError
from tailrace.hw.fabric.chunks.plan import ITEM_BITS, METADATA, PortPlan
from tailrace.hw.fabric.chunks.store import Chunk
from tailrace.hw.fabric.mux import select
from tailrace.hw.fabric.packing import from_tdata, pack, unpack, word_bytes
from tailrace.hw.fabric.streams import held

Integers = NDArray[np.int64]
CONTINUES, IS_CUT = (1 << METADATA[flag].offset for flag in ("continues", "is_cut"))


class Items:
    """How fixed-size items are packed into chunks. No item straddles a word, and no chunk is empty."""

    def __init__(self, plan: PortPlan, fields: Mapping[str, Any]) -> None:
        self.layout, self._word_bytes = data.StructLayout(fields), plan.word_bytes
        self.bytes = word_bytes(self.layout)
        self.per_word = min(plan.word_bytes // self.bytes, 1 << ITEM_BITS)
        self.per_chunk = self.per_word * plan.chunk
        if not self.per_word:
            raise InputError(
                f"an item of {self.bytes} bytes does not fit the memory's word of {plan.word_bytes}; "
                "choose a narrower format"
            )

    def lengths(self, counts: ArrayLike) -> Integers:
        """The number of items in each chunk, if each run of `counts` items starts a new chunk."""
        pieces = self.pieces(counts)
        lengths = np.full(pieces.sum(), self.per_chunk)
        lengths[np.cumsum(pieces)[pieces > 0] - 1] = (
            np.atleast_1d(counts)[pieces > 0] - 1
        ) % self.per_chunk + 1
        return lengths

    def pieces(self, counts: ArrayLike) -> Integers:
        """How many chunks each run takes."""
        return -(-np.atleast_1d(counts).astype(np.int64) // self.per_chunk)

    def words(self, lengths: ArrayLike) -> Integers:
        """The number of memory words in chunks of those lengths."""
        return -(-np.asarray(lengths, np.int64) // self.per_word)

    def to_chunks(
        self, patterns: Mapping[str, Any], lengths: Integers, flags: Integers | int = 0
    ) -> list[Chunk]:
        """Chunks of those lengths. The `flags` go into their metadata."""
        starts, is_used = self._places(lengths)
        places = np.zeros((len(is_used), self.bytes), np.uint8)
        places[is_used] = pack(self.layout, patterns)
        used = self.per_word * self.bytes
        text = np.pad(places.reshape(-1, used), [(0, 0), (0, self._word_bytes - used)]).tobytes()
        cuts, metadata = (starts * self._word_bytes).tolist(), (lengths - 1) % self.per_word | flags
        return list(map(Chunk, metadata.tolist(), (text[a:b] for a, b in pairwise(cuts))))

    def from_chunks(self, chunks: Sequence[Chunk]) -> tuple[dict[str, NDArray[Any]], Integers]:
        """The inverse of `to_chunks`, without the flags."""
        sizes = [(len(chunk.data) // self._word_bytes, chunk.metadata % (1 << ITEM_BITS)) for chunk in chunks]
        words, tails = np.array(sizes, np.int64).reshape(-1, 2).T
        lengths = (words - 1) * self.per_word + tails + 1
        text = np.frombuffer(b"".join(chunk.data for chunk in chunks), np.uint8)
        places = text.reshape(-1, self._word_bytes)[:, : self.per_word * self.bytes].reshape(-1, self.bytes)
        return unpack(self.layout, places[self._places(lengths)[1]]), lengths

    def select(self, word: Value, place: Value) -> Value:
        """A multiplexer that takes item number `place` out of a memory word."""
        items = [from_tdata(self.layout, word.word_select(k, 8 * self.bytes)) for k in range(self.per_word)]
        return select(place, items)

    def _places(self, lengths: Integers) -> tuple[Integers, NDArray[np.bool_]]:
        """The first word of each chunk, followed by the total; and a mask of the occupied item slots."""
        starts = np.r_[0, np.cumsum(self.words(lengths))]
        counts = np.full(starts[-1], self.per_word)
        counts[starts[1:] - 1] = (lengths - 1) % self.per_word + 1
        return starts, (np.arange(self.per_word) < counts[:, np.newaxis]).ravel()


class Unpack(wiring.Component):
    """Gives the items of beats at one a cycle, read as each of the `kinds`. `last` ends a chunk.

    `o` comes from registers, and `i.ready` follows `o.ready` within the cycle.
    """

    def __init__(self, beat: data.StructLayout, **kinds: Items) -> None:
        self._kinds = kinds
        item = {name: items.layout for name, items in kinds.items()}
        item |= {"last": 1, "payload": beat["payload"].shape}
        super().__init__(
            {"i": In(stream.Signature(beat)), "o": Out(stream.Signature(data.StructLayout(item)))}
        )

    def elaborate(self, platform: object) -> Module:
        m, arrival = Module(), self.i.payload
        flows = ~self.o.valid | self.o.ready
        is_full, is_final = Signal(), Signal(reset_less=True)
        place = Signal(range(max(items.per_word for items in self._kinds.values())), reset_less=True)
        m.d.comb += self.i.ready.eq(~is_full | flows & is_final)
        beat = held(m, arrival, self.i.ready, name="beat")
        with m.If(self.i.ready):
            m.d.sync += [
                is_full.eq(self.i.valid),
                place.eq(arrival.first),
                is_final.eq(arrival.first[: len(place)] == arrival.final[: len(place)]),
            ]
        with m.Elif(flows):
            m.d.sync += [place.eq(place + 1), is_final.eq(place + 1 == beat.final[: len(place)])]

        item = Signal.like(self.o.payload)
        m.d.comb += [
            *(item[name].eq(items.select(beat.word, place)) for name, items in self._kinds.items()),
            item.last.eq(beat.last & is_final),
            item.payload.eq(beat.payload),
            self.o.valid.eq(held(m, is_full, flows, name="has_item", reset=True)),
            self.o.payload.eq(held(m, item, flows, name="given")),
        ]
        return m
