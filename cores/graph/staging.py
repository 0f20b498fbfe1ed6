"""From a circuit to cells with stages: map it, time its cells, and schedule them."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from numbers import Integral
from typing import NamedTuple

from tailrace.cores.errors import InputError
from tailrace.cores.graph.circuit import Circuit
from tailrace.cores.graph.dsp import MOST_REGISTERS, Registers
from tailrace.cores.graph.mapping import map_to_part
from tailrace.cores.graph.netlist import Bits, Cell, Netlist, nets_of
from tailrace.cores.graph.schedule import SlowLoopError, schedule
from tailrace.cores.graph.skew import skewed
from tailrace.cores.graph.tasks import Tasks, is_clocked
from tailrace.cores.graph.timing import Timing
from tailrace.cores.graph.word import Op

LONGEST_PINNED_LATENCY = 100_000
SKEWED_BITS = (32, 16, 8)


class Read(NamedTuple):
    """An operand, and the stage in which the fabric hands it to its cell."""

    bits: Bits
    stage: int


class Staging:
    """A circuit pipelined for a part and clock. Its arguments enter stage 0; its results are registered.

    `latency` is the least that the clock allows, unless a greater one is asked for.
    """

    def __init__(self, circuit: Circuit, timing: Timing, latency: int | None = None) -> None:
        self.timing = timing
        self.arrivals: dict[str, int] = {}
        self._late: dict[Cell, int] = {}
        least = self._map(circuit)
        self.latency = least if latency is None else latency
        longest = max(least, LONGEST_PINNED_LATENCY)
        if not isinstance(self.latency, Integral) or not 1 <= self.latency <= longest:
            raise InputError(
                f"latency is a number of cycles from 1 to {LONGEST_PINNED_LATENCY:,}, not {latency!r}; "
                f"this needs {least} at {timing.mhz:g} MHz"
            )
        if self.latency < least:
            raise InputError(
                f"latency {latency} is too short: this needs {least} cycles on {timing.part.name} "
                f"at {timing.mhz:g} MHz; allow more cycles, or ask for fewer MHz"
            )

    def _map(self, circuit: Circuit) -> int:
        """Makes the netlist and its tasks, with sums in pieces if need be, and gives the least latency."""
        for bits in None, *SKEWED_BITS:
            mapped = map_to_part(skewed(circuit, bits) if bits else circuit, self.timing)
            self.netlist = Netlist(mapped, self.timing.family)
            self._tasks = Tasks(self.netlist, self.timing)
            self.problem = self._tasks.problem
            with suppress(SlowLoopError):
                return self.problem.earliest[-1]
        return self.problem.earliest[-1]  # which raises

    @cached_property
    def stages(self) -> list[int]:
        """The stage of each task of the `problem`."""
        return schedule(self.problem, self.latency)

    def stage(self, cell: Cell) -> int:
        """The stage in which the cell's output appears. A DSP's has passed the registers inside it."""
        later = self.trailing_registers.get(cell, 0) + self._late.get(cell, 0)
        return self.stages[self._tasks.output[cell]] + later

    def postpone(self, names: Sequence[str]) -> None:
        """Lets these arguments enter together, in the first stage that reads any: their `arrivals`."""
        netlist = self.netlist
        words = {word for port in netlist.circuit.arguments if port.name in names for word in port.words.flat}
        cells = {cell for cell in netlist.cells if cell.op is Op.INPUT and cell.detail in words}
        reads = (read for cell in netlist.cells for read in self.reads(cell))
        stages = (
            stage for bits, stage in reads if any(netlist.driver[net] in cells for net in nets_of([bits]))
        )
        first = min(stages, default=self.latency - 1)
        self.arrivals |= dict.fromkeys(names, first)
        self._late |= dict.fromkeys(cells, first)

    def is_clocked(self, cell: Cell) -> bool:
        """Whether the cell is a memory, which reads its operands one stage before that."""
        return is_clocked(cell, self.timing)

    def age(self, cell: Cell, stage: int) -> int:
        """How many registers the cell's output passes on its way to that stage."""
        age = stage - self.stage(cell)
        return min(age, cell.op is not Op.INPUT) if cell.static else age

    def reads(self, cell: Cell) -> list[Read]:
        """One for each operand."""
        needs = self._needs(cell)
        if cell.op is not Op.MULTIPLY:
            return needs
        inside = self.registers(cell)
        return [Read(bits, stage - count) for (bits, stage), count in zip(needs, inside, strict=False)]

    def registers(self, dsp: Cell) -> Registers:
        """Those inside a DSP. It takes in all that it can of the ones beside it."""
        if not self.timing.family.accumulator:
            return Registers()
        a, b, _, c = needs = self._needs(dsp)
        driver, trailing = self.netlist.driver, self.trailing_registers[dsp]
        inputs = [
            min([most, *(self.age(driver[net], stage) for net in nets)]) if (nets := nets_of([bits])) else 0
            for (bits, stage), most in zip(needs, MOST_REGISTERS, strict=False)
        ]
        m, p = (c.stage - b.stage, trailing) if c.bits else (min(trailing, 1), trailing // 2)
        return Registers._make([*inputs, b.stage - a.stage, m, p])

    def cascades(self) -> dict[Cell, Cell]:
        """For each DSP that takes its addend along the cascade, the DSP before it."""
        after: dict[Cell, Cell] = {}
        for dsp in self._tasks.inside:
            if dsp.detail.cascade is not None and not self.registers(dsp).c:
                after.setdefault(self.netlist.driver[dsp.operands[3][0] >> 1], dsp)
        return {dsp: before for before, dsp in after.items()}

    @cached_property
    def trailing_registers(self) -> dict[Cell, int]:
        """For each DSP, how many of its registers follow the last thing that it computes."""
        netlist = self.netlist
        if not self.timing.family.accumulator or not self._tasks.inside:
            return {}
        first_read = dict.fromkeys(self._tasks.inside, self.latency - 1)
        for cell in netlist.cells:
            for bits, stage in self._needs(cell):
                for dsp in first_read.keys() & map(netlist.driver.__getitem__, nets_of([bits])):
                    first_read[dsp] = min(first_read[dsp], stage)
        return {
            dsp: min(stage - self.stages[self._tasks.output[dsp]], 1 if dsp.operands[3] else 2)
            for dsp, stage in first_read.items()
        }

    def _needs(self, cell: Cell) -> list[Read]:
        """Each operand, with the stage that computes with it."""
        last = self.stages[self._tasks.output[cell]]
        if cell.op is not Op.MULTIPLY:
            stage = last - self.is_clocked(cell)
            return [Read(bits, stage) for bits in cell.operands]
        # A DSP has one register between two of its parts. Any more go before the first.
        first, multiplier = (self.stages[task] for task in self._tasks.inside[cell])
        multiplier = max(multiplier, last - 1)
        first = max(first, multiplier - 1) if cell.operands[2] else multiplier
        return list(map(Read, cell.operands, (first, multiplier, first, last)))
