"""Several cores behind one pair of streams."""

from collections.abc import Mapping

import numpy as np
from amaranth.hdl import Cat, Module, ShapeLike, Signal
from amaranth.lib import data, wiring

from tailrace.hw.fabric.core import TablePort, core_members, layout_of, parameters_of, tables_of
from tailrace.hw.fabric.elastic import QUEUE_LATENCY, Buffer
from tailrace.hw.fabric.mux import next_turn, select
from tailrace.hw.fabric.packing import Words, copy_bytes, from_tdata, to_tdata, word_bytes

MAX_CORES = 256
"""A core's number takes one byte."""


def tagged(layouts: list[data.StructLayout]) -> data.StructLayout:
    """A layout with a byte for the core's number, and then room for a packed word of any of `layouts`."""
    if not 1 <= len(layouts) <= MAX_CORES:
        raise ValueError(f"a switch joins 1 to {MAX_CORES} cores, not {len(layouts)}")
    size = max(word_bytes(layout) for layout in layouts)
    return data.StructLayout({"core": range(max(len(layouts), 2)), "word": data.ArrayLayout(8, size)})


class Switch(wiring.Component):
    """A demultiplexer and an arbiter that join `cores`, numbered from 0, into one core.

    An input word goes to the core whose number it carries, and is dropped if there is none. While it waits
    for that core, so do the words behind it. Output words are merged round-robin, one a cycle, and carry
    their core's number. `last` passes through. Both directions are registered. The parameter or table `x` of
    core `a` becomes `a_x`.
    """

    added_latency = 2 * QUEUE_LATENCY

    def __init__(self, cores: Mapping[str, wiring.Component]) -> None:
        self.cores = dict(cores)
        shapes: dict[str, ShapeLike] = {}
        tables: dict[str, TablePort] = {}
        init = {}
        for name, core in cores.items():
            parameters = parameters_of(core.signature)
            for field, shape in parameters.shape().members.items():
                shapes[_unique(name, field, shapes)] = shape
                init[f"{name}_{field}"] = parameters[field]
            for table, port in tables_of(core.signature).items():
                tables[_unique(name, table, tables)] = port
        takes = tagged([layout_of(core.i) for core in cores.values()])
        gives = tagged([layout_of(core.o) for core in cores.values()])
        super().__init__(
            core_members(takes, gives, parameters=data.StructLayout(shapes), init=init, tables=tables)
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        for name, core in self.cores.items():
            m.submodules[f"core_{name}"] = core
            for field in parameters_of(core.signature).shape().members:
                m.d.comb += core.parameters[field].eq(self.parameters[f"{name}_{field}"])
            for table in tables_of(core.signature):
                outer = getattr(self.tables, f"{name}_{table}")
                wiring.connect(m, wiring.flipped(outer), getattr(core.tables, table))
        self._distribute(m)
        self._merge(m)
        return m

    def _distribute(self, m: Module) -> None:
        m.submodules.inbox = inbox = Buffer(self.i.payload.shape())
        wiring.connect(m, wiring.flipped(self.i), inbox.i)
        head = inbox.o.payload
        blocked = []
        for number, core in enumerate(self.cores.values()):
            m.d.comb += [
                core.i.valid.eq(inbox.o.valid & (head.data.core == number)),
                core.i.payload.data.eq(from_tdata(layout_of(core.i), head.data.word.as_value())),
                core.i.payload.last.eq(head.last),
            ]
            blocked.append(core.i.valid & ~core.i.ready)
        m.d.comb += inbox.o.ready.eq(~Cat(blocked).any())

    def _merge(self, m: Module) -> None:
        m.submodules.outbox = outbox = Buffer(self.o.payload.shape())
        wiring.connect(m, outbox.o, wiring.flipped(self.o))
        sources = [core.o for core in self.cores.values()]
        turn = Signal.like(self.o.payload.data.core)
        m.d.comb += [
            outbox.i.valid.eq(select(turn, [source.valid for source in sources])),
            outbox.i.payload.data.core.eq(turn),
            outbox.i.payload.data.word.eq(
                select(turn, [to_tdata(source.payload.data) for source in sources])
            ),
            outbox.i.payload.last.eq(select(turn, [source.payload.last for source in sources])),
        ]
        for number, source in enumerate(sources):
            m.d.comb += source.ready.eq(outbox.i.ready & (turn == number))
        with m.If(outbox.i.ready):
            m.d.sync += turn.eq(next_turn(turn, [source.valid for source in sources]))


def _unique(core: str, member: str, taken: Mapping[str, object]) -> str:
    name = f"{core}_{member}"
    if name in taken:
        raise ValueError(f"two cores of the switch have something named {name}")
    return name


def tag(layout: data.StructLayout, core: int, words: Words) -> Words:
    """The packed words of core number `core`, as words for a switch whose input has `layout`."""
    result = np.zeros((len(words), word_bytes(layout)), np.uint8)
    result[:, 0] = core
    copy_bytes(result[:, 1 : 1 + words.shape[1]], words)
    return result


def split(words: Words, cores: int) -> list[Words]:
    """Each core's packed words, from a switch's output. Narrower words end in zero bytes."""
    tags = np.ascontiguousarray(words[:, 0])
    return [words.compress(tags == core, axis=0)[:, 1:] for core in range(cores)]
