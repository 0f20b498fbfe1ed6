"""The paper's system: each device computes a share of each product, and the host adds up the sums."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, reduce
from typing import Any, NamedTuple

import numpy as np

from tailrace.designs.supercap import published_host, tabulated_host
from tailrace.designs.supercap.electrodes import Activity
from tailrace.designs.supercap.system import Array, Integers, System
from tailrace.designs.supercap.terms import Share, Sites, Term, Work
from tailrace.kit import Ranks
from tailrace.kit.chains import ChainEngine, Unrounded, call_cycles, write_script

TERMS: dict[str, Mapping[str, Any]] = {"published": published_host.TERMS, "tabulated": tabulated_host.TERMS}


class Device(NamedTuple):
    """Its engines, and a `call` of the program `share_of_product` with this module's host functions.

    `clock` gives the cycles of its calls so far, on the device and for copying, if anything counts those.
    """

    engines: Mapping[str, ChainEngine]
    call: Callable[[Mapping[str, Work]], dict[str, tuple[Integers, int]]]
    clock: Callable[[], tuple[int, int]] = lambda: (0, 0)


def prepare(works: Mapping[str, Work]) -> tuple[Any, Any]:
    """The program's arguments for one run, in which each engine does its work."""
    scripts = [write_script(work.format, work.jobs, values=work.values) for work in works.values()]
    sizes = [work.format.row_length * sum(job.replies for job in work.jobs) for work in works.values()]
    return (scripts, sizes, call_cycles(scripts)), works


def finish(result: Any, works: Mapping[str, Work]) -> dict[str, tuple[Integers, int]]:
    """For each engine, a row for each of its replies, and the cycles for which it was busy."""
    each = zip(works.items(), result[0], np.atleast_1d(result[1]).tolist(), strict=True)
    return {kernel: (sums.reshape(-1, work.format.row_length), busy) for (kernel, work), sums, busy in each}


class Plan(NamedTuple):
    """Each kernel's term, and for each device of this process what each term has planned for it."""

    terms: dict[str, Term]
    devices: dict[int, dict[str, Any]]


class SharedOperator:
    """Computes potentials on the devices, which share each kernel equally. The split changes no bit.

    Under MPI, each rank calls only the device of its own number. All start each potential together, and
    `latest` has the slowest one's cycles for the last: on the device, and for copying. `cycles` is their sum.
    """

    def __init__(
        self, system: System, architecture: str, devices: Sequence[Device], ranks: Ranks | None = None
    ) -> None:
        self._system, self._terms, self._devices, self._ranks = system, TERMS[architecture], devices, ranks
        self._own = [ranks.rank] if ranks else range(len(devices))
        self.latest, self.cycles = np.zeros(2, np.int64), np.zeros(2, np.int64)
        self._kernels = list(dict.fromkeys(kernel for device in devices for kernel in device.engines))
        self._counts = np.zeros((len(devices), len(self._kernels), len(Activity._fields)), np.int64)

    @property
    def activity(self) -> dict[str, Activity]:
        """Each kernel's pairs on all devices, and its cycles on the slowest."""
        pairs, cycles = self._counts[..., 0].sum(axis=0).tolist(), self._counts[..., 1].max(axis=0).tolist()
        return dict(zip(self._kernels, map(Activity, pairs, cycles), strict=True))

    def product(self, charges: Array) -> Array:
        system = self._system
        return self._run(self._among_atoms, charges) + system.ewald.self_term(system.widths) * charges

    def potential(self, frame: System) -> Array:
        return self._run(self._plan(Sites(frame, with_points=True)), frame.point_charges)

    @cached_property
    def _among_atoms(self) -> Plan:
        return self._plan(Sites(self._system, with_points=False))

    def _plan(self, sites: Sites) -> Plan:
        plan = Plan({}, {number: {} for number in self._own})
        holders = {k: [n for n, x in enumerate(self._devices) if k in x.engines] for k in self._terms}
        for kernel, numbers in holders.items():
            if numbers:  # or else it has no work in this system
                plan.terms[kernel] = self._terms[kernel](sites, self._devices[numbers[0]].engines[kernel])
        for number, own in plan.devices.items():
            runs = max(plan.terms[kernel].passes for kernel in self._devices[number].engines)
            for kernel in self._devices[number].engines:
                share = Share(holders[kernel].index(number), len(holders[kernel]))
                own[kernel] = plan.terms[kernel].plan(share, runs)
        return plan

    def _run(self, plan: Plan, charges: Array) -> Array:
        terms, spent, shares = plan.terms, np.zeros((len(self._devices), 2), np.int64), []
        encoded = {kernel: term.encode(charges) for kernel, term in terms.items()}
        for number, own in plan.devices.items():
            before = self._devices[number].clock()
            programs = {kernel: terms[kernel].program(own[kernel], encoded[kernel].values) for kernel in own}
            shares.append(self._follow(number, programs))
            spent[number] = np.subtract(self._devices[number].clock(), before)
        sums = [
            reduce(
                term.sum.merge,
                [x[kernel] for x in shares if kernel in x],
                term.sum.zeros((self._system.atoms,)),
            )
            for kernel, term in terms.items()
        ]
        if self._ranks:
            merges: list[Any] = [np.maximum, np.maximum, *(term.sum.merge for term in terms.values())]
            spent, self._counts, *sums = self._ranks.all_reduce([spent, self._counts, *sums], merges)
        self.latest = spent[spent.sum(axis=1).argmax()]
        self.cycles = self.cycles + self.latest
        first, *others = (
            terms[k].potential(own, encoded[k].unit) for k, own in zip(terms, sums, strict=True)
        )
        return sum(others, first)

    def _follow(self, number: int, programs: Mapping[str, Any]) -> dict[str, Unrounded]:
        """Runs the terms' host programs on one device. All have the same number of runs."""
        works, sums = {kernel: next(program) for kernel, program in programs.items()}, dict[str, Unrounded]()
        while not sums:
            for kernel, (replies, busy) in self._devices[number].call(dict(works)).items():
                self._counts[number, self._kernels.index(kernel)] += (
                    sum(x.work for x in works[kernel].jobs),
                    busy,
                )
                try:
                    works[kernel] = programs[kernel].send(replies)
                except StopIteration as stop:
                    sums[kernel] = stop.value
        return sums
