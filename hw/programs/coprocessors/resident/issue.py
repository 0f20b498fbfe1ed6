"""Turns queued instructions into beats, and issues each as soon as what it reads has been written.

So an instruction starts while those before it are still in the pipeline, and nothing stalls after issue.
"""

from typing import Any, NamedTuple

from amaranth import hdl
from amaranth.hdl import Cat, Const, Module, Mux, Signal
from amaranth.lib import data
from amaranth.lib.memory import Memory

from tailrace.hw.fabric.streams import held
from tailrace.hw.programs.coprocessors.resident.encoding import field_widths, scalar_widths
from tailrace.hw.programs.coprocessors.resident.instructions import File
from tailrace.hw.programs.coprocessors.resident.plan import TRACKED, Plan
from tailrace.hw.programs.device.ports import CALLER_BITS

STAMP_BITS = 16
"""Of a write's number. A stamp that is so old that it looks new costs a wait, and nothing worse."""
KEY_BITS = {File.MEMORY: 8, File.LEFT: 6, File.RIGHT: 6, File.OPERAND: 6, File.ANSWER: 1}
"""The low bits of an address that a scoreboard tells apart."""


def instruction_layout(plan: Plan) -> data.StructLayout:
    """Of a queued instruction, and of a beat."""
    scalars = {f"scalar{at}": width for at, width in enumerate(scalar_widths(plan))}
    return data.StructLayout(field_widths(plan)._asdict() | scalars | {"caller": CALLER_BITS})


class Beats(NamedTuple):
    """A beat that `waits` is issued when it `goes`. It `begins` its instruction, or `starts_row` of tiles."""

    goes: hdl.Value
    beat: Any
    waits: hdl.Value
    begins: hdl.Value
    starts_row: hdl.Value
    is_empty: hdl.Value


class _Scoreboard:
    """Keeps the reads of one file behind its writes, and those in order.

    A beat is looked up as it `enters`, and then waits to be issued. Writes are numbered by stamps, and
    a table has the latest for each address.
    """

    def __init__(self, m: Module, plan: Plan, file: File, enters: hdl.Value) -> None:
        self._m, self._plan, self._file, self._enters = m, plan, file, enters
        self._name = file.name.lower()
        self._table = Memory(
            shape=STAMP_BITS, depth=1 << KEY_BITS[file], init=[], attrs={"ram_style": "distributed"}
        )
        m.submodules[f"{self._name}_stamps"] = self._table
        self._issues, self._lands = Signal(name=f"{self._name}_issues"), Signal(name=f"{self._name}_lands")
        self._remaining = Signal(range(plan.longest + 1), name=f"{self._name}_remaining")

    def read(self, address: hdl.Value, reads: hdl.Value) -> hdl.Value:
        """Gives whether the waiting beat may read."""
        m, port = self._m, self._table.read_port(domain="comb")
        following = Signal(STAMP_BITS, init=1, name=f"{self._name}_following")
        owed = Signal(STAMP_BITS, name=f"{self._name}_owed", reset_less=True)
        is_idle = Signal(init=1, name=f"{self._name}_is_idle")
        m.d.comb += port.addr.eq(address)
        m.d.sync += [
            following.eq(following + self._lands),
            owed.eq(Mux(self._enters, port.data - following, owed) - self._lands),
            is_idle.eq((self._remaining <= 1) & ~self._issues),
        ]
        return owed[-1] | is_idle | ~held(m, reads, self._enters, name=f"{self._name}_will_read")

    def write(self, now: Any, writes: hdl.Value, beat: Any, goes: hdl.Value) -> hdl.Value:
        """Gives whether the waiting `beat` would land after all earlier ones. The next is entering `now`."""
        m, port, remaining = self._m, self._table.write_port(), self._remaining
        stamp = Signal(STAMP_BITS, init=1, name=f"{self._name}_stamp")
        due = Signal(self._plan.longest, name=f"{self._name}_due")
        will_write = held(m, writes, self._enters, name=f"{self._name}_will_write")
        m.d.comb += [
            self._issues.eq(goes & will_write),
            port.en.eq(self._enters & writes),
            port.addr.eq(now.write),
            port.data.eq(stamp),
            self._lands.eq(due[self._plan.read_stage(self._file)]),
        ]
        m.d.sync += [stamp.eq(stamp + port.en), due.eq(due[1:]), remaining.eq(remaining - remaining.any())]
        with m.If(self._issues):
            m.d.sync += [
                due.eq(due[1:] | Cat(beat.latency == k + 1 for k in range(len(due)))),
                remaining.eq(beat.latency),
            ]
        is_later = Signal(name=f"{self._name}_is_later", reset_less=True)
        follows = Mux(self._issues, beat.latency <= now.latency, remaining <= now.latency + 1)
        m.d.sync += is_later.eq(
            Mux(self._enters, ~writes | follows, is_later | (remaining <= beat.latency + 1))
        )
        return is_later


