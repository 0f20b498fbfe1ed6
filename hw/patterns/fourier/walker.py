"""Steps through the instructions, and within each through its slabs, points and rows."""

import enum
from typing import Any

from amaranth.hdl import Module, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from tailrace.hw.patterns.chain.commands import Command
from tailrace.hw.patterns.chain.core import rounded_depth
from tailrace.hw.patterns.fourier.engine import ROWS, Engine, Opcode

STEP = data.StructLayout(
    dict.fromkeys(("claims", "gathers", "analyses", "weighs", "synthesises", "scatters", "emits", "ends"), 1)
    # Whether it is the last point or row of its slab, and whether the spectrum has an earlier slab's.
    | {"is_last": 1, "keeps": 1, "row": range(ROWS)}
)


class Phase(enum.IntEnum):
    """What the walker spends a cycle on."""

    IDLE = 0
    FETCH = 1  # any pause, and the next instruction's way out of its memory
    CLAIM = 2
    WEIGH = 3
    LOOKUP = 4  # a slab's way out of its memory
    POINTS = 5
    SETTLE = 6
    ROWS = 7
    END = 8


class Walker(wiring.Component):
    """From `start` on it gives a `step` a cycle, with the `address` of its point or constant.

    It reads an `instruction` at `counter` and a `slab` at `slab_number`, from memories outside it. A step
    that `replies` waits for `room` in the output queue.
    """

    def __init__(self, engine: Engine) -> None:
        self._engine, bodies = engine, engine.commands.bodies
        self._depths = depths = {command: rounded_depth(depth) for command, depth in engine.depths.items()}
        super().__init__(
            {
                "start": In(1),
                "room": In(1),
                "instruction": In(bodies[Command.RUN]),
                "slab": In(bodies[Command.SLAB]),
                "counter": Out(range(depths[Command.RUN])),
                "slab_number": Out(range(depths[Command.SLAB])),
                "address": Out(engine.commands.address_bits),
                "step": Out(STEP),
                "replies": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, engine, instruction, slab, step = Module(), self._engine, self.instruction, self.slab, self.step
        phases = Signal(len(Phase), init=1 << Phase.IDLE, name="phase")  # one-hot
        # Steps after this one, less one: negative in the last.
        left = Signal(range(-1, max(self._depths.values())), name="left", reset_less=True)
        row = Signal(range(ROWS), name="row", reset_less=True)
        is_gather, is_final, waits, keeps = (
            Signal(name=name, reset_less=True) for name in ("is_gather", "is_final", "waits", "keeps")
        )
        steps = self.room | ~waits

        def enter(phase: Phase, cycles_less_one: Any = 0, *, replies: Any = 0) -> None:
            m.d.sync += [phases.eq(1 << phase), left.eq(cycles_less_one - 1), waits.eq(replies)]

        def constants(phase: Phase) -> None:
            enter(phase, instruction.count_less_one)
            m.d.sync += [self.address.eq(instruction.start), row.eq(0)]

        def points() -> None:
            enter(Phase.POINTS, slab.count_less_one, replies=instruction.emits)
            m.d.sync += self.address.eq(slab.start)

        def next_instruction() -> None:
            enter(Phase.FETCH, instruction.pause + (engine.lookup_cycles - 1))
            m.d.sync += self.counter.eq(self.counter + 1)

        def next_slab() -> None:
            with m.If(is_final):
                next_instruction()
            with m.Else():
                enter(Phase.LOOKUP, engine.lookup_cycles - 1)
                m.d.sync += self.slab_number.eq(self.slab_number + 1)

        def after(phase: Phase) -> Any:
            return m.If(phases[phase] & left[-1] & steps)

        m.d.sync += is_final.eq(self.slab_number == instruction.last)
        with m.If(steps):
            m.d.sync += [left.eq(left - 1), self.address.eq(self.address + 1), row.eq(row + 1)]
        with after(Phase.FETCH):
            m.d.sync += [
                self.slab_number.eq(instruction.first),
                is_gather.eq(instruction.opcode == Opcode.GATHER),
            ]
            with m.If(instruction.opcode == Opcode.CLAIM):
                enter(Phase.CLAIM)
            with m.Elif(instruction.opcode == Opcode.WEIGH):
                constants(Phase.WEIGH)
            with m.Elif(instruction.opcode == Opcode.END):
                enter(Phase.END, replies=1)
            with m.Else():
                enter(Phase.LOOKUP, engine.lookup_cycles - 1)
        with after(Phase.CLAIM):
            m.d.sync += keeps.eq(0)
            next_instruction()
        with after(Phase.WEIGH):
            next_instruction()
        with after(Phase.LOOKUP):
            with m.If(is_gather):
                points()
            with m.Else():
                constants(Phase.ROWS)
        with after(Phase.POINTS):
            with m.If(is_gather & slab.closes):
                enter(Phase.SETTLE, engine.settling_cycles - 1)
            with m.Else():
                next_slab()
        with after(Phase.SETTLE):
            with m.If(is_gather):
                constants(Phase.ROWS)
            with m.Else():
                points()
        with after(Phase.ROWS):
            with m.If(is_gather):
                m.d.sync += keeps.eq(1)
                next_slab()
            with m.Else():
                enter(Phase.SETTLE, engine.settling_cycles - 1)
        with after(Phase.END):
            enter(Phase.IDLE)
        with m.If(self.start):
            enter(Phase.FETCH, engine.lookup_cycles - 1)
            m.d.sync += self.counter.eq(0)

        m.d.comb += [
            step.claims.eq(phases[Phase.CLAIM]),
            step.gathers.eq(phases[Phase.POINTS] & is_gather),
            step.analyses.eq(phases[Phase.ROWS] & is_gather),
            step.weighs.eq(phases[Phase.WEIGH]),
            step.synthesises.eq(phases[Phase.ROWS] & ~is_gather),
            step.scatters.eq(phases[Phase.POINTS] & ~is_gather & steps),
            step.emits.eq(step.scatters & waits),
            step.ends.eq(phases[Phase.END] & steps),
            step.is_last.eq(left[-1]),
            step.keeps.eq(keeps),
            step.row.eq(row),
            self.replies.eq(step.emits | step.ends),
        ]
        return m
