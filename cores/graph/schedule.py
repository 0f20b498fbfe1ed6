"""Give each task a pipeline stage, with the least latency and then the fewest register bits.

The first pass puts each task as early as it can go, which fixes the latency. Timing then becomes
difference constraints between stages, and a linear program minimises the register bits (Cong and
Zhang, "An Efficient and Versatile Scheduling Algorithm Based on SDC Formulation"). It is solved for
one window of tasks at a time, which is exact for a small kernel and takes linear time for a large one.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import highspy
import numpy as np

from tailrace.cores.errors import InputError

WINDOW = 800


class Task(NamedTuple):
    """Work that must stay within one stage. Tasks refer to each other by their place in the list."""

    delay: float
    reads: tuple[int, ...] = ()  # earlier tasks; with none, and no feedback, it is an input in stage 0
    clocked: int = 0  # it reads this many stages before its own; a memory, one
    feedback: tuple[int, ...] = ()  # it is a register that these tasks write within its stage
    packed: float | None = None  # it is logic, and takes only this long straight after other logic
    wire: float = 0.0  # the part of `delay` that counts only where its path starts at a register

    def delay_after(self, source: "Task") -> float:
        """Its delay when it shares a stage with that task, which it reads."""
        return self.delay - self.wire if self.packed is None or source.packed is None else self.packed


class Value(NamedTuple):
    """Bits that need a register in each stage from their producer to their last consumer."""

    bits: int
    producer: int
    consumers: tuple[int, ...]


class SlowLoopError(InputError):
    """The logic from a register back to itself does not fit one stage."""


class Gap(NamedTuple):
    """The stage of `later` is at least `stages` beyond that of `earlier`."""

    earlier: int
    later: int
    stages: int


@dataclass(frozen=True)
class Problem:
    """Tasks in an order that puts producers first. The last one takes the results."""

    tasks: Sequence[Task]
    values: Sequence[Value]
    budget: float

    @cached_property
    def earliest(self) -> list[int]:
        """Each task's first possible stage. The last is the least latency."""
        loops = [(number, task) for number, task in enumerate(self.tasks) if task.feedback]
        floor = [0] * len(self.tasks)
        # A register moves to the stage that computes its next value, and takes its readers along.
        # Each pass settles a loop, or shortens what it waits for.
        for _ in range(4 * len(loops) + 1):
            stages = self._earliest_from(floor)
            for number, task in loops:
                floor[number] = max(stages[writer] for writer in task.feedback)
            if all(floor[number] <= stages[number] for number, _ in loops):
                return stages
        raise SlowLoopError("a running sum cannot be updated in one cycle at this clock; ask for fewer MHz")

    def _earliest_from(self, floor: Sequence[int]) -> list[int]:
        ready: list[tuple[int, float]] = []  # the stage, and the time within it
        for task, least in zip(self.tasks, floor, strict=True):
            stage = max([least, *(ready[source][0] for source in task.reads)])
            chained = [source for source in task.reads if ready[source][0] == stage and ready[source][1]]
            time = max([task.delay, *(ready[k][1] + task.delay_after(self.tasks[k]) for k in chained)])
            if task.clocked or (chained and time > self.budget):
                stage, time = stage + max(task.clocked, 1), task.delay
            ready.append((stage, time))
        return [stage for stage, _ in ready]

    def gaps(self) -> Iterator[Gap]:
        """Constraints that hold exactly when the order is right and no stage is too slow."""
        paths: dict[int, dict[int, float]] = {}  # the longest delay from each task that could share the stage
        last_reader = {source: number for number, task in enumerate(self.tasks) for source in task.reads}
        for number, task in enumerate(self.tasks):
            yield from (Gap(source, number, task.clocked) for source in task.reads)
            yield from (Gap(writer, number, 0) for writer in task.feedback)
            longest: dict[int, float] = {}
            for source in () if task.clocked else task.reads:
                step = task.delay_after(self.tasks[source])
                for start, delay in paths[source].items():
                    if delay + step > longest.get(start, -1.0):
                        longest[start] = delay + step
            too_far = {start for start, delay in longest.items() if max(delay, task.delay) > self.budget}
            # A register after a later task of the path also serves the tasks before it.
            implied = {source for start in too_far for source in self.tasks[start].reads}
            yield from (Gap(start, number, 1) for start in sorted(too_far - implied))
            for start in too_far:
                del longest[start]
            paths[number] = longest | {number: task.delay} if task.delay else longest
            for source in task.reads:
                if last_reader[source] == number:
                    del paths[source]