def issue(m: Module, plan: Plan, queue: Any) -> Beats:
    """The beats of a stream of instructions."""
    goes, is_waiting, enters = Signal(name="issues"), Signal(name="beat_waits"), Signal(name="beat_enters")
    valid, now, begins, starts_row = _walk(m, plan, queue, ~is_waiting | goes)
    beat: Any = instruction_layout(plan)(held(m, now.as_value(), enters, name="beat"))
    outer, inner = now.outer_top[plan.side_bits :], now.inner_top[plan.side_bits :]
    read_at = {File.MEMORY: now.read, File.LEFT: outer, File.RIGHT: inner, File.OPERAND: outer}
    conditions = [is_waiting]
    for at, file in enumerate(TRACKED):
        if targets := [number for number, x in enumerate(plan.units.written) if x.file is file]:
            scoreboard = _Scoreboard(m, plan, file, enters)
            writes = now.target.matches(*targets) & (now.is_update | now.inner_more[-1])
            conditions += [scoreboard.read(read_at[file], now.uses[at])] if file in read_at else []
            conditions.append(scoreboard.write(now, writes, beat, goes))
    m.d.comb += [goes.eq(Cat(conditions).all()), enters.eq(valid & (~is_waiting | goes))]
    m.d.sync += is_waiting.eq(enters | is_waiting & ~goes)
    flags = held(m, Cat(begins, starts_row), enters, name="beat_flags")
    return Beats(goes, beat, is_waiting, flags[0], flags[1], ~(queue.valid | valid | is_waiting))


def _walk(m: Module, plan: Plan, queue: Any, ready: hdl.Value) -> tuple[Signal, Any, Signal, Signal]:
    """Gives whether there is a beat, its fields, and whether it is the first of all, and of its row."""
    valid, side = Signal(name="walks"), plan.side
    now: Any = Signal(instruction_layout(plan), name="walked", reset_less=True)
    begins, starts_row = Signal(name="begins", reset_less=True), Signal(name="starts_row", reset_less=True)
    row_read = Signal.like(now.read, name="next_row_read", reset_less=True)
    row_start = Signal(2 * plan.index_bits, name="row_start", reset_less=True)
    given, ends_row = queue.payload, now.inner_more[-1]

    def move(read: hdl.Value, write: hdl.Value) -> list[Any]:
        return [now.read.eq(read), now.write.eq(Mux(now.is_update, read, write))]

    m.d.comb += queue.ready.eq(~valid | ready & ends_row & now.outer_more[-1])
    with m.If(queue.ready):
        m.d.sync += [valid.eq(queue.valid), now.eq(given), Cat(begins, starts_row).eq(Const(3))]
        m.d.sync += [row_read.eq(given.read), row_start.eq(Cat(given.inner_top, given.inner_more))]
    with m.Elif(ready & ends_row):
        m.d.sync += [
            *move(row_read + now.outer_step, now.write + now.write_step),
            row_read.eq(row_read + now.outer_step),
            now.outer_top.eq(now.outer_top + side),
            now.outer_more.eq(now.outer_more - side),
            Cat(now.inner_top, now.inner_more).eq(row_start),
            Cat(begins, starts_row).eq(Const(2)),
        ]
    with m.Elif(ready):
        m.d.sync += [
            *move(now.read + now.inner_step, now.write),
            now.inner_top.eq(now.inner_top + side),
            now.inner_more.eq(now.inner_more - side),
            Cat(begins, starts_row).eq(Const(0)),
        ]
    return valid, now, begins, starts_row
