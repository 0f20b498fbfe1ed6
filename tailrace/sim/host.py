"""Host programs on simulated RTL."""

from collections import Counter, defaultdict
from collections.abc import Mapping

import numpy as np

from tailrace.cores.limbs import Patterns
from tailrace.export import Build, build
from tailrace.hw.fabric.address_map import AddressMap, Write
from tailrace.hw.fabric.packing import Words
from tailrace.hw.hardware import Hardware, Host, Job
from tailrace.sim.device import PATIENCE, Device, Ticket

# From this many evaluations on, an optimised simulator repays its longer build.
LONG_RUN = 2_000_000
QUIET = 200
"""Cycles, beyond a job's own silence, in which a stream that has more to give would have."""


class TimedHost(Host):
    """A host that counts the `cycles` from its first input word to its latest output word.

    `work` counts each engine's evaluations, and `busy` its cycles: for each job, from its first word
    entering the device to its last word leaving.
    """

    def __init__(self, hardware: Hardware) -> None:
        super().__init__(hardware)
        self.work: Counter[str] = Counter()
        self.busy: Counter[str] = Counter()
        self.cycles = 0


class Settings:
    """What has been written to a device's parameters and tables."""

    def __init__(self, address_map: AddressMap) -> None:
        self._map = address_map
        self._parameters: dict[str, list[Write]] = {}
        self._tables: dict[str, Patterns] = {}

    def writes(self, job: Job) -> list[Write]:
        """The AXI4-Lite writes that the job still needs. They count as made from now on."""
        parameters = []
        for name, patterns in job.parameters.items():
            if (writes := self._map.writes({name: patterns})) != self._parameters.get(name):
                self._parameters[name] = writes
                parameters += writes
        news = {
            name: entries for name, entries in job.tables.items() if entries is not self._tables.get(name)
        }
        self._tables |= news
        return parameters + self._map.writes(tables=news)


class DeviceHost(TimedHost):
    """Drives the hardware's Verilog. Use it in a `with` statement; the simulator is built for the first job.

    `built` is that Verilog, if another device of the same hardware has it already.
    """

    def __init__(
        self,
        hardware: Hardware,
        simulator: str = "verilator",
        *,
        long_run: bool | None = None,
        built: Build | None = None,
    ) -> None:
        super().__init__(hardware)
        self._simulator, self._long_run = simulator, long_run
        self._build = built or build(hardware)
        self._device: Device | None = None
        self._settings = Settings(self._build.address_map)
        self._tickets: dict[str, Ticket] = {}
        self._received: dict[str, list[Words]] = defaultdict(list)

    def __enter__(self) -> "DeviceHost":
        return self

    def __exit__(self, *_: object) -> None:
        if self._device is not None:
            self._device.__exit__()

    def start(self, engine: str, job: Job) -> None:
        if self._device is None:
            long_run = max(job.work, len(job.words)) >= LONG_RUN if self._long_run is None else self._long_run
            self._device = Device(self._build.verilog, self._simulator, long_run=long_run).__enter__()
        routed = self.hardware.route(engine, job)
        self._device.write(self._settings.writes(routed))
        self._tickets[engine] = self._device.send(routed.words, routed.last)

    def wait(self, running: Mapping[str, Job]) -> dict[str, Words]:
        assert self._device is not None
        # An engine may be silent for a cycle a word, and a cycle an evaluation.
        patience = PATIENCE + max(2 * (len(job.words) + job.work) + job.silence for job in running.values())
        if unmarked := {engine: job for engine, job in running.items() if job.ends is not None}:
            return {engine: self._drain(self._device, engine, job) for engine, job in unmarked.items()}
        for engine, words in self.hardware.sort(self._device.receive(patience=patience)).items():
            self._received[engine].append(words)
        self.cycles = self._device.cycles
        ended = [e for e, job in running.items() if sum(map(len, self._received[e])) >= job.replies]
        for engine in ended:
            self.work[engine] += running[engine].work
            self.busy[engine] += self.cycles - (self._tickets[engine].cycle or 0)
        return {engine: np.concatenate(self._received.pop(engine)) for engine in ended}

    def _drain(self, device: Device, engine: str, job: Job) -> Words:
        """A stream's last word need have no tlast, so its words are all that come before it falls silent."""
        words, self.cycles = device.drain(quiet=QUIET + job.silence), device.cycles
        self.work[engine], self.busy[engine] = self.work[engine] + job.work, self.cycles
        return words
