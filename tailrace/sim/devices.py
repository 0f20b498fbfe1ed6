"""Several devices that each give a share of the same sums."""

from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any, Generic, TypeVar

import numpy as np

from tailrace.hw.hardware import Host, Program
from tailrace.hw.hardware.assembly import Assembly
from tailrace.hw.patterns.sums import Sum, Unrounded
from tailrace.sim.host import TimedHost
from tailrace.sim.mpi import Integers, Ranks

H = TypeVar("H", bound=Assembly, covariant=True)


class Devices(Generic[H]):
    """Several devices with their hosts. `hardware` is what each holds; `hosts` has only this rank's.

    Timed devices count `cycles`: they start each `total` together, and it takes as long as the slowest.
    """

    def __init__(self, hardware: Sequence[H], hosts: Mapping[int, Host], ranks: Ranks | None = None) -> None:
        self.hardware, self.hosts, self._ranks = hardware, hosts, ranks
        self._timed = [host for host in hosts.values() if isinstance(host, TimedHost)]
        self._lanes = {name: engine.lanes for each in hardware for name, engine in each.engines.items()}
        self._counts: Sequence[Integers] | None = None  # of all ranks, as of the latest total
        self.cycles = self.latest_cycles = 0 if self._timed else None

    def holders(self, engine: str) -> list[int]:
        """The devices that have that engine."""
        return [number for number, each in enumerate(self.hardware) if engine in each.engines]

    def total(
        self,
        programs: Mapping[int, Mapping[str, Program[Unrounded]]],
        sums: Mapping[str, Sum],
        shape: tuple[int, ...],
    ) -> dict[str, Unrounded]:
        """Run each device's program for each of its engines, and merge their sums by engine.

        Ranks exchange one buffer of 64-bit integers, with the counts in it. Each gets the whole result.
        """
        before = [host.cycles for host in self._timed]
        shares = [self.hosts[number].run(own) for number, own in programs.items()]
        cycles = max((h.cycles - start for h, start in zip(self._timed, before, strict=True)), default=0)
        totals = [
            reduce(sum.merge, [share[engine] for share in shares if engine in share] or [sum.zeros(shape)])
            for engine, sum in sums.items()
        ]
        if self._ranks:
            slowest, pairs, busy, *totals = self._ranks.all_reduce(
                [np.array([cycles]), *self._own_counts(), *totals],
                [np.maximum, np.add, np.maximum, *(sum.merge for sum in sums.values())],
            )
            cycles, self._counts = slowest.item(), (pairs, busy)
        if self.cycles is not None:
            self.cycles, self.latest_cycles = self.cycles + cycles, cycles
        return dict(zip(sums, totals, strict=True))

    def activity(self) -> dict[str, dict[str, Any]]:
        """For each engine: its lanes a device, its pairs, its slowest device's cycles, and its load."""
        counts = (array.tolist() for array in self._counts or self._own_counts())
        return {
            name: {
                "lanes": lanes,
                "devices": len(self.holders(name)),
                "pairs": pairs,
                "cycles": cycles,
                "busy": pairs / (lanes * len(self.holders(name)) * cycles or 1),
            }
            for (name, lanes), pairs, cycles in zip(self._lanes.items(), *counts, strict=True)
        }

    def _own_counts(self) -> tuple[Integers, Integers]:
        pairs = [sum(host.work[name] for host in self._timed) for name in self._lanes]
        busy = [max((host.busy[name] for host in self._timed), default=0) for name in self._lanes]
        return np.array(pairs), np.array(busy)
