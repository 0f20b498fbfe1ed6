"""An engine's sizes, and the layouts and latencies that follow from them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from amaranth.lib import data
from amaranth.utils import ceil_log2

from tailrace.cores.errors import InputError
from tailrace.cores.graph.datapath import layout, write_layout
from tailrace.cores.graph.staging import Staging
from tailrace.cores.graph.storage import Area, memory
from tailrace.cores.graph.timing import Timing
from tailrace.cores.limbs import Patterns
from tailrace.hw.fabric.dram import Dram
from tailrace.hw.fabric.gearbox import Gear
from tailrace.hw.fabric.link.plan import Channel, LinkPlan
from tailrace.hw.fabric.packing import Words, pack, unpack
from tailrace.hw.hardware import describe_fields
from tailrace.hw.hardware.settings import whole
from tailrace.hw.hls.compiled import Compiled
from tailrace.hw.patterns.stencil import header
from tailrace.hw.patterns.stencil.header import Header
from tailrace.hw.patterns.stencil.kernel import StencilKernel

AXES = (("north", "south"), ("west", "east"))
OPPOSITE = {near: far for axis in AXES for near, far in (axis, axis[::-1])}

BUFFER_LATENCY = 2
"""Cycles for a line buffer's read and its output register. The entry is written back only then."""
LEAST_SPAN = BUFFER_LATENCY + 2
WALKER_LATENCY = 3
BLOCK_DEPTH = 512
"""A block RAM is no smaller for fewer words."""

MOST_LANES, MOST_CHAIN = 256, 1024

_BANK_BYTES = 64
_MOST_STRIPES = 2
_ULTRA_DEPTH, _ULTRA_BITS = 4096, 72


@dataclass(frozen=True, kw_only=True)
class Sizes:
    """`lanes` cells a word, `chain` time steps a pass, and line buffers for rows of `width` cells."""

    lanes: int
    chain: int
    width: int | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "lanes", whole("lanes", self.lanes, 1, MOST_LANES))
        object.__setattr__(self, "chain", whole("chain", self.chain, 1, MOST_CHAIN))
        if self.width is not None:
            object.__setattr__(self, "width", whole("width", self.width, 1, 1 << 20))


