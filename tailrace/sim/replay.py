"""Record the jobs that the model answers, and demand the same answers of the Verilog under cocotb."""

from pathlib import Path

import numpy as np

from tailrace.cores.errors import TailraceError
from tailrace.export import build
from tailrace.hw.fabric.packing import Flags, Words
from tailrace.hw.hardware import Hardware, Job, ModelHost
from tailrace.sim.host import Settings


class Recording(ModelHost):
    """Answers from the model, and keeps the `jobs` and their `replies`."""

    def __init__(self, hardware: Hardware) -> None:
        super().__init__(hardware)
        self.jobs, self.replies = list[Job](), list[Words]()

    def run(self, job: Job) -> Words:
        words = super().run(job)
        self.jobs.append(job)
        self.replies.append(words.copy())
        return words

    def replay(self, simulator: str, *, waves: Path | None = None, seed: int = 0) -> tuple[int, int]:
        """Raises unless the Verilog gives every recorded bit. Returns how many words went in and came out.

        A job's settings are written once every reply of the job before is in.
        """
        from tailrace.sim.runner import PATIENCE, Step, run_bench  # cocotb is slow to load

        name, jobs, built = self.hardware.name, self.jobs, build(self.hardware)
        if not any(job.replies for job in jobs):
            raise TailraceError(f"{name} gave no word to compare")
        settings, patience = Settings(built.address_map), PATIENCE + max(job.patience for job in jobs)
        steps = [Step(words=x.words, last=x.last, count=x.replies, writes=settings.writes(x)) for x in jobs]
        outcome = run_bench(
            built.verilog, steps, simulator=simulator, waves=waves, seed=seed, patience=patience
        )
        for number, (job, expected, given) in enumerate(zip(jobs, self.replies, outcome, strict=True), 1):
            if fault := _difference(job, expected, *given):
                raise TailraceError(f"the Verilog of {name} differs from its model in step {number}: {fault}")
        return sum(len(job.words) for job in jobs), sum(job.replies for job in jobs)


def _difference(job: Job, expected: Words, given: Words, last: Flags) -> str | None:
    """How the `given` words and their tlast differ from the expected, if they do."""
    if len(given) != len(expected):
        return f"it gave {len(given)} words, not {len(expected)}"
    if not len(expected):
        return None
    if len(wrong := np.flatnonzero((given != expected).any(axis=1))):
        got, wanted = (words[wrong[0], ::-1].tobytes().hex() for words in (given, expected))
        return f"{len(wrong)} of {len(given)} words are wrong, and word {wrong[0]} is 0x{got}, not 0x{wanted}"
    if job.ends is None:
        return None if last[-1] else "its last word had no tlast"
    return None if np.array_equal(job.ends, last) else "its words have tlast in other places"
