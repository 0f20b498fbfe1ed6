"""From a netlist to the scheduler's problem: which cells share a stage, and how long each takes."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import chain
from statistics import median_high

from tailrace.cores.graph.dsp import MOST_REGISTERS
from tailrace.cores.graph.netlist import BITWISE, ONE, Bits, Cell, Netlist, nets_of
from tailrace.cores.graph.schedule import Problem, Task, Value
from tailrace.cores.graph.timing import Timing
from tailrace.cores.graph.word import Op


class Tasks:
    """The `problem`, the task that gives each cell's `output`, and the tasks `inside` each DSP.

    Synthesis moves the registers beside a DSP into it. So the wire to a DSP counts for the cell that drives
    it, and the wire from a DSP for the cell that reads it, whatever stages they get.
    """

    def __init__(self, netlist: Netlist, timing: Timing) -> None:
        self._netlist, self._timing, self._delays = netlist, timing, timing.family.delays
        self.output: dict[Cell, int] = {}
        self.inside: dict[Cell, tuple[int, int]] = {}  # the first task, and the multiplier's
        self._tasks: list[Task] = []
        self._consumers: dict[int, list[int]] = defaultdict(list)
        self._readers: dict[Cell, set[Cell | None]] = defaultdict(set)
        self._feeds_dsp: set[Cell] = set()
        self._far_from_dsp: set[Cell] = set()  # too slow for that wire, which then gets a stage of its own
        for reader in [*netlist.cells, None]:
            for cell in self._drivers(reader.nets_read if reader else nets_of(netlist.results.values())):
                self._readers[cell].add(reader)
                if (
                    reader
                    and reader.op is Op.MULTIPLY
                    and cell.op is not Op.MULTIPLY
                    and cell.loop in (None, reader.loop)
                ):
                    self._feeds_dsp.add(cell)
        self.problem = self._problem()

    def _drivers(self, nets: Iterable[int]) -> list[Cell]:
        return sorted(set(map(self._netlist.driver.__getitem__, nets)), key=lambda cell: cell.first_net)

    def _problem(self) -> Problem:
        tasks, driver = self._tasks, self._netlist.driver
        for group in self._groups():
            cell, first = group[0], len(tasks)
            entry = self._delays.dsp_entry * (cell in self._feeds_dsp)
            if cell.op in (Op.INPUT, Op.STATE):
                tasks.append(Task(0.0))
            elif cell.op is Op.MULTIPLY:
                self._add_dsp(cell)
            elif is_clocked(cell, self._timing):
                self._add_clocked(cell.nets_read, self._delays.block_ram + entry)
            else:
                nets = {net for member in group for net in member.nets_read if driver[net] not in group}
                task = self._task(group)
                if entry and task.delay + entry > self._timing.budget and cell.loop is None:
                    self._far_from_dsp.add(cell)
                    entry = 0
                packed = None if task.packed is None else task.packed + entry
                self._add(task._replace(delay=task.delay + entry, packed=packed), nets, loop=cell.loop)
                self._hold(nets)
            if self._timing.spare and cell.loop is None:
                tasks[first:] = map(self._with_margin, tasks[first:])
            self.output |= dict.fromkeys(group, len(tasks) - 1)
        for cell in self._netlist.cells:
            if cell.op is Op.STATE:
                writers = sorted({self.output[writer] for writer in self._drivers(cell.nets_read)})
                tasks[self.output[cell]] = Task(0.0, feedback=tuple(writers))
                self._hold(cell.nets_read, self.output[cell])
        self._add_clocked(nets_of(self._netlist.results.values()), 0.0)  # they may go into a queue's memory
        lifetimes = Counter(
            (self.output[driver[net]], tuple(readers))
            for net, readers in self._consumers.items()
            if not driver[net].static
        )
        values = [Value(bits, producer, readers) for (producer, readers), bits in lifetimes.items()]
        return Problem(tasks, values, self._timing.budget)

    def _with_margin(self, task: Task) -> Task:
        """Slower, so that tasks which fill a stage leave the `spare` time, as far as each still fits one."""
        budget = self._timing.budget
        factor = budget / (budget - self._timing.spare)

        def slower(delay: float) -> float:
            return max(min(delay * factor, budget), delay)

        packed = None if task.packed is None else slower(task.packed)
        wire = min(task.wire * factor, task.wire + slower(task.delay) - task.delay)
        return task._replace(delay=slower(task.delay), packed=packed, wire=wire)

    def _add(
        self,
        task: Task,
        nets: set[int],
        *,
        cascades: bool = False,
        loop: int | None = None,
        is_dsp: bool = False,
    ) -> int:
        """A task that reads these nets, and pays for the way out of any DSP that drives them.

        One in a `loop` has no time to spare for a DSP outside it.
        """
        reads, way_out = set(task.reads), 0.0
        for source in self._drivers(nets):
            number = self.output[source]
            if source.op is Op.MULTIPLY:
                # If that is too much for one stage, it waits for a register that takes some of it away.
                delays = self._ways_out(source, cascades=cascades)
                spare = self._timing.budget - task.delay if loop in (None, source.loop) else 0
                fits = (k for k, delay in enumerate(delays) if delay <= spare)
                choice = next(fits, delays.index(0))
                way_out = max(way_out, delays[choice])
                number = self._after_registers(number, choice + 1 if choice else 0)
            elif is_dsp and source in self._far_from_dsp:
                number = self._after_registers(number, MOST_REGISTERS.a + 1)
            reads.add(number)
        self._tasks.append(task._replace(delay=task.delay + way_out, reads=tuple(sorted(reads))))
        return len(self._tasks) - 1

    def _after_registers(self, task: int, count: int) -> int:
        """A task without delay that comes at least `count` stages after that one."""
        for _ in range(count):
            self._tasks.append(Task(0.0, (task,), clocked=1))
            task = len(self._tasks) - 1
        return task

    def _ways_out(self, dsp: Cell, *, cascades: bool = False) -> list[float]:
        """The delay from a DSP after at most one register, after two, and so on until there is none.

        The first register after a bare product is M, which still has the post-adder behind it.
        """
        wire = 0.0 if cascades else self._delays.dsp_exit
        return [wire, 0.0] if dsp.operands[3] else [self._delays.post_adder + wire, wire, 0.0]

    def _hold(self, nets: set[int], consumer: int | None = None) -> None:
        """These nets need registers as far as that task, by default the newest."""
        for net in sorted(nets):
            self._consumers[net].append(len(self._tasks) - 1 if consumer is None else consumer)

    def _add_clocked(self, nets: set[int], delay: float) -> None:
        """The way into a memory, and the read."""
        entry = self._add(Task(self._delays.memory_entry), nets)
        self._tasks.append(Task(min(delay, self._timing.budget), (entry,), clocked=1))
        self._hold(nets)

    def _add_dsp(self, cell: Cell) -> None:
        """A task each for the pre-adder, the multiplier and the post-adder, as far as it uses them."""
        delays, (a, b, d, c) = self._delays, cell.operands

        def add(delay: float, ports: list[Bits], *reads: int, cascades: bool = False) -> int:
            entry = delays.dsp_entry * (not cascades)  # for a register that synthesis leaves in the fabric
            task = Task(min(delay + entry, self._timing.budget), reads)
            task = task._replace(wire=max(task.delay - delay, 0))
            return self._add(task, nets_of(ports), cascades=cascades, is_dsp=True)

        if d:
            first = add(delays.pre_adder, [a, d])
            multiplier = add(self._timing.multiplier, [b], first)
        else:
            first = multiplier = add(self._timing.multiplier, [a, b])
        if c:
            add(delays.post_adder, [c], multiplier, cascades=self._is_cascaded(cell))
        # A loop's register, or another DSP, may take the place of its last register.
        readers = [reader for reader in self._readers[cell] if reader]
        multiplied = nets_of(
            bits for other in readers if other.op is Op.MULTIPLY for bits in other.operands[:3]
        )
        if any(reader.op is Op.STATE for reader in readers) or (c and cell in self._drivers(multiplied)):
            last = self._tasks.pop()
            self._tasks.append(last._replace(delay=last.delay + self._ways_out(cell)[0]))
        self.inside[cell] = first, multiplier
        self._hold(cell.nets_read)

    def _is_cascaded(self, dsp: Cell) -> bool:
        """Whether its addend comes through the cascade. Yosys infers none within a product that wraps."""
        wraps = dsp.width < dsp.detail.product_width
        return dsp.detail.cascade is not None and not (wraps and self._timing.family.packs_dsps)

    def _groups(self) -> list[list[Cell]]:
        """Cells that share a stage, the last first: an adder and the logic that fits in its LUTs."""
        absorbed: dict[Cell, list[Cell]] = {}
        for cell in self._netlist.cells:
            if cell.op is Op.ADD and self._timing.family.logic_in_adders:
                a, b, carry = cell.operands
                on_a, on_b = self._absorbable(cell, a), self._absorbable(cell, b)
                if on_a and not on_b:
                    cell.operands = [b, a, carry]  # only the second operand passes through the LUT alone
                if self._task([cell, *(on_b or on_a)]).delay <= self._timing.budget:
                    absorbed[cell] = on_b or on_a
        taken = set(chain.from_iterable(absorbed.values()))
        return [[cell, *absorbed.get(cell, [])] for cell in self._netlist.cells if cell not in taken]

    def _absorbable(self, adder: Cell, operand: Bits) -> list[Cell]:
        spare = self._timing.family.lut_inputs - 2
        logic: list[Cell] = []
        pending = [(adder, operand)]
        while pending:
            reader, bits = pending.pop()
            drivers = Counter(self._netlist.driver[net] for net in sorted(nets_of([bits])))
            for cell, count in drivers.most_common(1):
                is_logic = cell.op in BITWISE or (cell.op is Op.LOOKUP and not is_clocked(cell, self._timing))
                is_private = count > 1 and self._readers[cell] == {reader} and cell not in logic
                if is_logic and is_private and not cell.static and _inputs(cell) - 1 <= spare:
                    spare -= _inputs(cell) - 1
                    logic.append(cell)
                    pending += [(cell, column) for column in cell.columns if cell.op in BITWISE]
        return logic

    def _is_steered_from_outside(self, choice: Cell) -> bool:
        """Whether it is in a loop that its index, with all its loads, is no part of."""
        sources = self._drivers(nets_of(choice.operands[:1]))
        return choice.loop is not None and all(source.loop != choice.loop for source in sources)

    def _task(self, group: list[Cell]) -> Task:
        cell, timing = group[0], self._timing
        loads = max(_loads(member) for member in group)
        if cell.op is Op.ADD:
            return Task(timing.adder(cell.width) + timing.broadcast(loads))
        if cell.op is Op.LESS and len(cell.nets_read) > timing.family.lut_inputs:
            return Task(timing.adder(len(cell.operands[0])))
        if cell.op in (Op.ANY, Op.LESS):
            packed = timing.reduction(len(cell.nets_read))
        elif cell.op is Op.LOOKUP:
            packed = timing.lut_table(_inputs(cell), cell.width)
        elif cell.op is Op.CHOOSE and self._is_steered_from_outside(cell):
            packed, wire = timing.logic(_inputs(cell)), timing.broadcast(loads)
            return Task(max(packed, self._delays.lut) + wire, packed=packed, wire=wire)
        else:
            packed = timing.logic(_inputs(cell), loads)
        return Task(max(packed, self._delays.lut + timing.broadcast(loads)), packed=packed)


def is_clocked(cell: Cell, timing: Timing) -> bool:
    """Whether the cell is a memory, which reads its operands a stage before its output appears."""
    return cell.op is Op.LOOKUP and timing.is_memory(cell.detail)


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