class Engine(Compiled):
    """A stencil engine's sizes and layouts. Unless it is `linked`, a periodic edge is joined on the chip."""

    memory: Dram

    def __init__(
        self,
        update: StencilKernel,
        timing: Timing,
        sizes: Sizes,
        *,
        periodic: tuple[bool, bool],
        linked: bool,
    ) -> None:
        self.update, self.periodic, self.radius = update, periodic, update.radius
        self.lanes, self.chain = sizes.lanes, sizes.chain
        widths = {name: field.format.width for name, field in update.fields.items()}
        self.cell = data.StructLayout(widths)
        self.word = data.ArrayLayout(self.cell, self.lanes)
        self.takes = data.StructLayout({name: data.ArrayLayout(w, self.lanes) for name, w in widths.items()})
        self.gear = Gear.of(self.takes)

        # A word wider than a bank's lies in stripes, each read from one bank and written to another.
        self.stripes = math.ceil(self.word.size / (8 * _BANK_BYTES))
        if self.stripes > _MOST_STRIPES:
            most = 8 * _BANK_BYTES * _MOST_STRIPES
            raise InputError(
                f"{self.lanes} lanes take {self.word.size:,} bits a cycle, and the memory gives {most:,}; "
                f"choose at most {most // self.cell.size} lanes, and chain more steps instead"
            )
        word_bytes = max(4, 1 << ceil_log2(math.ceil(self.word.size / self.stripes / 8)))
        self.memory = Dram.for_design(timing.part, timing.mhz, banks=2 * self.stripes, word_bytes=word_bytes)
        self.address_bits = ceil_log2(self.memory.words)

        # Strips overlap by a halo on each side, and by a word more where a periodic edge borrows cells.
        least = 4 * (self.words(self.chain * self.radius) + 1)
        self.span = max(BLOCK_DEPTH, least) if sizes.width is None else self.words(sizes.width)
        if self.span < least:
            raise InputError(
                f"a width of {sizes.width} leaves too little between the halos; "
                f"give {least * self.lanes} or more"
            )

        self.sides = tuple(
            s for axis, wraps in zip(AXES, periodic, strict=True) if linked or wraps for s in axis
        )
        if linked:
            channels = (
                Channel(f"{side}ward", self.packet, send=side, receive=OPPOSITE[side]) for side in OPPOSITE
            )
            self.links = LinkPlan(tuple(channels))
        super().__init__(update.kernel, update.circuit, timing)

    def _schedule(self, latency: int | None) -> Staging:
        return self.update.staging(self.timing)

    def words(self, cells: int) -> int:
        """How many words hold that many cells of a row."""
        return -(-cells // self.lanes)

    @property
    def reach(self) -> int:
        """The radius in words."""
        return self.words(self.radius)

    @property
    def stage_latency(self) -> int:
        return BUFFER_LATENCY + int(self.staging.latency)

    @property
    def flight(self) -> int:
        """The latency of the whole chain, from taking a word to queueing the result that it pushes out."""
        return self.chain * self.stage_latency + 2 * WALKER_LATENCY

    @property
    def queue_depth(self) -> int:
        """The result queue's depth: twice the words in flight, so that the chain can refill."""
        return max(BLOCK_DEPTH, 1 << ceil_log2(2 * self.flight + 8))

    @cached_property
    def item(self) -> data.StructLayout:
        """The layout of what passes from stage to stage."""
        return data.StructLayout(
            {"valid": 1, "slot": range(self.span), "word": self.word, "held": self.lanes}
        )

    @cached_property
    def settings(self) -> data.StructLayout:
        """The layout of the settings that each stage passes on. `steps` counts the updates still due."""
        writes = {name: write_layout(table) for name, table in self.circuit.loadable_tables.items()}
        return data.StructLayout(
            {
                "steps": range(self.chain + 1),
                "parameters": layout(self.circuit.parameters),
                "writes": data.StructLayout(writes),
            }
        )

    @cached_property
    def lines(self) -> data.StructLayout:
        """An entry of a line buffer: the words above a slot, nearest first. `held` ends at the middle row."""
        rows, flags = data.ArrayLayout(self.word, 2 * self.radius), data.ArrayLayout(self.lanes, self.radius)
        return data.StructLayout({"words": rows, "held": flags})

    @cached_property
    def packet(self) -> data.StructLayout:
        """A halo word for a neighbour's memory. The neighbour forwards a corner `north` or `south`."""
        flags = dict.fromkeys(("bank", "north", "south"), 1)
        return data.StructLayout({"word": self.word, "address": self.address_bits, **flags})

    @cached_property
    def routed(self) -> data.StructLayout:
        """A word of the frame, with its address and a flag for each destination."""
        to = data.StructLayout(dict.fromkeys(("here", *OPPOSITE), 1))
        return data.StructLayout({"word": self.word, "address": self.address_bits, "to": to})

    def line_buffer(self, *, ultra: bool) -> Area:
        """The area of one stage's line buffer, in UltraRAM or wherever synthesis puts it."""
        if ultra:
            return Area(urams=math.ceil(self.span / _ULTRA_DEPTH) * math.ceil(self.lines.size / _ULTRA_BITS))
        return memory(self.span, self.lines.size, self.timing.family)

    @cached_property
    def ultra_stages(self) -> int:
        """How many stages use UltraRAM: none until line buffers would fill half the block RAM."""
        part = self.timing.part
        block = self.line_buffer(ultra=False).brams / part.brams
        if not part.urams or self.chain * block <= 1 / 2:
            return 0
        return round(self.chain * block / (block + self.line_buffer(ultra=True).urams / part.urams))

    @property
    def header_words(self) -> int:
        return math.ceil(float(header.LAYOUT.size / self.word.size))

    def encode_header(self, header: Header) -> Words:
        """The header as stream words. Its bits fill the cells, from the lowest up."""
        bits, cells = header.to_bits(), np.arange(self.header_words * self.lanes, dtype=object)
        return self.to_words(
            {name: (bits >> cells * self.cell.size + f.offset) % (1 << f.width) for name, f in self.cell}
        )

    def decode_header(self, words: Words) -> Header:
        cells = self.to_cells(words[: self.header_words])
        return Header.from_bits(
            sum(
                int(pattern) << k * self.cell.size + field.offset
                for name, field in self.cell
                for k, pattern in enumerate(cells[name].flat)
            )
        )

    def to_words(self, cells: Mapping[str, Patterns]) -> Words:
        """Stream words from each field's patterns, in row-major order."""
        return pack(self.takes, {name: patterns.reshape(-1, self.lanes) for name, patterns in cells.items()})

    def to_cells(self, words: Words) -> dict[str, Patterns]:
        """Each field's patterns, as [words, lanes]."""
        return unpack(self.takes, words)

    def describe(self) -> dict[str, Any]:
        word = describe_fields(self.takes, {name: field.format for name, field in self.update.fields.items()})
        return {
            "inputs": word,
            "outputs": word,
            "parameters": self.describe_parameters(),
            "beats": self.gear.beats,
            "header": {"words": self.header_words, "fields": describe_fields(header.LAYOUT, {})},
            "lanes": self.lanes,
            "chain": self.chain,
            "radius": self.radius,
            "width": self.span * self.lanes,
            "edges": ["periodic" if wraps else "fixed" for wraps in self.periodic],
        }
