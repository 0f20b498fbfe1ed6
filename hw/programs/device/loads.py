"""The hardware behind an engine's load ports, as clients of the cache.

A client raises `wants`, and in a cycle in which it also gets `grant` it has a turn. It shows that turn's
access `MemoryPlan.grant_latency` cycles later. So the arbiter sees only flags, and the queues of addresses
can be plain block RAM.
"""

from typing import Any

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out
from amaranth.utils import ceil_log2, exact_log2

from tailrace.hw.fabric.delay import delay, registered
from tailrace.hw.fabric.elastic import ResultQueue, delay_bit, difference
from tailrace.hw.fabric.memory import ring
from tailrace.hw.fabric.streams import Register, held, moves, through
from tailrace.hw.programs.device.plan import MemoryPlan
from tailrace.hw.programs.device.ports import LoadPort
from tailrace.hw.programs.device.shifters import align, rotate_down, shifter_cycles

RESPONSES = 16
"""Entries of the queue at a coalescing port's end, which keeps a late `ready` from the rest."""


def load_layout(plan: MemoryPlan) -> data.StructLayout:
    return data.StructLayout({"offset": plan.offset_bits, "line": plan.line_address_bits, "enable": 1})


def buffered_lines(port: LoadPort, plan: MemoryPlan) -> int:
    """Of a coalescing port: those that it keeps, and enough more to cover the DRAM's latency."""
    coming = max(plan.lut_ram_depth, min(port.depth, plan.depth) * port.width // plan.line_bits)
    return 1 << (coming + kept_lines(port, plan) - 2).bit_length()


def kept_lines(port: LoadPort, plan: MemoryPlan) -> int:
    """The most consecutive lines that a coalescing port can give again without asking the cache."""
    return plan.kept_lines if port.repeats else 1


class Load(wiring.Component):
    """What all kinds of load port have. The cache's answers come in order, a cycle after `is_announced`."""

    def __init__(self, port: LoadPort, plan: MemoryPlan, *, answer_bits: int | None = None) -> None:
        self._port, self._plan = port, plan
        super().__init__(
            {
                "port": In(port.signature),
                "fence": In(1),
                "wants": Out(1),
                "grant": In(1),
                "access": Out(load_layout(plan)),
                "is_announced": In(1),
                "answer": In(answer_bits or (plan.line_bits if port.coalesce else port.width)),
            }
        )

    def _ask(self, m: Module, asks: Value, access: Value, may: Value) -> tuple[Value, Value]:
        """Queues accesses. Gives whether one joins the arbiter's queue, and each when it is to be shown.

        One joins only if it `may`. That queue is two flags long, so a late `grant` reaches no adder.
        """
        backlog, second, joins = Signal(range(-self._port.depth, 1)), Signal(), Signal()
        m.d.comb += joins.eq((backlog[-1] | asks) & may & ~second)
        m.d.sync += [
            backlog.eq(backlog + difference(joins, asks)),
            self.wants.eq(joins | second | self.wants & ~self.grant),
            second.eq((second | joins & self.wants) & ~self.grant),
        ]
        oldest = ring(m, "accesses", self._port.depth, push=asks, word=access, pop=self.grant)
        return joins, delay(m, oldest, self._plan.ram_registers, name="shown")


class ElementLoad(Load):
    """Asks the cache for each request. Its answers are aligned already."""

    def elaborate(self, platform: object) -> Module:
        m, request = Module(), self.port.request
        m.submodules.responses = responses = ResultQueue(self._port.width, depth=self._port.depth)
        _, shown = self._ask(m, request.valid, Cat(request.payload.address, request.payload.enable), Const(1))
        m.d.comb += [
            self.access.eq(shown),
            responses.i.valid.eq(delay_bit(m, self.is_announced, 1, name="is_answered", reset=True)),
            responses.i.payload.eq(self.answer),
        ]
        wiring.connect(m, responses.o, wiring.flipped(self.port.response))
        return m


class CoalescingLoad(Load):
    """Asks the cache for each line that it has not kept, as soon as it has room for it.

    A request becomes a *step*, or two if it needs both of its lines anew. Steps wait in order for lines.
    """

    def __init__(self, port: LoadPort, plan: MemoryPlan) -> None:
        super().__init__(port, plan)
        self._lines, self._kept = buffered_lines(port, plan), kept_lines(port, plan)
        self._is_in_block_ram = self._lines > plan.lut_ram_depth
        self._use = data.StructLayout(
            {
                "place": plan.offset_bits - exact_log2(port.granule),
                "changes_line": 1,
                "has_two": port.straddles,  # the response starts in the line before the step's own
                "is_silent": port.straddles,  # it only brings that line
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, port = Module(), self._port
        entry = data.StructLayout({"use": self._use, "is_new": 1, "age": ceil_log2(self._kept)})
        m.submodules.order = order = ResultQueue(entry, depth=port.depth)
        m.submodules.responses = responses = ResultQueue(port.width, depth=RESPONSES)
        steps = self._split(m, order) if port.straddles else self._single(m)
        line = self._find(m, steps, order.i)

        # Both counts are negated, so that the sign says whether there is any. Kept lines hold their slots.
        free = Signal(range(-self._lines, 1), init=self._kept - self._lines)
        oldest = through(m, order.o, oldest=Register(entry)) if self._plan.ram_registers else order.o
        arrived, step = Signal(range(-self._lines, 1)), oldest.payload
        advances = moves(oldest) & step.is_new
        takes_slot, shown = self._ask(m, order.i.valid & order.i.payload.is_new, line, free[-1])
        m.d.sync += [
            free.eq(free + difference(takes_slot, advances)),
            arrived.eq(arrived + difference(advances, self.is_announced)),
        ]
        word, cycles = self._word(m, self._buffer(m, advances, step.age), step.use, moves(oldest))
        m.d.comb += [
            self.access.line.eq(shown),
            self.access.enable.eq(1),
            oldest.ready.eq(responses.room & (arrived[-1] | ~step.is_new)),
            responses.reserve.eq(moves(oldest) & ~step.use.is_silent.any()),
            responses.i.valid.eq(delay_bit(m, responses.reserve, cycles, name="is_read", reset=True)),
            responses.i.payload.eq(word),
        ]
        wiring.connect(m, responses.o, wiring.flipped(self.port.response))
        return m

    def _steps(self) -> Any:
        layout = data.StructLayout({"use": self._use, "line": self._plan.line_address_bits})
        return stream.Signature(layout, always_ready=True).create(path=("steps",))

    def _single(self, m: Module) -> Any:
        """A step for each request."""
        request, steps, bits = self.port.request, self._steps(), self._plan.offset_bits
        line, is_enabled = request.payload.address[bits:], request.valid & request.payload.enable
        has_line, is_same = Signal(), line == held(m, line, is_enabled, name="latest")
        m.d.sync += has_line.eq((has_line | is_enabled) & ~self.fence)
        m.d["sync" if self._plan.ram_registers else "comb"] += [
            steps.valid.eq(request.valid),
            steps.payload.line.eq(line),
            steps.payload.use.place.eq(request.payload.address[exact_log2(self._port.granule) : bits]),
            steps.payload.use.changes_line.eq(is_enabled & ~(has_line & is_same)),
        ]
        return steps

    def _split(self, m: Module, order: ResultQueue) -> Any:
        """The steps of requests that may straddle lines, as fast as `order` has room for them."""
        port, plan, request, steps = self._port, self._plan, self.port.request, self._steps()
        offset, line = (
            request.payload.address[: plan.offset_bits],
            request.payload.address[plan.offset_bits :],
        )
        offset = offset[exact_log2(port.granule) :]
        is_enabled = request.valid & request.payload.enable
        compared = Cat(
            offset > (plan.line_bytes - port.width // 8) // port.granule,
            line == held(m, line, is_enabled, name="latest"),
            line == held(m, line + 1, is_enabled, name="following"),
            request.payload.enable,
        )
        straddles, is_same, is_next, enable = delay(m, compared, 1, name="compared")

        fields = {"use": self._use, "line": len(line), "is_double": 1}
        m.submodules.requests = requests = ResultQueue(data.StructLayout(fields), depth=port.depth)
        has_line, had_two, entry = Signal(), Signal(), requests.i.payload
        stays, has_first = has_line & is_same, has_line & (is_same | is_next & had_two)
        m.d.sync += has_line.eq((has_line | requests.i.valid & enable) & ~self.fence)
        with m.If(requests.i.valid & enable):
            m.d.sync += had_two.eq(entry.use.has_two)
        m.d.comb += [
            requests.i.valid.eq(delay_bit(m, request.valid, 1, name="is_compared", reset=True)),
            entry.line.eq(delay(m, line, 1, name="first")),
            entry.is_double.eq(enable & straddles & ~has_first),
            entry.use.place.eq(delay(m, offset, 1, name="place")),
            entry.use.has_two.eq(straddles | stays & had_two),
            entry.use.changes_line.eq(enable & (~has_first | straddles & ~(stays & had_two))),
        ]

        head, is_halfway = through(m, requests.o, head=Register(entry.shape())), Signal()
        goes, is_silent = head.valid & order.room, head.payload.is_double & ~is_halfway
        m.d.comb += [order.reserve.eq(goes), head.ready.eq(order.room & ~is_silent)]
        m.d.sync += [
            is_halfway.eq(Mux(goes, is_silent, is_halfway)),
            steps.valid.eq(goes),
            steps.payload.use.eq(head.payload.use),
            steps.payload.use.is_silent.eq(is_silent),
            steps.payload.line.eq(head.payload.line + (head.payload.use.has_two & ~is_silent)),
        ]
        return steps

    def _find(self, m: Module, steps: Any, entries: Any) -> Value:
        """Says whether each step's line is new, or else how many lines have come since. Gives the line."""
        step, entry = steps.payload, entries.payload
        if self._kept == 1:
            m.d.comb += [
                entries.valid.eq(steps.valid),
                entry.use.eq(step.use),
                entry.is_new.eq(step.use.changes_line),
            ]
            return step.line
        changes, bits = steps.valid & step.use.changes_line, len(entry.age) + 1
        jump = delay(m, step.line - held(m, step.line, changes, name="previous"), 1, name="jump")
        is_near = delay(m, jump[bits - 1 :].all() | ~jump[bits - 1 :].any(), 1, name="is_near")
        # The latest `length` lines that came are consecutive, and the step before used the one of this `age`.
        length, age = Signal(range(self._kept + 1)), entry.age
        wanted = age - delay(m, jump[:bits], 1, name="near_jump").as_signed()
        is_kept, follows = is_near & (wanted >= 0) & (wanted < length), is_near & (wanted == -1)
        has_changed = delay_bit(m, changes, 2, name="has_changed", reset=True)
        m.d.sync += entry.is_new.eq(has_changed & ~is_kept)
        with m.If(self.fence):
            m.d.sync += length.eq(0)
        with m.Elif(has_changed):
            m.d.sync += age.eq(Mux(is_kept, wanted, 0))
            m.d.sync += length.eq(Mux(is_kept, length, Mux(follows, length + (length != self._kept), 1)))
        found = registered(m, step, 3, name="found")
        m.d.comb += [
            entries.valid.eq(delay_bit(m, steps.valid, 3, name="is_found", reset=True)),
            entry.use.eq(found.use),
        ]
        return found.line

    def _buffer(self, m: Module, advances: Value, age: Value) -> Value:
        """A step's line, a cycle after the step, or two in block RAM."""
        is_answered = delay_bit(m, self.is_announced, 1, name="is_answered", reset=True)
        newest, tail = Signal(range(self._lines), init=self._lines - 1), Signal(range(self._lines))
        m.d.sync += [newest.eq(newest + advances), tail.eq(tail + is_answered)]
        attrs = {"no_rw_check": 1} if self._is_in_block_ram else {"ram_style": "distributed"}
        m.submodules.lines = entries = Memory(shape=len(self.answer), depth=self._lines, init=[], attrs=attrs)
        write = entries.write_port()
        read = entries.read_port(domain="sync" if self._is_in_block_ram else "comb")
        m.d.comb += [
            write.en.eq(is_answered),
            write.addr.eq(tail),
            write.data.eq(self.answer),
            read.addr.eq(newest - delay(m, age, 1, name="age") if len(age) else newest),
        ]
        return read.data

    def _word(self, m: Module, line: Value, use: Any, is_step: Value) -> tuple[Value, int]:
        """A step's response, and the cycles from the step to it."""
        granule, lag = self._port.granule, 1 + self._is_in_block_ram
        place = delay(m, use.place, lag, name="offset")
        if not self._port.straddles:
            return align(line, Cat(Const(0, exact_log2(granule)), place), granule), lag
        # `line` follows the queue's head, also while that waits.
        current = held(m, line, delay_bit(m, is_step, lag, name="is_shown", reset=False), name="current")
        changes = delay_bit(m, is_step & use.changes_line, lag, name="changes", reset=False)
        older, bits = held(m, current, changes, name="older"), 8 * granule
        has_two = delay(m, use.has_two, lag, name="has_two")
        is_older = delay(m, Cat(has_two & (place <= k) for k in range(1 << len(place))), 1, name="is_older")
        merged = Cat(
            Mux(is_old, older.word_select(k, bits), current.word_select(k, bits))
            for k, is_old in enumerate(is_older)
        )
        places = delay(m, place, 2, name="rotation")
        word = rotate_down(m, delay(m, merged, 1, name="merged"), places, bits, self._port.width)
        return word, lag + 2 + shifter_cycles(len(place))
