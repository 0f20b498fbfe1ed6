"""The host's side of the paper's three kernels."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tailrace.cores.limbs import Patterns
from tailrace.designs.supercap.system import Array
from tailrace.designs.supercap.terms import Encoded, PairTerm, Share, Sites
from tailrace.hw.hardware import Program
from tailrace.hw.patterns.pairs.driver import Driver
from tailrace.hw.patterns.pairs.jobs import PlannedJob, Records, plan_jobs, split
from tailrace.hw.patterns.pairs.neighbours import ROUNDING_MARGIN, Neighbours
from tailrace.hw.patterns.pairs.pattern import PairPattern
from tailrace.hw.patterns.sums import Unrounded


class _Floating(PairTerm):
    """The sites lie on the device in `_order`, and the sums are a multiple of the potential."""

    def __init__(self, sites: Sites, engine: PairPattern) -> None:
        super().__init__(sites, engine)
        self._order = np.arange(sites.count)
        self._factor = 1.0
        self._settings: dict[str, Patterns] = {}

    def encode(self, charges: Array) -> Encoded:
        # The solver's vectors shrink with its residual. A power of two brings them back into any format.
        unit = math.ldexp(1, math.frexp(np.abs(charges).max())[1])
        return Encoded(self.sum.format.encode(self.sites.charged(charges / unit)[self._order]), unit)

    def program(self, driver: Driver, plan: list[PlannedJob], charges: Patterns) -> Program[Unrounded]:
        sums = driver.zeros(self.sites.count)
        yield from driver.run(plan, sums, values=charges, parameters=self._settings)
        return self._of_atoms(sums)

    def potential(self, sums: Unrounded, unit: float) -> Array:
        potential = np.empty(len(sums))
        potential[self._order[: len(sums)]] = self.sum.format.decode(self.sum.finish(sums))
        return potential * (self._factor * unit)

    def _fields(self, **values: ArrayLike) -> dict[str, Patterns]:
        return {name: self.engine.fields[name].encode(value) for name, value in values.items()}

    def _parameters(self, **values: ArrayLike) -> dict[str, Patterns]:
        return {p.name: p.encode(values[p.name]) for p in self.engine.kernel.parameters if p.name in values}

    def _of_atoms(self, sums: dict[str, Unrounded]) -> Unrounded:
        return sums[self.engine.own[0].name][: self.sites.system.atoms]


class K0(_Floating):
    """The k = 0 term over all pairs, with heights measured from the middle. A 3D system has none."""

    def __init__(self, sites: Sites, engine: PairPattern) -> None:
        super().__init__(sites, engine)
        ewald, z = sites.system.ewald, sites.positions[:, 2]
        self._records = Records(sites.count, self._fields(height=ewald.alpha * (z - z.max() / 2)))
        self._factor = -2 * math.sqrt(math.pi) / (ewald.alpha * ewald.area)

    def plan(self, share: Share) -> list[PlannedJob]:
        if self.sites.system.ewald.periodic_axes == 3:
            return []
        targets = split(self.engine, self.sites.atoms, share.of)[share.number]
        return plan_jobs(self.engine, self._records, targets, self.sites.sources)


class ShortRange(_Floating):
    """The paper leaves out pairs of two electrodes. Here that holds for all that are a cutoff apart in z."""

    def __init__(self, sites: Sites, engine: PairPattern) -> None:
        super().__init__(sites, engine)
        ewald, positions = sites.system.ewald, sites.positions
        self._order = np.lexsort([positions[:, 2], np.arange(sites.count) >= sites.system.atoms])
        positions = positions[self._order]
        centred = positions - (positions.min(axis=0) + positions.max(axis=0)) / 2
        self._records = Records(
            sites.count, self._fields(position=centred, spread=sites.spreads[self._order])
        )
        self._near = Neighbours(positions[:, 2:], ewald.cutoff * ROUNDING_MARGIN, sites.periods[2:])
        box = np.where(sites.periods > 0, sites.periods, np.inf)
        self._settings = self._parameters(box=box, cutoff_squared=ewald.cutoff**2, alpha=ewald.alpha)

    def plan(self, share: Share) -> list[PlannedJob]:
        sources = self.sites.sources
        targets = split(self.engine, self.sites.atoms, share.of, self._near, sources)[share.number]
        return plan_jobs(self.engine, self._records, targets, sources, near=self._near)


class _TwoPasses(NamedTuple):
    modes: int
    gather: list[PlannedJob]
    scatter: list[PlannedJob]


class Modes(_Floating):
    """A share's modes follow the sites as records. Their structure factors return as their amplitudes."""

    def __init__(self, sites: Sites, engine: PairPattern) -> None:
        super().__init__(sites, engine)
        self._modes = sites.system.ewald.modes()
        self._factor = float(self._modes.weights.max(initial=0))

    @property
    def targets(self) -> int:
        return len(self._modes)

    def plan(self, share: Share) -> _TwoPasses:
        sites, positions = self.sites, self.sites.positions
        own = split(self.engine, range(len(self._modes)), share.of)[share.number]
        vectors = np.concatenate([positions - positions.max(axis=0) / 2, self._modes.wave_vectors[own]])
        weights = np.concatenate([np.ones(sites.count), self._modes.weights[own] / self._factor])
        records = Records(len(weights), self._fields(vector=vectors, weight=weights))
        modes = range(sites.count, records.count)
        gather, scatter = (
            plan_jobs(self.engine, records, modes, sites.sources),
            plan_jobs(self.engine, records, sites.atoms, modes),
        )
        return _TwoPasses(len(modes), gather, scatter)

    def program(self, driver: Driver, plan: _TwoPasses, charges: Patterns) -> Program[Unrounded]:  # type: ignore[override]
        sites = self.sites.count
        amplitudes = np.zeros((sites + plan.modes, 2), charges.dtype)
        amplitudes[:sites, 0] = charges
        factors, sums = driver.zeros(len(amplitudes)), driver.zeros(len(amplitudes))
        yield from driver.run(plan.gather, factors, values=amplitudes.copy(), parameters={})
        amplitudes[sites:] = np.column_stack([self.sum.finish(each[sites:]) for each in factors.values()])
        yield from driver.run(plan.scatter, sums, values=amplitudes, parameters={})
        return self._of_atoms(sums)


TERMS = {"k0": K0, "short_range": ShortRange, "modes": Modes}
