"""Tuples to integrals through the devices. The host only sorts, and scales by powers of two."""

from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache

import numpy as np

from tailrace.designs.slater.arithmetic import Table
from tailrace.designs.slater.hardware import SlaterHardware
from tailrace.designs.slater.machine import TUPLE, Indices, Machine
from tailrace.designs.slater.mesh import Array, Basis, Factors
from tailrace.hw.fabric.packing import Words
from tailrace.hw.hardware import Host, Program
from tailrace.sim.host import TimedHost
from tailrace.sim.mpi import Ranks


def sweep_table(machine: Machine, basis: Basis, order: int) -> Table:
    """Raises OverflowError for a λ that the machine's numbers cannot hold."""
    factors = Factors.of(basis.points, basis.radius, order)
    return machine.arithmetic.table(factors, basis.envelope, machine.padding(basis.points))


class Accelerator:
    """`devices` equal ones, of which `hosts` drive all or, with `ranks`, this rank's own.

    Timed hosts count `cycles`: the devices start each batch together, and it takes as long as the slowest.
    `on_progress` is told how many tuples have just been done.
    """

    def __init__(
        self, hardware: SlaterHardware, basis: Basis, hosts: Mapping[int, Host], ranks: Ranks | None = None
    ) -> None:
        self._machine, self._basis, self._ranks = hardware.machine, basis, ranks
        self._slots = self._machine.slots(self._machine.padding(basis.points))
        self._devices = {number: (host, _Driver(hardware, basis)) for number, host in hosts.items()}
        self._count = ranks.size if ranks else len(hosts)
        self.cycles = 0 if any(isinstance(host, TimedHost) for host in hosts.values()) else None
        self.on_progress: Callable[[int], None] = lambda count: None

    def __call__(self, tuples: Indices) -> Array:
        """The integral of each row i1, i2, i3, i4, λ. The tuples must have been checked."""
        tuples = tuples.copy()
        for pair in slice(0, 3, 2), slice(1, 4, 2):
            tuples[:, pair].sort(axis=1)  # u1 u3 = u3 u1, and u2 u4 = u4 u2
        shares = np.array_split(self._ranking(tuples), self._count)
        results, cycles = np.zeros(len(tuples)), 0
        for number, (host, driver) in self._devices.items():
            before = getattr(host, "cycles", 0)
            for job in _jobs(tuples, shares[number], self._slots, self._machine.most_tuples):
                results[job] = host.run_one(driver.program(tuples[job]))
                self.on_progress(len(job) * self._count // len(self._devices))
            cycles = max(cycles, getattr(host, "cycles", 0) - before)
        if self._ranks:
            bits, slowest = self._ranks.all_reduce(
                [results.view(np.int64), np.array([cycles])], [np.add, np.maximum]
            )
            results, cycles = bits.view(np.float64), slowest.item()
        if self.cycles is not None:
            self.cycles += cycles
        return results

    def _ranking(self, tuples: Indices) -> Indices:
        """Sorts tuples by λ, then by Y. If not all orbitals fit on chip, by their four blocks too."""
        i1, i2, i3, i4, order = tuples.T
        block = self._slots // TUPLE if len(self._basis.orbitals) > self._slots else len(self._basis.orbitals)
        return np.lexsort((i4, i2, i3 // block, i1 // block, i4 // block, i2 // block, order))


def _jobs(tuples: Indices, ranking: Indices, slots: int, most: int) -> Iterator[Indices]:
    """Stretches of the ranking, each with one λ and with no more orbitals than there are slots."""
    start, reach = 0, most
    while start < len(ranking):
        ahead = tuples[ranking[start : start + reach]]
        length = int(np.searchsorted(ahead[:, 4], ahead[0, 4], side="right"))
        _, firsts = np.unique(ahead[:length, :TUPLE], return_index=True)
        if len(firsts) > slots:
            length = int(np.sort(firsts)[slots]) // TUPLE
        if length == reach < most:
            reach = min(2 * reach, most)
            continue
        yield ranking[start : start + length]
        # Looking much further ahead than a job is long would make many short jobs take quadratic time.
        start, reach = start + length, min(2 * length, most)


class _Driver:
    """Makes one device's jobs, and knows what is in its memories."""

    def __init__(self, hardware: SlaterHardware, basis: Basis) -> None:
        self._hardware, self._basis, machine = hardware, basis, hardware.machine
        self._padding = machine.padding(basis.points)
        self._table = lru_cache(1)(lambda order: sweep_table(machine, basis, order))
        self._order: int | None = None
        self._held = np.full(machine.slots(self._padding), -1)  # each slot's orbital

    def program(self, tuples: Indices) -> Program[Array]:
        """The host program of one job, whose tuples share one λ."""
        machine, orbitals, order = self._hardware.machine, tuples[:, :TUPLE], int(tuples[0, 4])
        table, loads = self._table(order), [self._fetch(np.unique(orbitals))]
        if order != self._order:
            self._order = order
            loads.append(machine.load_table(table))
        by_orbital = np.argsort(self._held)
        work = machine.work(
            self._padding, by_orbital[np.searchsorted(self._held, orbitals, sorter=by_orbital)]
        )
        steps = work.replies * machine.passes * self._padding.steps
        beats = yield self._hardware.job(np.vstack([*loads, work.words]), work.replies, work=steps)
        patterns = self._hardware.replies_of(beats)["results"].ravel()[work.places]
        exponents = table.exponent + self._basis.exponents[orbitals].sum(axis=1)
        return np.asarray(np.ldexp(machine.result.decode(patterns), exponents))

    def _fetch(self, needed: Indices) -> Words:
        """Commands that load the orbitals that are missing, into empty slots first."""
        missing = np.setdiff1d(needed, self._held)
        spare = np.flatnonzero(~np.isin(self._held, needed))
        slots = spare[np.argsort(self._held[spare], kind="stable")][: len(missing)]
        self._held[slots] = missing
        machine = self._hardware.machine
        return machine.load_samples(
            self._padding, slots, machine.arithmetic.sample.encode(self._basis.scaled[missing])
        )
