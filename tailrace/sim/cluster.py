"""One run of a program on simulated devices, one or many.

One device runs in ever longer stretches. Several take turns at each time window of their `Network`.
"""

import math
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import Any

from rich.console import Console

from tailrace.cores.errors import CycleLimitError, InputError, TailraceError
from tailrace.hw.fabric.link.plan import LinkPlan
from tailrace.hw.programs.device.plan import MemoryPlan
from tailrace.hw.programs.device.ports import Status
from tailrace.hw.programs.image import joined
from tailrace.hw.programs.overlap import Overlap
from tailrace.hw.shells.control import ControlRegister
from tailrace.netlist import Verilog
from tailrace.sim import deadlock
from tailrace.sim.device import PATIENCE
from tailrace.sim.harness import describe_fault
from tailrace.sim.mapped_bench import mapped_bench
from tailrace.sim.memory_mapped import IDEAL, Conditions, MappedDevice, Outcome
from tailrace.sim.network import Network
from tailrace.sim.program import check_simulator
from tailrace.sim.store import ChunkStore, DeviceChunks, Distant

_FIRST_STRETCH, _STRETCH_SECONDS = 1_000, 0.2
_BYTES_BUILT_A_SECOND = 60_000
"""Of Verilog, by Verilator and the C++ compiler with `long_run`, on two cores."""
_OPTIMIZED_BUILD = 3
"""How many times as long that takes as a build without."""
_AFTER_FAILURE = 0.1
"""Of a network's patience: the silence after which devices count as waiting for one that has failed."""
_LONG_RUN = 200_000
"""Cycles from which ranks, which cannot each begin again, take the optimised simulator."""


class StoppedError(CycleLimitError):
    """A run was ended by `max_cycles`, in that `region`."""

    def __init__(self, max_cycles: int, region: int) -> None:
        super().__init__(f"the program had not ended after max_cycles={max_cycles:,}")
        self.region = region


def run(
    verilog: Verilog, plan: MemoryPlan, banks: Sequence[bytes], registers: Mapping[int, int], **options: Any
) -> Outcome:
    """One run on one device, with the options of `run_all`."""
    (outcome,) = run_all(verilog, plan, [(banks, registers)], **options)
    assert outcome
    return outcome


def run_all(
    verilog: Verilog,
    plan: MemoryPlan,
    shares: Sequence[tuple[Sequence[bytes], Mapping[int, int]]],
    *,
    links: LinkPlan | None = None,
    network: Callable[[], Network | None] = lambda: None,
    distant: Distant | None = None,
    copying: Sequence[ControlRegister] = (),
    overlaps: Sequence[Overlap | None] = (),
    simulator: str = "verilator",
    long_run: bool | None = None,
    conditions: Conditions = IDEAL,
    max_cycles: int | None = None,
    expected_cycles: int = 0,
) -> list[Outcome | None]:
    """One run on new `MappedDevice`s, each with its banks and its registers, in a new `network`.

    If one fails, those that then wait for it have no outcome. Progress is shown on a terminal. Devices that
    have registers for `copying` may each get one of the `overlaps`.

    By default it begins on the simulator that is quick to build. It begins again on the faster one once what
    is left of it would take longer than that one's build: going by `expected_cycles`, or else taking what is
    left to be as long as what is done.
    """
    check_simulator(simulator)
    if long_run is None and simulator == "verilator":
        if mapped_bench(verilog, plan, links, distant, copying).is_built(long_run=True):
            long_run = True
        elif (cables := network()) and cables.ranks:
            long_run = expected_cycles >= _LONG_RUN
    may_change = long_run is None and simulator == "verilator"

    def attempt(long_run: bool, patience: float) -> list[Outcome | None]:
        status.update("building the simulator")
        began, cables = time.monotonic(), network()
        with ExitStack() as stack:
            devices = {
                k: stack.enter_context(
                    MappedDevice(
                        verilog,
                        plan,
                        simulator,
                        long_run=long_run,
                        links=links,
                        distant=distant,
                        copying=copying,
                    )
                )
                for k in (cables.own if cables else [0])
            }
            patience = max(patience, _OPTIMIZED_BUILD * (time.monotonic() - began))
            first: list[tuple[float, int]] = []  # the time and the cycles, once memory is loaded

            def show(cycles: int) -> None:
                status.update(f"simulating: {cycles:,} cycles")
                first[:] = first or [(time.monotonic(), cycles)]
                seconds, done = time.monotonic() - first[0][0], cycles - first[0][1]
                left = expected_cycles - cycles if cycles < expected_cycles else done
                if seconds > patience / 10 and seconds * left > patience * done:
                    raise TimeoutError

            store = None
            if distant:
                memories = [joined(banks[: plan.dram.banks], plan.dram) for banks, _ in shares]
                size = distant.plan.chunk * plan.line_bytes
                store = stack.enter_context(ChunkStore(memories, size, cables.ranks if cables else None))
            for k, device in devices.items():
                own, rate = (
                    replace(conditions, seed=conditions.seed + k),
                    cables.words_a_cycle if cables else 0,
                )
                chunks = DeviceChunks(store, k) if store else None
                device.start(*shares[k], own, rate, chunks, overlaps[k] if overlaps else None)
            latency = 2 * sum(distant.latency.cycles) if distant else 0
            wait(devices, cables, max_cycles=max_cycles, on_progress=show, latency=latency)
            outcomes = [device.outcome() if device.state.word else None for device in devices.values()]
        if cables and outcomes[0]:
            outcomes[0] = replace(outcomes[0], link_words=cables.link_words, flipped_bits=cables.flipped_bits)
        return [each for share in cables.share(outcomes) for each in share] if cables else outcomes

    with Console(stderr=True).status("") as status:
        if may_change:
            with suppress(TimeoutError):
                return attempt(False, len(verilog.text) / _BYTES_BUILT_A_SECOND)
        return attempt(may_change or bool(long_run), math.inf)


