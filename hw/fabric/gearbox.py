"""Width conversion: wide words over narrow streams, in several beats each."""

import math
from dataclasses import dataclass

import numpy as np
from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, wiring

from tailrace.hw.fabric.core import core_members, layout_of
from tailrace.hw.fabric.elastic import Buffer
from tailrace.hw.fabric.mux import select
from tailrace.hw.fabric.packing import Flags, Words, from_tdata, to_tdata, word_bytes

HOST_BITS = 512
"""The widest stream that a host is asked to drive."""


@dataclass(frozen=True)
class Gear:
    """How a packed word of `word_bytes` is split into `beats` equal beats, the least significant first.

    The word's `last` goes with its final beat. With one beat, words and beats are the same.
    """

    word_bytes: int
    beats: int

    @classmethod
    def of(cls, layout: data.StructLayout, limit: int = HOST_BITS) -> "Gear":
        """The split into the fewest beats of at most `limit` bits."""
        if limit < 8:
            raise ValueError(f"a stream of {limit} bits cannot carry a byte")
        size = word_bytes(layout)
        return cls(size, math.ceil(size / (limit // 8)))

    @property
    def beat_bytes(self) -> int:
        return math.ceil(self.word_bytes / self.beats)

    @property
    def layout(self) -> data.StructLayout:
        return data.StructLayout({"part": data.ArrayLayout(8, self.beat_bytes)})

    def to_beats(self, words: Words, last: Flags) -> tuple[Words, Flags]:
        if self.beats == 1:
            return words, last
        padded = np.pad(words, [(0, 0), (0, self.beats * self.beat_bytes - self.word_bytes)])
        flags = np.zeros(len(words) * self.beats, np.bool_)
        flags[self.beats - 1 :: self.beats] = last
        return padded.reshape(-1, self.beat_bytes), flags

    def to_words(self, beats: Words, last: Flags) -> tuple[Words, Flags]:
        padded = beats.reshape(-1, self.beats * self.beat_bytes)
        return padded[:, : self.word_bytes], last[self.beats - 1 :: self.beats]


class Gearbox(wiring.Component):
    """Width converters around `core`, so that its streams have at most `limit` bits and move a beat a cycle.

    `gear_in` and `gear_out` convert on the host. A converted stream passes through a `Buffer`; one that
    fits already is only wired through. The output may have a limit of its own. Its other members are the
    core's own.
    """

    def __init__(
        self, core: wiring.Component, *, limit: int = HOST_BITS, output_limit: int | None = None
    ) -> None:
        self.core = core
        self.gear_in = Gear.of(layout_of(core.i), limit)
        self.gear_out = Gear.of(layout_of(core.o), output_limit or limit)
        super().__init__(
            {**core.signature.members, **core_members(self.gear_in.layout, self.gear_out.layout)}
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.core = core = self.core
        if "parameters" in core.signature.members:
            m.d.comb += core.parameters.eq(self.parameters)
        if "tables" in core.signature.members:
            wiring.connect(m, wiring.flipped(self.tables), core.tables)
        for outer, inner in zip(getattr(self, "memory", ()), getattr(core, "memory", ()), strict=True):
            wiring.connect(m, wiring.flipped(outer), inner)
        if "links" in core.signature.members:
            wiring.connect(m, wiring.flipped(self.links), core.links)
        self._gather(m)
        self._scatter(m)
        return m

    def _gather(self, m: Module) -> None:
        gear, narrow, wide = self.gear_in, self.i, self.core.i
        if gear.beats > 1:
            m.submodules.inbox = inbox = Buffer(narrow.payload.shape())
            wiring.connect(m, wiring.flipped(narrow), inbox.i)
            narrow = inbox.o
        moved = narrow.valid & narrow.ready
        _, final = _count_beats(m, gear, moved)
        part = narrow.payload.data.as_value()
        earlier = Signal(len(part) * (gear.beats - 1), reset_less=True)
        word = Cat(earlier, part)
        with m.If(moved):
            m.d.sync += earlier.eq(word[len(part) :])
        m.d.comb += [
            wide.valid.eq(narrow.valid & final),
            wide.payload.data.eq(from_tdata(layout_of(wide), word)),
            wide.payload.last.eq(narrow.payload.last),
            narrow.ready.eq(wide.ready | ~final),
        ]

    def _scatter(self, m: Module) -> None:
        gear, wide, narrow = self.gear_out, self.core.o, self.o
        if gear.beats > 1:
            m.submodules.outbox = outbox = Buffer(narrow.payload.shape())
            wiring.connect(m, outbox.o, wiring.flipped(narrow))
            narrow = outbox.i
        index, final = _count_beats(m, gear, narrow.valid & narrow.ready)
        word, bits = to_tdata(wide.payload.data), 8 * gear.beat_bytes
        m.d.comb += [
            narrow.valid.eq(wide.valid),
            narrow.payload.data.eq(
                select(index, [word[k * bits : (k + 1) * bits] for k in range(gear.beats)])
            ),
            narrow.payload.last.eq(wide.payload.last & final),
            wide.ready.eq(narrow.ready & final),
        ]


def _count_beats(m: Module, gear: Gear, moved: Value) -> tuple[Value, Value]:
    """A counter of a word's beats, and a flag that the next beat is the last."""
    if gear.beats == 1:
        return Const(0), Const(1)
    index, final = Signal(range(gear.beats)), Signal()
    with m.If(moved):
        m.d.sync += [index.eq(Mux(final, 0, index + 1)), final.eq(index == gear.beats - 2)]
    return index, final
