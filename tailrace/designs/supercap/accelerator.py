"""The solver's operator on one device or several, whichever architecture they hold."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

from tailrace.designs.supercap import published_host as published
from tailrace.designs.supercap import tabulated_host as tabulated
from tailrace.designs.supercap.system import Array, System
from tailrace.designs.supercap.terms import Share, Sites, Term
from tailrace.hw.hardware.assembly import Assembly
from tailrace.sim.devices import Devices

TERMS: dict[str, Mapping[str, Any]] = {"published": published.TERMS, "tabulated": tabulated.TERMS}


class Accelerator:
    """Computes A·Q on the devices, which share each kernel equally. The split changes no bit of it.

    `cycles_per_product` is that of the latest product, on the slowest device.
    """

    def __init__(self, system: System, architecture: str, devices: Devices[Assembly]) -> None:
        self._system, self._terms, self._devices = system, TERMS[architecture], devices
        self._self_term = system.ewald.self_term(system.widths)
        self._drivers = {number: dict[str, Any]() for number in devices.hosts}
        self.cycles_per_product: int | None = None

    def product(self, charges: Array) -> Array:
        potential = self._run(*self._among_atoms, charges)
        self.cycles_per_product = self._devices.latest_cycles
        potential += self._self_term * charges
        return potential

    def potential(self, frame: System) -> Array:
        return self._run(*self._prepare(Sites(frame, with_points=True)), frame.point_charges)

    @cached_property
    def _among_atoms(self) -> tuple[dict[str, Term], dict[int, dict[str, Any]]]:
        return self._prepare(Sites(self._system, with_points=False))

    def _prepare(self, sites: Sites) -> tuple[dict[str, Term], dict[int, dict[str, Any]]]:
        """Each kernel's term, and for each device of this process its plan of each."""
        terms, plans = {}, {number: dict[str, Any]() for number in self._drivers}
        for kernel, make in self._terms.items():
            if not (holders := self._devices.holders(kernel)):
                continue  # it has no work in this system
            terms[kernel] = term = make(sites, self._devices.hardware[holders[0]].engines[kernel])
            for number in plans.keys() & holders:
                self._drivers[number].setdefault(kernel, term.driver())
                plans[number][kernel] = term.plan(Share(holders.index(number), len(holders)))
        return terms, plans

    def _run(self, terms: dict[str, Term], plans: dict[int, dict[str, Any]], charges: Array) -> Array:
        encoded = {kernel: term.encode(charges) for kernel, term in terms.items()}
        programs = {
            number: {
                kernel: terms[kernel].program(self._drivers[number][kernel], plan, encoded[kernel].patterns)
                for kernel, plan in own.items()
            }
            for number, own in plans.items()
        }
        sums = self._devices.total(
            programs, {kernel: term.sum for kernel, term in terms.items()}, (self._system.atoms,)
        )
        first, *others = (
            term.potential(sums[kernel], encoded[kernel].unit) for kernel, term in terms.items()
        )
        return sum(others, first)
