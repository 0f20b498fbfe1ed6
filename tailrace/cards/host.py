"""A user's inputs through a card."""

import math
from dataclasses import replace
from functools import partial
from os import PathLike, fspath
from pathlib import Path
from typing import Any

import numpy as np

from tailrace.cards.kernel import CardBuild
from tailrace.cards.xrt import Buffer, CardError, Kernel
from tailrace.cores.errors import CycleLimitError, InputError, TailraceError
from tailrace.export import Build
from tailrace.hw.fabric.packing import Words
from tailrace.hw.hardware import Hardware, Host, Job
from tailrace.hw.hls.pipeline import Pipeline
from tailrace.hw.programs.program import Program
from tailrace.hw.shells.buffers import WORD_BYTES
from tailrace.hw.shells.card import Fault
from tailrace.sim.host import Settings

MOST_BATCH_BYTES = 64 << 20
"""The most bytes of records and results in one kernel launch. Longer inputs take several launches."""
_GRACE_SECONDS = 10  # beyond twice the time of `max_cycles`, since the linker may have lowered the clock


def run_on_card(
    hardware: Hardware | Program,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    *,
    xclbin: str | PathLike[str],
    device: int | str,
) -> Any:
    """Runs a call on the card with that index or PCIe address, and returns what `model` would."""
    if not (isinstance(xclbin, str | PathLike) and Path(xclbin).is_file()):
        raise InputError(f"there is no file {xclbin}; `make` builds it in an exported folder")
    if not isinstance(device, str) and not (isinstance(device, int) and device >= 0):
        raise InputError(f"device is a card's index or its PCIe address, not {device!r}")
    build = CardBuild.of(hardware)
    try:
        kernel = Kernel(fspath(xclbin), build.unit, device)
        if isinstance(hardware, Program):
            return hardware.drive(
                partial(_run_program, build, kernel, hardware.cycle_limit(kwargs)), args, kwargs
            )
        return CardHost(build, kernel).call(*args, **kwargs)
    except CardError as error:
        raise TailraceError(str(error)) from None


def _run_program(
    build: CardBuild,
    kernel: Kernel,
    limit: int | None,
    program: Program,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
) -> Any:
    job = program.in_place.launch(*args, **kwargs)
    banks = [kernel.allocate(build.numbers[f"bank_{k}"], len(bank)) for k, bank in enumerate(job.banks)]
    for buffer, bank in zip(banks, job.banks, strict=True):
        buffer.write(bank)
    words = [job.registers.get(each.address, 0) for each in build.arguments if not each.master]
    seconds = math.inf if limit is None else _GRACE_SECONDS + 2 * limit / (program.mhz * 1e6)
    try:
        kernel.run(dict(enumerate([*banks, *words])), seconds)
    except TimeoutError:
        raise CycleLimitError(
            f"the program had not ended after max_cycles={limit:,}; it runs on until `xbutil reset`"
        ) from None
    return job.result([buffer.read(len(bank)) for buffer, bank in zip(banks, job.banks, strict=True)])


class CardHost(Host):
    """Runs jobs on a card, each as one start of its kernel or a few. The first resets the design."""

    def __init__(self, build: CardBuild, kernel: Kernel) -> None:
        assert isinstance(build.built, Build) and build.ports
        super().__init__(build.built.hardware)
        self._build, self._kernel, self._ports = build, kernel, build.ports
        self._settings, self._is_fresh = Settings(build.built.address_map), True
        self._buffers: dict[str, Buffer] = {}

    def run(self, job: Job) -> Words:
        batches = self._batches(job) if isinstance(self.hardware, Pipeline) else [job]
        return np.concatenate(list(map(self._exchange, batches)))

    def _batches(self, job: Job) -> list[Job]:
        """A kernel gives a result for each record, so its job can be cut anywhere."""
        count = max(MOST_BATCH_BYTES // (self._ports.in_bytes + self._ports.out_bytes), 1)
        cuts = (slice(first, first + count) for first in range(0, len(job.words), count))
        return [
            replace(job, words=job.words[at], last=job.last[at], replies=len(job.last[at])) for at in cuts
        ]

    def _exchange(self, job: Job) -> Words:
        start, self._is_fresh = self._build.start(self._settings, job, resets=self._is_fresh), False
        self._buffer("input", len(start.input)).write(start.input)
        output = self._buffer("output", start.status_address + WORD_BYTES)
        output.write(bytes(WORD_BYTES), start.status_address)
        values: dict[str, Buffer | int] = {**self._buffers, **start.counts}
        self._kernel.run({self._build.numbers[name]: value for name, value in values.items()})
        data = output.read(start.status_address + WORD_BYTES)
        if (status := data[start.status_address]) != 1:
            faults = (
                ", ".join(str(each.name).lower() for each in Fault(status >> 1)) or "no status was written"
            )
            raise TailraceError(f"{self.hardware.name} failed on the card: {faults.replace('_', ' ')}")
        size = self._ports.out_bytes
        return np.frombuffer(data, np.uint8, start.results * size).reshape(-1, size)

    def _buffer(self, name: str, size: int) -> Buffer:
        """The argument's, replaced by a larger one if need be."""
        if name not in self._buffers or self._buffers[name].size < size:
            self._buffers.pop(name, None)
            self._buffers[name] = self._kernel.allocate(self._build.numbers[name], size)
        return self._buffers[name]
