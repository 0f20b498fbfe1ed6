"""Predicts the cycles of a loop's instructions, by following their beats through the scoreboards."""

import itertools
from collections import defaultdict, deque
from collections.abc import Sequence

from tailrace.hw.programs.coprocessors.products.core import SETTLING
from tailrace.hw.programs.coprocessors.resident.encoding import Fields
from tailrace.hw.programs.coprocessors.resident.instructions import ANSWER, File
from tailrace.hw.programs.coprocessors.resident.plan import TRACKED, Plan
from tailrace.hw.programs.device.plan import MemoryPlan

CALL_CYCLES = 3
"""That the sequencer takes for a call, if nothing waits."""
QUEUE_CYCLES = 4
"""From the sequencer to the issue of a first beat."""
SCALAR_CYCLES = 12
"""What the sequencer is taken to compute from its answers. It counts those cycles itself."""


def instruction_cycles(plan: Plan, calls: Sequence[Fields[int] | None]) -> list[int]:
    """What each adds to a turn of a loop that has them all, and has turned before. None is a `Receive`."""
    pipeline, answers, spent = _Pipeline(plan), deque[int](), list[int]()
    called = counted = 0
    for call, following in zip([*calls, *calls], [*calls[1:], *calls, calls[0]], strict=True):
        if call:
            pipeline.run(call, called + QUEUE_CYCLES)
            answers += [pipeline.landed[File.ANSWER]] * (plan.units.written[call.target] == ANSWER)
            called += CALL_CYCLES
        else:
            computes = SCALAR_CYCLES * bool(following)
            called, counted = max(called + 2, answers.popleft() + 1) + computes, counted + computes
        spent.append(max(pipeline.now - counted, CALL_CYCLES))
        counted += spent[-1]
    return spent[len(calls) :]


class _Pipeline:
    """The next beat can be issued `now`. Each file's latest write has `landed` at some cycle."""

    def __init__(self, plan: Plan) -> None:
        self._plan, self.now = plan, 0
        self.landed: dict[File, int] = defaultdict(int)
        self._readable: dict[tuple[File, int], int] = defaultdict(int)

    def run(self, x: Fields[int], earliest: int) -> None:
        plan, now, readable = self._plan, max(self.now, earliest), self._readable
        used = [file for at, file in enumerate(TRACKED) if x.uses >> at & 1]
        target, columns = plan.units.written[x.target].file, x.inner_more // plan.side + 2
        for outer, inner in itertools.product(range(x.outer_more // plan.side + 2), range(columns)):
            read = x.read + outer * x.outer_step + inner * x.inner_step
            for file in used:
                address = read if file is File.MEMORY else inner if file is File.RIGHT else outer - x.primes
                now = max(now, readable[file, address])
            if x.is_update or inner == columns - 1:
                self.landed[target] = max(now + x.latency, self.landed[target] + 1)
                now, address = self.landed[target] - x.latency, x.write + outer * x.write_step
                readable[target, read if x.is_update else address] = (
                    now + x.latency + 1 - plan.read_stage(target)
                )
            now += 1
        self.now = now


def transfer_cycles(plan: Plan, memory: MemoryPlan, rows: int, columns: int, *, is_store: bool) -> float:
    """Of an array of that shape. Each of its rows starts a line of its own."""
    steps = -(-rows // plan.group) * (-(-columns // plan.side) + 1)
    lines = rows * (columns * plan.units.element_bytes / memory.line_bytes + 1)
    latency = plan.longest if is_store else memory.hit_latency + memory.miss_penalty
    return max(steps, lines) + latency + 8 * SETTLING
