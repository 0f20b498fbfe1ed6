"""Host programs on simulated devices that read and write a store of chunks for themselves.

Each device is a `Node` with store.v. After a node's request come the counts of the reads and of the writes
that the directory answers. Each read has its cycle, its `DESCRIPTOR`, and the chunk's words from the last to
the first; each write has its cycle. Before a node's reply come the device's requests: a cycle, a descriptor,
and whether it is a write, whose words follow. A read has its place in the directory for an id. Then come one
of the cycle NEVER, the words that the store's banks moved, and the elements' active cycles and idle ones by
`Reason`.
"""

import struct
from collections.abc import Callable, Mapping
from dataclasses import asdict
from typing import Any, Self, TypeVar

import numpy as np

from tailrace.cores.errors import InputError, TailraceError
from tailrace.export import Build, build
from tailrace.hw.fabric.chunks.image import StoreImage
from tailrace.hw.fabric.chunks.plan import JOB, Reason
from tailrace.hw.fabric.chunks.store import Chunk, Partition
from tailrace.hw.fabric.packing import Words, unpack
from tailrace.hw.hardware import Job, Program
from tailrace.hw.hardware.settings import choice
from tailrace.hw.patterns.scripted import Scripted
from tailrace.sim import program
from tailrace.sim.cluster import PATIENCE
from tailrace.sim.harness import build_node
from tailrace.sim.host import TimedHost
from tailrace.sim.mpi import Ranks
from tailrace.sim.node import NEVER, Node
from tailrace.sim.server import Latency, Read, Server, Transfers, Write, stretch
from tailrace.sim.spread import SpreadStore

T = TypeVar("T")

_LONG_RUN = 20_000  # evaluations, each of which may take many cycles of all elements
_STEPS = 20  # of progress
_REQUEST = struct.Struct("<QIIBBH")
_COUNTS = struct.Struct(f"<{2 + len(Reason)}Q")


class _ServedNode(Node):
    def __init__(self, built: Build, simulator: program.Program, server: Server, word_bytes: int) -> None:
        super().__init__(built, simulator)
        self.server, self._word_bytes = server, word_bytes
        self.counts = (0,) * (2 + len(Reason))

    def run(self, horizon: int) -> None:
        image = self.job.banks if self.job else None
        assert isinstance(image, StoreImage)
        reads = self.server.answer_reads(image, horizon)
        writes = self.server.answer_writes(image.store, horizon)
        parts = [struct.pack(">2Q", len(reads), len(writes))]
        for cycle, descriptor, data in reads:
            parts += [struct.pack(">Q", cycle), descriptor[::-1], data[::-1]]
        super().run(horizon)
        self._pipes.write(b"".join([*parts, struct.pack(f">{len(writes)}Q", *writes)]))

    def pause(self) -> None:
        reads, writes, read = [], [], self._pipes.read
        while True:
            cycle, id, _, final, metadata, is_write = _REQUEST.unpack(read(_REQUEST.size))
            if cycle == NEVER:
                break
            if is_write:
                writes.append(Write(cycle, id, Chunk(metadata, read((final + 1) * self._word_bytes))))
            else:
                reads.append(Read(cycle, id))
        self.counts = _COUNTS.unpack(read(_COUNTS.size))
        super().pause()
        self.server.take(reads, writes)


