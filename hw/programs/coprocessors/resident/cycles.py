"""Predicts the cycles of a loop's instructions, by following their beats through the scoreboards."""

from collections import defaultdict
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


def instruction_cycles(plan: Plan, instructions: Sequence[Fields[int]]) -> list[int]:
    """What each adds to a turn of a loop that has them all, and has turned before."""
    written: dict[tuple[File, int], int] = defaultdict(int)
    landed: dict[File, int] = defaultdict(int)
    now, given, spent = 0, 0, list[int]()
    for x in [*instructions, *instructions]:
        before, target = now, plan.units.written[x.target].file
        used = [file for at, file in enumerate(TRACKED) if x.uses >> at & 1]
        now, given = max(now, given + QUEUE_CYCLES), given + CALL_CYCLES
        columns = x.inner_more // plan.side + 2
        for outer in range(x.outer_more // plan.side + 2):
            for inner in range(columns):
                read, entry = x.read + outer * x.outer_step + inner * x.inner_step, outer - x.primes
                for file in used:
                    address = read if file is File.MEMORY else inner if file is File.RIGHT else entry
                    now = max(now, written[file, address])
                if x.is_update or inner == columns - 1:
                    now = max(now, landed[target] + 1 - x.latency)
                    landed[target], address = (
                        now + x.latency,
                        read if x.is_update else x.write + outer * x.write_step,
                    )
                    written[target, address] = landed[target] + 1 - plan.read_stage(target)
                now += 1
        if target is ANSWER.file:
            now = given = landed[target] + 1
        spent.append(now - before)
    return spent[len(instructions) :]


def transfer_cycles(plan: Plan, memory: MemoryPlan, rows: int, columns: int, *, is_store: bool) -> float:
    """Of an array of that shape. Each of its rows starts a line of its own."""
    steps = -(-rows // plan.group) * (-(-columns // plan.side) + 1)
    lines = rows * (columns * plan.units.element_bytes / memory.line_bytes + 1)
    latency = plan.longest if is_store else memory.hit_latency + memory.miss_penalty
    return max(steps, lines) + latency + 8 * SETTLING
