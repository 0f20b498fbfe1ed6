"""Host programs on simulated devices with memory, and with cables between them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self, TypeVar

import numpy as np

from tailrace.cores.errors import InputError, TailraceError
from tailrace.export import Build, build
from tailrace.hw.fabric.packing import Words
from tailrace.hw.hardware import Hardware, Job, Program
from tailrace.sim import deadlock
from tailrace.sim.cable import Cable
from tailrace.sim.harness import build_node
from tailrace.sim.host import LONG_RUN, TimedHost
from tailrace.sim.mpi import Ranks
from tailrace.sim.network import Network
from tailrace.sim.node import NEVER, Node
from tailrace.sim.program import check_simulator

T = TypeVar("T")

PATIENCE = 10_000
"""Cycles in which no word moves on any device, after which they count as deadlocked."""


@dataclass
class Traffic:
    """Words to and from memory, words on cables, bits that flipped there, and frames that failed the CRC."""

    memory_words: int = 0
    link_words: int = 0
    flipped_bits: int = 0
    rejected_frames: int = 0


class _Progress(NamedTuple):
    """The state of one process's devices at the end of a time window."""

    is_busy: bool
    latest_move: int
    silence: int
    fault: str | None


class Cluster(TimedHost):
    """Drives the Verilog on each device of the hardware's topology. Use it in a `with` statement.

    `stalls` is the chance in each cycle of a gap or stall on each stream, memory channel and cable. With
    `ranks`, each simulates one device and runs that one's program. `cycles` and `traffic` are of all devices.
    `built` is the Verilog, if another cluster of the same core has it already.
    """

    def __init__(
        self,
        hardware: Hardware,
        simulator: str = "verilator",
        *,
        cable: Cable | None = None,
        stalls: float = 0.0,
        seed: int = 0,
        long_run: bool | None = None,
        ranks: Ranks | None = None,
        built: Build | None = None,
    ) -> None:
        super().__init__(hardware)
        check_simulator(simulator)
        if not 0 <= stalls <= 0.99:
            raise InputError(f"the chance of a stall is from 0 to 0.99, not {stalls}")
        self._network = network = Network(
            hardware.topology,
            hardware.links,
            hardware.mhz,
            cable=cable,
            stalls=stalls,
            seed=seed,
            ranks=ranks,
        )
        self._simulator, self._long_run, self._built = simulator, long_run, built
        self._stalls, self._seed, self._horizon = stalls, seed, network.window
        self._own = {name: k for name, k in self.devices.items() if k in network.own}
        self._nodes: dict[int, Node] = {}
        self._began: dict[str, int] = {}
        self._latest_start = 0
        self.traffic = Traffic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for node in self._nodes.values():
            node.close()

    def run(self, programs: Mapping[str, Program[T]]) -> dict[str, T]:
        """Runs the programs. Several devices stop together, at the end of a time window."""
        results = super().run({name: program for name, program in programs.items() if name in self._own})
        if len(self.devices) > 1:
            self._launch()
            while True:
                self._advance()
                if not self._swap():
                    break
        states = [node.state for node in self._nodes.values()]
        shares = self._network.share((results, states, self._network.link_words, self._network.flipped_bits))
        states = [state for share in shares for state in share[1]]
        if (first := min((state.first_input for state in states), default=NEVER)) != NEVER:
            self.cycles = max(0, max(state.latest_output for state in states) - first + 1)
        self.traffic = Traffic(
            memory_words=sum(state.memory_words for state in states),
            link_words=sum(share[2] for share in shares),
            flipped_bits=sum(share[3] for share in shares),
            rejected_frames=sum(state.rejected_frames for state in states),
        )
        return {name: result for share in shares for name, result in share[0].items()}

    def start(self, engine: str, job: Job) -> None:
        self._launch(max(job.work, len(job.words)) * len(self.devices))
        node = self._nodes[self._own[engine]]
        node.start(job)
        self._began[engine] = node.state.cycle
        self._latest_start = max(self._latest_start, node.state.cycle)

    def wait(self, running: Mapping[str, Job]) -> dict[str, Words]:
        while True:
            ended = {}
            for engine, job in running.items():
                node = self._nodes[self._own[engine]]
                if (words := node.take_replies()) is not None:
                    ended[engine] = words
                    self.work[engine] += job.work
                    self.busy[engine] += node.state.cycle - self._began[engine]
            if ended:
                return ended
            if not self._advance():
                self._swap()

    def _launch(self, work: int = 0) -> None:
        if self._nodes:
            return
        built = self._built or build(self.hardware)
        long_run = work >= LONG_RUN if self._long_run is None else self._long_run
        program = build_node(built, self._simulator, long_run=long_run)
        for device in self._own.values():
            seed = np.random.SeedSequence([self._seed, 0, device]).generate_state(1, np.uint64).item()
            self._nodes[device] = Node(
                built, program, stalls=self._stalls, seed=seed, network=self._network, device=device
            )

    def _advance(self) -> bool:
        """Runs all devices to the end of the window or of their jobs. Returns whether any ran."""
        behind = [n for n in self._nodes.values() if n.state.cycle < self._horizon and not n.state.fault]
        for node in behind:
            node.run(self._horizon)
        for node in behind:
            node.pause()
        return bool(behind)

    def _swap(self) -> bool:
        """Exchanges the window's words between devices, and starts the next. Returns whether any is busy."""
        nodes = self._nodes.values()
        progress = _Progress(
            is_busy=any(node.job for node in nodes),
            latest_move=max(self._latest_start, *(node.state.latest_move for node in nodes)),
            silence=max((node.job.silence for node in nodes if node.job), default=0),
            fault=next((f"device {k}: {node.fault}" for k, node in self._nodes.items() if node.fault), None),
        )
        reports = self._network.swap(progress)
        if fault := next((report.fault for report in reports if report.fault), None):
            raise TailraceError(fault)
        is_busy = any(report.is_busy for report in reports)
        still = self._horizon - max(report.latest_move for report in reports)
        if is_busy and still > PATIENCE + self._network.patience + max(report.silence for report in reports):
            raise self._deadlock(still)
        self._horizon += self._network.window
        return is_busy

    def _deadlock(self, still: int) -> TailraceError:
        own = [
            wait
            for device, node in self._nodes.items()
            for wait in deadlock.waits(self.hardware, device, node, since=self._horizon - still // 2)
        ]
        return deadlock.error(still, [wait for share in self._network.share(own) for wait in share])
