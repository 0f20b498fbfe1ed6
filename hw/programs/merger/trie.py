"""A pipelined radix trie over the columns of one row of C. It gives each column an address, and sorts them.

Each level takes one hexadecimal digit of the column. An *insert* goes down from the root, and makes the nodes
that it lacks. A *visit* of a node becomes a visit of each child, in ascending order, so a visit of the root
leaves the trie as all columns in order. Either way one column comes out in each cycle, whatever the pattern.

No memory is ever cleared: a node that its parent does not have yet `is_new`, and counts as empty.
"""

from typing import Any

from amaranth.hdl import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import ceil_log2

from tailrace.hw.fabric.memory import memory
from tailrace.hw.fabric.streams import held, moves, through
from tailrace.hw.programs.merger.plan import COLUMN_BITS, DIGIT_BITS, RADIX, MergerPlan

REQUEST = data.StructLayout({"is_visit": 1, "column": COLUMN_BITS})


def operation(nodes: int) -> data.StructLayout:
    """An insert or a visit at one of that many nodes.

    A visit of a node that `is_new` has no column. A pass ends with the `last` visit, and that is its only one
    if it `fails`, because the trie could not hold all its columns.
    """
    flags = dict.fromkeys(("is_visit", "is_new", "fails", "last"), 1)
    return data.StructLayout({**flags, "node": ceil_log2(nodes), "column": COLUMN_BITS})


def latency(plan: MergerPlan) -> int:
    """Cycles through the trie."""
    return 1 + 4 * plan.levels + 2 * len(allocated_levels(plan))


def allocated_levels(plan: MergerPlan) -> list[int]:
    """Those with fewer nodes than there may be. On the others, a node's number is its path."""
    return [level for level in range(1, plan.levels) if plan.nodes(level) < RADIX * plan.nodes(level - 1)]


class Trie(wiring.Component):
    """Takes the inserts of a pass and then one visit, which also empties it.

    On `o`, a `node` is the column's address, and an insert `is_new` if it is the column's first. All stages
    advance together, so `o.ready` should come from a register.
    """

    def __init__(self, plan: MergerPlan) -> None:
        self._plan = plan
        super().__init__(
            {"i": In(stream.Signature(REQUEST)), "o": Out(stream.Signature(operation(RADIX * plan.blocks)))}
        )

    def elaborate(self, platform: object) -> Module:
        m, plan = Module(), self._plan
        stages: dict[str, wiring.Component] = {"root": _Root(plan.reach_bits)}
        for level in range(plan.levels):
            if level in allocated_levels(plan):
                stages[f"allocator{level}"] = _Allocator(RADIX * plan.nodes(level - 1), plan.nodes(level))
            stages[f"level{level}"] = _Level(plan.nodes(level), plan.reach_bits - DIGIT_BITS * (level + 1))
        wiring.connect(m, through(m, wiring.flipped(self.i), **stages), wiring.flipped(self.o))
        return m


class _Stage(wiring.Component):
    """A part of the pipeline. Its registers advance whenever its `o` is ready, with or without a word."""

    def __init__(self, takes: data.StructLayout, gives: data.StructLayout) -> None:
        super().__init__({"i": In(stream.Signature(takes)), "o": Out(stream.Signature(gives))})

    def _give(self, m: Module, is_valid: Value, before: Any, **changes: Any) -> None:
        """Registers `o`, with the fields of `before` but for those changes."""
        with m.If(self.o.ready):
            m.d.sync += self.o.valid.eq(is_valid)
        fields = (changes[name] if name in changes else before[name] for name, _ in self.o.payload.shape())
        m.d.comb += self.o.payload.as_value().eq(held(m, Cat(fields), self.o.ready, name="given"))


class _Root(_Stage):
    """Starts each operation at the root. A pass fails unless its columns agree above the low `bits`."""

    def __init__(self, bits: int) -> None:
        self._bits = bits
        super().__init__(REQUEST, operation(1))

    def elaborate(self, platform: object) -> Module:
        m, request = Module(), self.i.payload
        is_empty, is_mixed, top = Signal(init=1), Signal(), request.column[self._bits :]
        prefix = held(m, top, is_empty, name="prefix")
        with m.If(moves(self.i)):
            m.d.sync += [
                is_empty.eq(request.is_visit),
                is_mixed.eq(~request.is_visit & ~is_empty & (is_mixed | (top != prefix))),
            ]
        m.d.comb += self.i.ready.eq(self.o.ready)
        fails = request.is_visit & is_mixed
        column = Cat(request.column[: self._bits], prefix)
        self._give(
            m,
            self.i.valid,
            request,
            is_new=is_empty | fails,
            fails=fails,
            last=request.is_visit,
            node=Cat(),
            column=column,
        )
        return m