def schedule(problem: Problem, latency: int) -> list[int]:
    """The stage of each task, with the last in stage `latency`."""
    stages = [*problem.earliest[:-1], latency]
    gaps: dict[int, list[Gap]] = defaultdict(list)
    values: dict[int, list[Value]] = defaultdict(list)
    for gap in problem.gaps():
        for window in {gap.earlier // WINDOW, gap.later // WINDOW}:
            gaps[window].append(gap)
    for value in problem.values:
        for window in {task // WINDOW for task in (value.producer, *value.consumers)}:
            values[window].append(value)
    # Tasks can only move later, so the last go first and make room for the others.
    for start in reversed(range(0, len(stages) - 1, WINDOW)):
        tasks = range(start, min(start + WINDOW, len(stages) - 1))
        window = start // WINDOW
        stages[tasks.start : tasks.stop] = _best_stages(problem, stages, tasks, gaps[window], values[window])
    return stages


def _best_stages(
    problem: Problem, stages: list[int], window: range, gaps: list[Gap], values: list[Value]
) -> list[int]:
    """The window's stages with all others held. The unknowns are those, then each value's last stage."""
    is_input = [not problem.tasks[task].reads and not problem.tasks[task].feedback for task in window]
    lower = [0] * (len(window) + len(values))
    upper = [0 if fixed else stages[-1] for fixed in is_input] + [stages[-1]] * len(values)
    # Ties go to the earlier stage, which leaves one optimum whatever the solver's path.
    cost = [0.5 / len(window)] * len(window) + [float(value.bits) for value in values]
    rows: list[Gap] = []
    for earlier, later, distance in gaps:
        if earlier in window and later in window:
            rows.append(Gap(earlier - window.start, later - window.start, distance))
        elif later in window:
            lower[later - window.start] = max(lower[later - window.start], stages[earlier] + distance)
        elif earlier in window:
            upper[earlier - window.start] = min(upper[earlier - window.start], stages[later] - distance)
    for end, value in enumerate(values, len(window)):
        if value.producer in window:
            cost[value.producer - window.start] -= value.bits
        for consumer in value.consumers:
            early = problem.tasks[consumer].clocked
            if consumer in window:
                rows.append(Gap(consumer - window.start, end, -early))
            else:
                lower[end] = max(lower[end], stages[consumer] - early)
    return _minimize(cost, lower, upper, rows)[: len(window)]


def _minimize(cost: list[float], lower: list[int], upper: list[int], gaps: list[Gap]) -> list[int]:
    """Solves the linear program. Difference constraints make its optimum integral.

    SciPy's `linprog` calls the same solver, but takes longer to import than a core takes to compile.
    """
    gaps = [gap for gap in gaps if gap.earlier != gap.later]  # HiGHS refuses a column twice in a row
    solver, count = highspy.Highs(), len(gaps)
    solver.silent()
    solver.setOptionValue("solver", "simplex")
    table = np.array(gaps, dtype=np.int32).reshape(-1, 3)
    solver.addVars(len(cost), np.array(lower, float), np.array(upper, float))
    solver.changeColsCost(len(cost), np.arange(len(cost), dtype=np.int32), np.array(cost))
    starts, columns = 2 * np.arange(count, dtype=np.int32), table[:, :2].ravel()
    bounds = table[:, 2].astype(float), np.full(count, np.inf)
    added = solver.addRows(count, *bounds, 2 * count, starts, columns, np.tile([-1.0, 1.0], count))
    solver.run()
    assert (added, solver.getModelStatus()) == (highspy.HighsStatus.kOk, highspy.HighsModelStatus.kOptimal)
    return [round(stage) for stage in solver.getSolution().col_value]


def violations(problem: Problem, stages: Sequence[int]) -> Iterator[str]:
    """What is wrong with a schedule. This shares no code with the scheduler."""
    finish: list[float] = []
    for number, task in enumerate(problem.tasks):
        stage = stages[number]
        if any(stages[source] > stage - task.clocked for source in task.reads):
            yield f"task {number} comes before a task that it reads"
        if any(stages[writer] > stage for writer in task.feedback):
            yield f"register {number} is written in a later stage"
        chained = [source for source in task.reads if stages[source] == stage and finish[source]]
        finish.append(max([task.delay, *(finish[k] + task.delay_after(problem.tasks[k]) for k in chained)]))
        if chained and finish[-1] > problem.budget:
            yield f"task {number} ends at {finish[-1]:.2f} ns, beyond {problem.budget:.2f}"
