"""Record what a host program asks of the model, and demand the same answers of the Verilog under cocotb."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from tailrace.cores.errors import InputError, TailraceError
from tailrace.cores.limbs import Patterns
from tailrace.export import build
from tailrace.hw.fabric.chunks.image import StoreImage
from tailrace.hw.fabric.chunks.store import Chunk
from tailrace.hw.fabric.dram import Extent
from tailrace.hw.fabric.packing import Words
from tailrace.hw.hardware import Hardware, Job, ModelHost


@dataclass
class Stored:
    """The store in one round: the banks' contents before it, and the results expected in `extents`."""

    image: StoreImage | None = None
    contents: dict[int, bytes] = field(default_factory=dict)
    extents: list[Extent] = field(default_factory=list)
    results: dict[int, Chunk] = field(default_factory=dict)

    def check(self, parts: list[bytes]) -> None:
        """Raises unless the extents' bytes hold just those results, in any order."""
        written = self.image.parse(parts) if self.image else {}
        for id in sorted(written.keys() | self.results.keys()):
            if written.get(id) != self.results.get(id):
                raise TailraceError(f"the Verilog wrote chunk {id:#x} otherwise than its model")


class Recording(ModelHost):
    """Answers from the model. Jobs that ran at once, one for each engine, are kept together as a round."""

    def __init__(self, hardware: Hardware) -> None:
        super().__init__(hardware)
        self.rounds: list[tuple[dict[str, Job], dict[str, Words]]] = []
        self.stores: list[Stored] = []

    def wait(self, running: Mapping[str, Job]) -> dict[str, Words]:
        before = dict(self.store.chunks)
        replies = super().wait(running)
        self.stores.append(stored := Stored())
        for engine, words in replies.items():
            if isinstance(image := running[engine].banks, StoreImage):
                stored.image, stored.contents, stored.extents = image, image.contents(), image.extents(words)
                stored.results = {
                    id: new for id, new in self.store.chunks.items() if new is not before.get(id)
                }
        self.rounds.append((dict(running), {engine: words.copy() for engine, words in replies.items()}))
        return replies

    def replay(self, simulator: str, *, waves: Path | None = None, seed: int = 0) -> tuple[int, int]:
        """Raises unless the Verilog gives every recorded bit. Returns how many words went in and came out.

        A round's settings are written once every reply of the round before is in.
        """
        from tailrace.sim.runner import PATIENCE, Step, run_bench  # cocotb is slow to load

        topology = self.hardware.topology
        if topology.devices > 1:
            raise InputError(
                f"the cocotb bench holds one device, not {topology.devices}; ask for one, or use run"
            )
        loops = {near.port: far.port for near, far in topology.peers.items()}
        built, steps = build(self.hardware), []
        parameters: dict[str, Patterns] = {}
        tables: dict[str, Patterns] = {}
        for (jobs, _), stored in zip(self.rounds, self.stores, strict=True):
            routed = [self.hardware.route(engine, job) for engine, job in jobs.items()]
            writes = [
                write
                for job in routed
                for write in built.address_map.writes(
                    _news(parameters, job.parameters), _news(tables, job.tables)
                )
            ]
            words = np.concatenate([job.words for job in routed])
            last = np.concatenate([job.last for job in routed])
            steps.append(
                Step(
                    words=words,
                    last=last,
                    count=sum(job.replies for job in routed),
                    writes=writes,
                    contents=stored.contents,
                    extents=stored.extents,
                    inspect=stored.check,
                )
            )
        if not any(step.count for step in steps):
            raise TailraceError(f"{self.hardware.name} gave no word to compare")

        # An engine may be silent for a cycle an evaluation.
        patience = PATIENCE + max(job.work + job.silence for jobs, _ in self.rounds for job in jobs.values())
        outcome = run_bench(
            built.verilog, steps, simulator=simulator, waves=waves, seed=seed, patience=patience, loops=loops
        )
        for number, ((jobs, replies), (words, last)) in enumerate(zip(self.rounds, outcome, strict=True), 1):
            given, ends = self.hardware.sort(words), self.hardware.sort(words[last])
            for engine, expected in replies.items():
                marks = jobs[engine].ends
                fault = _difference(expected, given[engine], ends[engine] if marks is None else given[engine])
                if not fault and marks is not None and not np.array_equal(marks, last):
                    fault = "its words have tlast in other places"
                if fault:
                    raise TailraceError(
                        f"the Verilog of {engine} differs from its model in step {number}: {fault}"
                    )
        return sum(len(step.words) for step in steps), sum(step.count for step in steps)


def _news(loaded: dict[str, Patterns], wanted: Mapping[str, Patterns]) -> dict[str, Patterns]:
    """The settings that have yet to be written. They count as loaded from now on."""
    news = {name: value for name, value in wanted.items() if not np.array_equal(loaded.get(name, ()), value)}
    loaded.update(news)
    return news


def _difference(expected: Words, given: Words, ends: Words) -> str | None:
    """How the `given` words differ from the expected, if they do. `ends` are those that had tlast."""
    if len(given) != len(expected):
        return f"it gave {len(given)} words, not {len(expected)}"
    if not len(expected):
        return None
    if len(wrong := np.flatnonzero((given != expected).any(axis=1))):
        got, wanted = (words[wrong[0], ::-1].tobytes().hex() for words in (given, expected))
        return f"{len(wrong)} of {len(given)} words are wrong, and word {wrong[0]} is 0x{got}, not 0x{wanted}"
    return None if np.array_equal(ends[-1:], given[-1:]) else "its last word had no tlast"
