"""A table port: a load with a cache of its own, for rows that many turns gather from one array.

The device's cache passes a line a cycle, for all ports together. A table port keeps *words*, each a vector of
any width at any address, and gives one a cycle. All table ports fetch their misses through one load port.
"""

from dataclasses import dataclass
from typing import Any

from amaranth.hdl import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from tailrace.cores.graph.storage import Area, memory
from tailrace.cores.parts import Family
from tailrace.hw.fabric import memory as memories
from tailrace.hw.fabric.area import queue
from tailrace.hw.fabric.delay import delay, registered, taps
from tailrace.hw.fabric.elastic import Buffer, ResultQueue, delay_bit, difference
from tailrace.hw.fabric.mux import select
from tailrace.hw.fabric.streams import Register, held, moves, through
from tailrace.hw.programs.device.plan import MemoryPlan
from tailrace.hw.programs.device.ports import ADDRESS_BITS, LoadPort

LEAST_WORDS = 512
"""Of a table port: the depth of the widest block RAM."""
LINES_BITS = 8
"""Of the count of lines in a word."""
LONGEST_LAG = 7
"""Cycles by which a word can be read late, so that its slot waits for its use and not the word itself."""
_KEYS_A_WORD = 4
_LOOKUP_CYCLES = 5


def most_words(plan: MemoryPlan) -> int:
    """Of a table port: eight UltraRAMs in a row, or else the block RAMs that need no multiplexer."""
    return 1 << (15 if plan.family.name == "xcup" else 12)


def read_cycles(family: Family) -> int:
    """From the cycle in which a response is taken to its word.

    The slot has two registers, and a third at each line of RAM. The rest are behind the RAM.
    """
    return 7 if family.name == "xcup" else 5


def lookahead(plan: MemoryPlan) -> int:
    """Turns by which requests run ahead, so that a row that is new is fetched while others are used."""
    return 4 * plan.depth


