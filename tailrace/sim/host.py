"""Jobs on simulated RTL."""

from contextlib import ExitStack
from typing import Self

from tailrace.cores.limbs import Patterns
from tailrace.export import build
from tailrace.hw.fabric.address_map import AddressMap, Write
from tailrace.hw.fabric.packing import Words
from tailrace.hw.hardware import Hardware, Host, Job
from tailrace.sim.device import PATIENCE, Device

# From this many evaluations on, an optimised simulator repays its longer build.
LONG_RUN = 2_000_000
QUIET = 200
"""Cycles, beyond a job's own silence, in which a stream that has more to give would have."""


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


class DeviceHost(Host):
    """Drives the hardware's Verilog. Use it in a `with` statement; the simulator is built for the first job.

    It counts the `cycles` from its first input word to its latest output word, and the jobs' `work`.
    """

    def __init__(self, hardware: Hardware, simulator: str = "verilator") -> None:
        super().__init__(hardware)
        self.cycles = self.work = 0
        self._simulator, self._build = simulator, build(hardware)
        self._settings, self._resources = Settings(self._build.address_map), ExitStack()
        self._device: Device | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    def run(self, job: Job) -> Words:
        if self._device is None:
            long_run = max(job.work, len(job.words)) >= LONG_RUN
            device = Device(self._build.verilog, self._simulator, long_run=long_run)
            self._device = self._resources.enter_context(device)
        self._device.write(self._settings.writes(job))
        self._device.send(job.words, job.last)
        if job.ends is None:
            words, _ = self._device.receive(job.replies, patience=PATIENCE + job.patience)
        else:  # a stream's last word need have no tlast, so it has ended when it falls silent
            words = self._device.drain(quiet=QUIET + job.silence)
        self.cycles, self.work = self._device.cycles, self.work + job.work
        return words
