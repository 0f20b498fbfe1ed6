"""From a circuit to cells with stages: map it, time its cells, and schedule them."""

from collections import Counter, defaultdict
from functools import cached_property
from itertools import accumulate, chain
from numbers import Integral
from statistics import median_high

from tailrace.cores.errors import InputError
from tailrace.cores.graph.circuit import Circuit
from tailrace.cores.graph.mapping import map_to_part
from tailrace.cores.graph.netlist import BITWISE, ONE, Bits, Cell, Netlist, nets_of
from tailrace.cores.graph.schedule import Problem, Task, Value, schedule
from tailrace.cores.graph.timing import Timing
from tailrace.cores.graph.word import Op

LONGEST_PINNED_LATENCY = 100_000


class Staging:
    """A circuit pipelined for a part and clock. Its arguments enter stage 0; its results are registered.

    `latency` is the least that the clock allows, unless a greater one is asked for.
    """

    def __init__(self, circuit: Circuit, timing: Timing, latency: int | None = None) -> None:
        self.timing = timing
        self.netlist = Netlist(map_to_part(circuit, timing), logic_in_adders=timing.family.logic_in_adders)
        self._readers: dict[Cell, set[Cell | None]] = defaultdict(set)
        for reader in [*self.netlist.cells, None]:
            for net in reader.nets_read if reader else nets_of(self.netlist.results.values()):
                self._readers[self.netlist.driver[net]].add(reader)
        groups = self._groups()
        # A clocked cell is two tasks: the way into its memory, and the read.
        ends = accumulate(1 + self.is_clocked(group[0]) for group in groups)
        self._task_of = {cell: end - 1 for group, end in zip(groups, ends, strict=True) for cell in group}
        self.problem = self._problem(groups)
        least = self.problem.earliest[-1]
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

    @cached_property
    def stages(self) -> list[int]:
        """The stage of each task of the `problem`."""
        return schedule(self.problem, self.latency)

    def stage(self, cell: Cell) -> int:
        """The stage in which the cell's output appears."""
        return self.stages[self._task_of[cell]]

    def is_clocked(self, cell: Cell) -> bool:
        """Whether the cell reads its operands one stage before that."""
        return cell.op is Op.LOOKUP and self.timing.is_memory(cell.detail)

    def _groups(self) -> list[list[Cell]]:
        """Cells that share a stage, the last first: an adder and the logic that fits in its LUTs."""
        absorbed: dict[Cell, list[Cell]] = {}
        for cell in self.netlist.cells:
            if cell.op is Op.ADD and self.timing.family.logic_in_adders:
                a, b, carry = cell.operands
                on_a, on_b = self._absorbable(cell, a), self._absorbable(cell, b)
                if on_a and not on_b:
                    cell.operands = [b, a, carry]  # only the second operand passes through the LUT alone
                if self._task([cell, *(on_b or on_a)]).delay <= self.timing.budget:
                    absorbed[cell] = on_b or on_a
        taken = set(chain.from_iterable(absorbed.values()))
        return [[cell, *absorbed.get(cell, [])] for cell in self.netlist.cells if cell not in taken]

    def _absorbable(self, adder: Cell, operand: Bits) -> list[Cell]:
        spare = self.timing.family.lut_inputs - 2
        logic: list[Cell] = []
        pending = [(adder, operand)]
        while pending:
            reader, bits = pending.pop()
            drivers = Counter(self.netlist.driver[net] for net in sorted(nets_of([bits])))
            for cell, count in drivers.most_common(1):
                is_logic = cell.op in BITWISE or (cell.op is Op.LOOKUP and not self.is_clocked(cell))
                is_private = count > 1 and self._readers[cell] == {reader} and cell not in logic
                if is_logic and is_private and not cell.static and _inputs(cell) - 1 <= spare:
                    spare -= _inputs(cell) - 1
                    logic.append(cell)
                    pending += [(cell, column) for column in cell.columns if cell.op in BITWISE]
        return logic

    def _task(self, group: list[Cell]) -> Task:
        cell, timing = group[0], self.timing
        loads = max(_loads(member) for member in group)
        if cell.op is Op.INPUT:
            return Task(0.0)
        if cell.op is Op.ADD:
            return Task(timing.adder(cell.width) + timing.broadcast(loads))
        if cell.op is Op.MULTIPLY:
            return Task(timing.family.delays.multiplier)
        if cell.op is Op.LESS and len(cell.nets_read) > timing.family.lut_inputs:
            return Task(timing.adder(len(cell.operands[0])))
        if cell.op in (Op.ANY, Op.LESS):
            packed = timing.reduction(len(cell.nets_read))
        elif cell.op is Op.LOOKUP:
            packed = timing.lut_table(_inputs(cell), cell.width)
        else:
            packed = timing.logic(_inputs(cell), loads)
        return Task(max(packed, timing.family.delays.lut + timing.broadcast(loads)), packed=packed)

    def _problem(self, groups: list[list[Cell]]) -> Problem:
        tasks: list[Task] = []
        consumers: dict[int, list[int]] = defaultdict(list)
        delays = self.timing.family.delays

        def sources(nets: set[int], consumer: int) -> tuple[int, ...]:
            for net in sorted(nets):
                consumers[net].append(consumer)
            return tuple(sorted({self._task_of[self.netlist.driver[net]] for net in nets}))

        def add_clocked(nets: set[int], delay: float) -> None:
            tasks.append(Task(delays.memory_entry, sources(nets, len(tasks) + 1)))
            tasks.append(Task(delay, (len(tasks) - 1,), clocked=True))

        for group in groups:
            nets = {net for cell in group for net in cell.nets_read if self.netlist.driver[net] not in group}
            if group[0].op is Op.STATE:
                tasks.append(Task(0.0, feedback=sources(nets, len(tasks))))
            elif self.is_clocked(group[0]):
                add_clocked(nets, delays.block_ram)
            else:
                tasks.append(self._task(group)._replace(reads=sources(nets, len(tasks))))
        add_clocked(nets_of(self.netlist.results.values()), 0.0)  # results may go into a queue's memory
        lifetimes = Counter(
            (self._task_of[self.netlist.driver[net]], tuple(readers))
            for net, readers in consumers.items()
            if not self.netlist.driver[net].static
        )
        values = [Value(bits, producer, readers) for (producer, readers), bits in lifetimes.items()]
        return Problem(tasks, values, self.timing.budget)


def _inputs(cell: Cell) -> int:
    """How many bits a typical bit of a logic cell depends on."""
    if cell.op is Op.LOOKUP:
        return len(cell.operands[0])
    counts = (len(nets_of([position])) for position in zip(*cell.columns, strict=True))
    variable = median_high([count for count in counts if count] or [0])
    return variable + (len(cell.operands[0]) if cell.op is Op.CHOOSE else 0)


def _loads(cell: Cell) -> int:
    """The most bits of a cell that depend directly on one net."""
    if cell.op in (Op.CHOOSE, Op.LOOKUP):
        return cell.width
    if cell.op not in (*BITWISE, Op.ADD):
        return 1
    return max(Counter(bit for bits in cell.operands for bit in bits if bit > ONE).values(), default=1)