class _Level(_Stage):
    """The mask of each node's children, for the digit at bit `low` of the column.

    It gives a child as the digit beside its parent's number.
    """

    def __init__(self, nodes: int, low: int) -> None:
        self._nodes, self._low = nodes, low
        super().__init__(operation(nodes), operation(RADIX * nodes))

    def elaborate(self, platform: object) -> Module:
        m, advances = Module(), self.i.ready
        is_found, found, mask = self._update(m)
        # A visit stays in this stage for a cycle for each child.
        is_valid, own = (
            held(m, is_found, advances, name="is_valid", reset=True),
            held(m, found, advances, name="own"),
        )
        is_new = held(
            m,
            Mux(found.is_visit, found.is_new, ~mask.bit_select(self._digit(found), 1)),
            advances,
            name="is_new",
        )
        remaining, has_more = Signal(RADIX, reset_less=True), Signal()
        with m.If(advances):
            m.d.sync += [remaining.eq(mask), has_more.eq(is_found & found.is_visit & _has_at_least(2, mask))]
        with m.Elif(self.o.ready):
            others = Cat(remaining[k] & remaining[:k].any() for k in range(RADIX))
            m.d.sync += [remaining.eq(others), has_more.eq(_has_at_least(3, remaining))]
        m.d.comb += advances.eq(self.o.ready & ~has_more)

        digit = Signal(DIGIT_BITS)
        m.d.comb += digit.eq(Mux(own.is_visit, _lowest(remaining), self._digit(own)))
        column = Cat(own.column[: self._low], digit, own.column[self._low + DIGIT_BITS :])
        self._give(
            m,
            is_valid,
            own,
            is_new=is_new,
            last=own.last & ~has_more,
            node=Cat(digit, own.node),
            column=column,
        )
        return m

    def _digit(self, operation: Any) -> Value:
        return operation.column[self._low :][:DIGIT_BITS]

    def _update(self, m: Module) -> tuple[Value, Any, Value]:
        """Reads each node's mask, and adds an insert's child. Gives the operation with the mask as it was."""
        advances, asked = self.i.ready, self.i.payload
        is_read, read = (
            held(m, self.i.valid, advances, name="is_read", reset=True),
            held(m, asked, advances, name="read"),
        )
        is_found, found = (
            held(m, is_read, advances, name="is_found", reset=True),
            held(m, read, advances, name="found"),
        )
        mask, updated = Signal(RADIX, reset_less=True), Signal(RADIX)
        m.d.comb += updated.eq(mask | 1 << self._digit(found))
        writes = is_found & ~found.is_visit
        masks = memory(m, "masks", self._nodes, en=writes, address=found.node, word=updated)
        m.d.comb += [masks.addr.eq(asked.node), masks.en.eq(advances)]

        # The two operations ahead have not reached the memory in time.
        is_next = held(m, is_read & ~read.is_visit & (read.node == asked.node), advances, name="is_next")
        is_second = held(m, writes & (found.node == asked.node), advances, name="is_second")
        latest = Mux(is_next, updated, Mux(is_second, held(m, updated, advances, name="earlier"), masks.data))
        with m.If(advances):
            m.d.sync += mask.eq(Mux(read.is_new, 0, latest))
        return is_found, found, mask


class _Allocator(_Stage):
    """Numbers the new ones among `children` from zero in each pass, which fails if there are over `nodes`."""

    def __init__(self, children: int, nodes: int) -> None:
        self._children, self._nodes = children, nodes
        super().__init__(operation(children), operation(nodes))

    def elaborate(self, platform: object) -> Module:
        m, advances, asked = Module(), self.o.ready, self.i.payload
        fresh, is_full, has_failed = Signal(range(self._nodes)), Signal(), Signal()
        allocates, is_final = self.i.valid & asked.is_new & ~asked.is_visit, fresh == self._nodes - 1
        with m.If(advances & self.i.valid & asked.last):
            m.d.sync += [fresh.eq(0), is_full.eq(0), has_failed.eq(0)]
        with m.Elif(advances & allocates):
            m.d.sync += [fresh.eq(fresh + ~is_final), is_full.eq(is_final), has_failed.eq(is_full)]
        pointers = memory(m, "pointers", self._children, en=allocates, address=asked.node, word=fresh)
        m.d.comb += [self.i.ready.eq(advances), pointers.addr.eq(asked.node), pointers.en.eq(advances)]

        # Of a failed pass's visits only the last goes on.
        fails = asked.is_visit & has_failed
        is_valid = held(m, self.i.valid & (~fails | asked.last), advances, name="is_valid", reset=True)
        own, fails = held(m, asked, advances, name="own"), held(m, fails, advances, name="fails")
        node = Mux(own.is_new | fails, held(m, fresh, advances, name="allocated"), pointers.data)
        self._give(
            m, is_valid, own, is_new=own.is_new | fails, fails=own.fails | fails, node=node[: len(fresh)]
        )
        return m


def _has_at_least(count: int, bits: Value) -> Value:
    """Whether that many are set, as a balanced tree with no adder."""

    def tally(part: Value) -> list[Value]:
        """Whether it has at least one, at least two, and so on."""
        if len(part) == 1:
            return [part]
        low, high = tally(part[: len(part) // 2]), tally(part[len(part) // 2 :])
        return [
            Cat(
                *low[k : k + 1],
                *high[k : k + 1],
                (x & y for i, x in enumerate(low) for y in high[k - 1 - i :][:1] if i < k),
            ).any()
            for k in range(min(count, len(part)))
        ]

    return tally(bits)[count - 1]


def _lowest(bits: Value) -> Value:
    """The place of the lowest bit that is set, among a power of two of them."""
    if len(bits) == 2:
        return ~bits[0]
    low, high = bits[: len(bits) // 2], bits[len(bits) // 2 :]
    return Cat(Mux(low.any(), _lowest(low), _lowest(high)), ~low.any())