class ServedHost(TimedHost):
    """Drives the Verilog on each of the hardware's devices. Use it in a `with` statement.

    With `ranks`, each simulates one device, and the store is spread over them. The devices begin each job
    together, and `cycles` adds up the slowest one's. `on_progress` is told the share of a job's results
    that are in the store.
    """

    def __init__(
        self,
        hardware: Scripted,
        simulator: str = "verilator",
        *,
        latency: Latency | str = Latency.NONE,
        seed: int = 0,
        long_run: bool | None = None,
        ranks: Ranks | None = None,
        built: Build | None = None,
    ) -> None:
        super().__init__(hardware)
        program.check_simulator(simulator)
        if ranks and ranks.size != len(self.devices):
            raise InputError(
                f"mpiexec started {ranks.size} ranks for {len(self.devices)} devices; start one a device"
            )
        self._scripted, self._simulator, self._long_run, self._built = hardware, simulator, long_run, built
        self._latency, self._seed, self._ranks = choice(Latency, latency), seed, ranks
        self._own = {name: k for name, k in self.devices.items() if not ranks or k == ranks.rank}
        self._nodes: dict[str, _ServedNode] = {}
        self._began: dict[str, int] = {}
        self._spans: list[int] = []
        self._due = self._shown = 0
        self._figures: list[dict[str, int]] = []
        self.on_progress: Callable[[float], None] = lambda share: None
        if ranks:
            self.store = SpreadStore(ranks)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *_: object) -> None:
        for node in self._nodes.values():
            node.close()
        if isinstance(self.store, SpreadStore) and error is None:
            self.store.close()

    def run(self, programs: Mapping[str, Program[T]]) -> dict[str, T]:
        self._spans, self._due, self._shown = [0], 0, 0
        results = super().run({name: each for name, each in programs.items() if name in self._own})
        own = (results, max(self._spans), list(map(_figures, self._nodes.values())))
        shares = self._ranks.all_to_all([own] * self._ranks.size) if self._ranks else [own]
        self.cycles += max(span for _, span, _ in shares)
        self._figures = [each for *_, figures in shares for each in figures]
        return {name: result for share in shares for name, result in share[0].items()}

    def activity(self) -> dict[str, Any]:
        """The traffic and utilisation of all devices so far.

        It has the chunks and words that moved, the shares of cycles in which the busiest bank was occupied
        and in which an element worked, and the shares in which it stalled, by reason.
        """
        total = {
            name: sum(each[name] for each in self._figures) for name in (self._figures or [_figures(None)])[0]
        }
        cycles, reasons = total.pop("cycles") or 1, [reason.name.lower() for reason in Reason]
        capacity = cycles * self._scripted.elements
        port = self._scripted.store_port
        busiest = max(
            total["memory_words"] / max(port.stripes, 1), total["store_words"] / len(port.store_banks)
        )
        return {
            "memory_occupancy": busiest / cycles,
            "busy": total.pop("active") / capacity,
            "stalls": {reason: total.pop(reason) / capacity for reason in reasons},
            **total,
            "memory_bytes": max((each["memory_bytes"] for each in self._figures), default=0),
        }

    def start(self, engine: str, job: Job) -> None:
        if engine not in self._nodes:
            self._built, port = self._built or build(self.hardware), self._scripted.store_port
            if self._long_run is None:
                self._long_run = job.work * len(self.devices) >= _LONG_RUN
            server = Server(
                self._latency,
                np.random.default_rng([self._seed, self._own[engine]]),
                slots={Partition[name.upper()]: count for name, (_, count) in self._scripted.regions.items()},
                chunk_bytes=port.chunk_bytes,
            )
            simulator = build_node(self._built, self._simulator, long_run=self._long_run)
            self._nodes[engine] = _ServedNode(self._built, simulator, server, port.word_bytes)
        self._nodes[engine].start(job)
        self._due += int(unpack(JOB, job.words)["results"][0])
        self._began[engine] = self._nodes[engine].state.cycle

    def wait(self, running: Mapping[str, Job]) -> dict[str, Words]:
        nodes, ended = {engine: self._nodes[engine] for engine in running}, {}
        for node in nodes.values():
            node.run(node.state.cycle + stretch(self._latency))
        for engine, node in nodes.items():
            node.pause()
            if node.fault:
                raise TailraceError(f"{engine}: {node.fault}")
            if (words := node.take_replies()) is not None:
                node.server.finish(self.store)
                ended[engine] = words
                self._spans.append(node.state.cycle - self._began[engine])
            elif node.server.is_idle and (still := node.state.cycle - node.state.latest_move) > PATIENCE:
                raise TailraceError(
                    f"{engine} is stuck: nothing moved for {still:,} cycles, and the store owes it nothing"
                )
        steps = _STEPS * sum(node.server.results for node in self._nodes.values()) // self._due
        if steps > self._shown:
            self._shown = steps
            self.on_progress(steps / _STEPS)
        return ended


def _figures(node: _ServedNode | None) -> dict[str, int]:
    names = ("cycles", "memory_words", "store_words", "active", *(reason.name.lower() for reason in Reason))
    if node is None:
        return dict.fromkeys(names, 0) | asdict(Transfers())
    counts = (node.state.cycle, node.state.memory_words - node.counts[0], *node.counts)
    return dict(zip(names, counts, strict=True)) | asdict(node.server.transfers)
