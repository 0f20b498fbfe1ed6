"""Steps through a schedule in memory, one address a cycle and with no gap between entries."""

from amaranth.hdl import Module, Signal
from amaranth.lib import data, wiring
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out
from amaranth.utils import ceil_log2

from tailrace.hw.patterns.pairs.commands import RUN_FLAGS


class Sequencer(wiring.Component):
    """Expands the schedule's entries into one `step` a cycle.

    `write` stores `entry` at `address`, and `start` begins there. `step` is registered: it is a `Run` of one
    address, or has no flag set. A step that `replies` waits for `room` in the output queue, and raises
    `reserves` a cycle before it appears.
    """

    def __init__(self, run: data.StructLayout, depth: int, *, claims_reply: bool) -> None:
        self._depth, self._claims_reply = 1 << ceil_log2(depth), claims_reply
        super().__init__(
            {
                "address": In(range(depth)),
                "entry": In(run),
                "write": In(1),
                "start": In(1),
                "room": In(1),
                "reserves": Out(1),
                "step": Out(run),
                "replies": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, layout = Module(), self.entry.shape()
        m.submodules.schedule = schedule = Memory(
            shape=layout, depth=self._depth, init=[], attrs={"no_rw_check": 1}
        )
        write, read = schedule.write_port(), schedule.read_port()
        m.d.comb += [write.addr.eq(self.address), write.data.eq(self.entry), write.en.eq(self.write)]

        # Three stages, each with a flag: the address to fetch, the entry in a register, and the run.
        fetching, is_fetched, is_waiting, is_running = (
            Signal(name=name) for name in ("fetching", "fetched", "waiting", "running")
        )
        pointer = Signal.like(read.addr, name="pointer", reset_less=True)
        waiting, run = (Signal(layout, name=name, reset_less=True) for name in ("following", "run"))
        left = Signal(
            range(-1, 1 << len(run.length)), reset_less=True
        )  # steps after the next; -1 in the last
        replies = Signal(reset_less=True)
        steps = is_running & (self.room | ~replies)
        begins = ~is_running | steps & left[-1]
        advances = ~is_waiting | begins

        m.d.comb += [read.addr.eq(pointer), read.en.eq(advances), self.reserves.eq(steps & replies)]
        m.d.sync += [self.step.eq(run), self.replies.eq(self.reserves)]
        with m.If(steps):
            m.d.sync += [
                run.start.eq(run.start + 1),
                run.kept.eq(run.kept + 1),
                run.opens.eq(0),
                left.eq(left - 1),
            ]
        with m.Else():
            m.d.sync += [self.step[name].eq(0) for name in RUN_FLAGS]
        with m.If(begins):
            gives = waiting.emits & (~waiting.claims | self._claims_reply)
            m.d.sync += [
                is_running.eq(is_waiting),
                run.eq(waiting),
                left.eq(waiting.length - 2),
                replies.eq(gives | waiting.ends),
            ]
        with m.If(advances):
            m.d.sync += [
                is_fetched.eq(fetching),
                is_waiting.eq(is_fetched),
                waiting.eq(read.data),
                pointer.eq(pointer + 1),
            ]
        with m.If(begins & is_waiting & waiting.ends):
            m.d.sync += [fetching.eq(0), is_fetched.eq(0), is_waiting.eq(0)]
        with m.If(self.start):
            m.d.sync += [fetching.eq(1), pointer.eq(self.address)]
        return m