def wait(
    devices: Mapping[int, MappedDevice],
    network: Network | None = None,
    *,
    max_cycles: int | None = None,
    on_progress: Callable[[int], None] = lambda cycles: None,
    latency: int = 0,
) -> None:
    """Runs devices that have started until all are done, or until one has failed and the others wait for it.

    `on_progress` is told the cycles a few times a second. A store may be silent for `latency` cycles.
    """
    if max_cycles is not None and max_cycles < 1:
        raise InputError(f"max_cycles is at least 1, not {max_cycles}")
    stretch, horizon, cycles, limit, shown = _FIRST_STRETCH, 0, 0, max_cycles or sys.maxsize, -math.inf
    has_cables, silence = bool(network and network.ports), latency + (network.patience if network else 0)
    while True:
        began = time.monotonic()
        horizon += min(network.window if network and has_cables else stretch, limit + 1 - cycles)
        for k, device in devices.items():
            device.resume(horizon, *network.arrivals(k, horizon) if network else (0, b""))
        for k, device in devices.items():
            departures = device.pause()
            if network:
                network.depart(k, departures)
        states = [device.state for device in devices.values()]
        states = [state for share in network.swap(states) for state in share] if network else states
        if fault := next((state.fault for state in states if state.fault), 0):
            raise TailraceError(describe_fault(fault, bank=0))
        cycles, region = max((state.cycles, state.region) for state in states)
        if cycles > limit:
            raise StoppedError(limit, region)
        quiet = min((state.quiet_cycles for state in states if not state.word), default=math.inf)
        has_failed = any(state.word and state.status != Status.DONE for state in states)
        if quiet == math.inf or (has_failed and has_cables and quiet > silence * _AFTER_FAILURE):
            return
        if quiet > PATIENCE + silence:
            waits = deadlock.describe(devices, network, since=horizon - PATIENCE) if network else []
            stuck = f"the design is stuck in region {region}: nothing has moved for {PATIENCE:,} cycles"
            raise TailraceError("\n".join([stuck, *waits]))
        if not has_cables or began > shown + _STRETCH_SECONDS:
            on_progress(cycles)
            shown = began
        stretch *= 2 if not has_cables and time.monotonic() - began < _STRETCH_SECONDS / 2 else 1