def reserved_words(plan: MemoryPlan) -> int:
    """Of each table port, for misses that are under way. The other words can be hit."""
    return min(plan.depth, LEAST_WORDS // 4) * 3 // 4


def fill_port(granule: int, plan: MemoryPlan) -> LoadPort:
    """The port through which words are fetched, which start at any multiple of `granule` bytes."""
    return LoadPort(plan.line_bits, granule, plan.depth, coalesce=True, straddles=True)


def control_area(words: int, plan: MemoryPlan) -> Area:
    """Of a table port of that depth, without the RAM for its words."""
    family, slot = plan.family, exact_log2(words)
    return (
        memory(_KEYS_A_WORD * words, slot, family)
        + memory(words, ADDRESS_BITS, family)
        + queue(lookahead(plan), slot + 1, family)
        + queue(reserved_words(plan), ADDRESS_BITS + LINES_BITS, family)
        + Area(luts=2 * ADDRESS_BITS + 14 * slot + 40, ffs=9 * ADDRESS_BITS + 12 * slot + plan.line_bits)
    )


@dataclass(frozen=True)
class TablePort:
    """Keeps the last `words` that it has missed, of `width` bits each. The count is a power of two.

    The engine has at most `depth` requests whose responses it has not taken. It makes at most `slack` more
    after a cycle in which the port has no `room`.
    """

    width: int
    words: int
    depth: int
    slack: int

    @property
    def key_bits(self) -> int:
        """Of a request's `key`."""
        return int(exact_log2(_KEYS_A_WORD * self.words))

    @property
    def request(self) -> data.StructLayout:
        """For the word of so many `lines` at an address. Words with equal keys displace each other."""
        return data.StructLayout(
            {"address": ADDRESS_BITS, "key": self.key_bits, "lines": LINES_BITS, "enable": 1}
        )

    def area(self, plan: MemoryPlan) -> Area:
        """As predicted."""
        parts = (memory(self.words, width, plan.family) for width in self.line_widths(plan))
        registers = Area(ffs=(read_cycles(plan.family) - 4) * self.width)
        return sum(parts, control_area(self.words, plan) + registers)

    def line_widths(self, plan: MemoryPlan) -> list[int]:
        """The bits of a word that each of its lines brings."""
        return [min(plan.line_bits, self.width - at) for at in range(0, self.width, plan.line_bits)]


MISS = data.StructLayout({"address": ADDRESS_BITS, "lines": LINES_BITS})


def fill_layout(plan: MemoryPlan) -> data.StructLayout:
    """A line of the oldest word that a table has missed, and which of that word's lines it is."""
    return data.StructLayout({"line": LINES_BITS, "is_last": 1, "data": plan.line_bits})


class Table(wiring.Component):
    """A `TablePort`. It forgets all words at a `flush`, which may come only while no request is under way.

    Each `request` gets a `response`, in order, and its `word` follows `read_cycles` after that was taken,
    and the `lag` that came with the flush. Each of the `misses` is owed its lines on `fill`, in order.

    Slots are replaced in turn, so a word that was hit outlasts the misses that can follow its request. A
    key leads to a slot, which counts only if it was filled since the flush and has the right address
    (Briggs and Torczon, "An Efficient Representation for Sparse Sets"). So no RAM is ever cleared.
    """

    def __init__(self, port: TablePort, plan: MemoryPlan) -> None:
        self._port, self._plan = port, plan
        super().__init__(
            {
                "flush": In(1),
                "lag": In(range(LONGEST_LAG + 1)),
                "room": Out(1),
                "request": In(stream.Signature(port.request, always_ready=True)),
                "response": Out(stream.Signature(0)),
                "word": Out(port.width),
                "misses": Out(stream.Signature(MISS)),
                "fill": In(stream.Signature(fill_layout(plan), always_ready=True)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, port, plan = Module(), self._port, self._plan
        late = port.slack + _LOOKUP_CYCLES + 2  # misses that may follow a cycle without room
        reserved = max(reserved_words(plan), 2 * late)
        entry = data.StructLayout({"slot": exact_log2(port.words), "is_miss": 1})
        m.submodules.order = order = ResultQueue(entry, depth=port.depth)
        m.submodules.misses = misses = ResultQueue(MISS, depth=reserved)
        # This keeps a late `ready` from the rest.
        m.submodules.responses = responses = Buffer(entry["slot"].width)
        self._look_up(
            m, order.i, misses.i, port.words - reserved - _LOOKUP_CYCLES - LONGEST_LAG - responses.depth
        )
        wiring.connect(m, misses.o, wiring.flipped(self.misses))

        # `arrived` is negated, so that its sign says whether the oldest miss has all its lines.
        head = through(m, order.o, head=Register(entry))
        under_way, arrived = Signal(range(reserved + 1)), Signal(range(-reserved, 1))
        ends = self._store(m, responses.o.payload)
        is_there, uses = Signal(), moves(head) & head.payload.is_miss
        m.d.comb += [
            is_there.eq(arrived[-1] | ~head.payload.is_miss),
            responses.i.valid.eq(head.valid & is_there),
            responses.i.payload.eq(head.payload.slot),
            head.ready.eq(responses.i.ready & is_there),
            self.response.valid.eq(responses.o.valid),
            responses.o.ready.eq(self.response.ready),
        ]
        m.d.sync += [
            arrived.eq(arrived + difference(uses, ends)),
            under_way.eq(
                under_way + difference(misses.i.valid, delay_bit(m, uses, 1, name="used", reset=True))
            ),
            self.room.eq(under_way < reserved - late),
        ]
        return m

    def _look_up(self, m: Module, order: Any, misses: Any, kept: int) -> None:
        """Gives each request a slot. It hits if that is among the `kept` youngest, or repeats the last."""
        port, request = self._port, self.request.payload
        bits = exact_log2(port.words)
        following, filled, allocates = Signal(bits), Signal(range(kept + 1)), Signal()
        compared = registered(m, request, _LOOKUP_CYCLES - 1, name="compared")
        decided = registered(m, compared, name="decided")
        compares = delay_bit(m, self.request.valid, _LOOKUP_CYCLES - 1, name="compares", reset=True)
        decides = delay_bit(m, compares, 1, name="decides", reset=True)

        slots = memories.memory(
            m, "slots", 1 << port.key_bits, en=allocates, address=decided.key, word=following
        )
        candidate = delay(m, slots.data, 1, name="candidate")
        owners = memories.memory(
            m, "owners", port.words, en=allocates, address=following, word=decided.address
        )
        m.d.comb += [slots.addr.eq(request.key), owners.addr.eq(candidate)]
        age = delay(m, (following + ~candidate)[:bits], 1, name="age")
        is_young = delay(m, age < delay(m, filled, 1, name="was_filled"), 1, name="is_young")
        is_owner = delay(m, owners.data, 1, name="owner") == compared.address
        is_hit = delay(m, is_young & is_owner, 1, name="is_hit")

        # A word that has just missed is not yet in those RAMs.
        has_latest, is_enabled = Signal(), compares & compared.enable
        is_same = has_latest & (held(m, compared.address, is_enabled, name="latest") == compared.address)
        repeats, slot = delay(m, is_same, 1, name="repeats"), Signal(bits)
        own = Mux(is_hit, delay(m, candidate, _LOOKUP_CYCLES - 2, name="found"), following)
        m.d.comb += [
            allocates.eq(decides & decided.enable & ~is_hit & ~repeats),
            slot.eq(Mux(repeats, held(m, slot, decides & decided.enable, name="latest_slot"), own)),
            order.valid.eq(delay_bit(m, decides, 1, name="is_decided", reset=True)),
            order.payload.eq(delay(m, Cat(slot, allocates), 1, name="decision")),
            misses.valid.eq(delay_bit(m, allocates, 1, name="has_missed", reset=True)),
            misses.payload.eq(delay(m, Cat(decided.address, decided.lines), 1, name="missed")),
        ]
        m.d.sync += [
            has_latest.eq((has_latest | is_enabled) & ~self.flush),
            following.eq(following + allocates),
            filled.eq(Mux(self.flush, 0, filled + (allocates & (filled != kept)))),
        ]

    def _store(self, m: Module, slot: Value) -> Value:
        """The RAM of the words, which reads that slot. Gives whether a word's last line has been written."""
        port, plan = self._port, self._plan
        fill = registered(m, self.fill.payload, name="fill")
        fills = delay_bit(m, self.fill.valid, 1, name="fills", reset=True)
        late = select(
            held(m, self.lag, self.flush, name="lag"), taps(m, slot, LONGEST_LAG + 1, name="slot")[1:]
        )
        filling, reading, parts = Signal(len(slot)), delay(m, late, 1, name="reading"), []
        m.d.sync += filling.eq(filling + (fills & fill.is_last))
        for line, width in enumerate(port.line_widths(plan)):
            writes = delay(m, self.fill.valid & (self.fill.payload.line == line), 1, name=f"writes{line}")
            part = memories.memory(
                m, f"words{line}", port.words, en=writes, address=filling, word=fill.data[:width]
            )
            m.d.comb += part.addr.eq(delay(m, reading, 1, name=f"reading{line}"))
            parts.append(delay(m, part.data, read_cycles(plan.family) - 4, name=f"word{line}"))
        m.d.comb += self.word.eq(Cat(parts))
        return fills & fill.is_last
