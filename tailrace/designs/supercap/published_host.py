"""The host's side of the paper's three kernels."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tailrace.designs.supercap.system import Array
from tailrace.designs.supercap.terms import Encoded, HostProgram, OnePassTerm, Share, Sites, Term
from tailrace.kit import Patterns
from tailrace.kit.chains import (
    ROUNDING_MARGIN,
    ChainJob,
    Neighbours,
    PairEngine,
    Records,
    Unrounded,
    Upload,
    plan_pairs,
    split,
)


class _Floating(Term):
    """The sites lie on the device in `_order`, and the sums are a multiple of the potential."""

    def __init__(self, sites: Sites, engine: PairEngine) -> None:
        super().__init__(sites, engine)
        self.engine, self.sum = engine, engine.own[0].sum
        self._order, self._factor = np.arange(sites.count), 1.0

    def encode(self, charges: Array) -> Encoded:
        # The solver's vectors have any scale. A power of two brings them into the format.
        unit = math.ldexp(1, math.frexp(np.abs(charges).max())[1])
        return Encoded(
            self.sum.format.encode(self.sites.charged(charges / unit)[self._order, np.newaxis]), unit
        )

    def potential(self, sums: Unrounded, unit: float) -> Array:
        return np.asarray(self.sum.format.decode(self.sum.finish(sums)) * (self._factor * unit))

    def _fields(self, **values: ArrayLike) -> dict[str, Patterns]:
        return {name: self.engine.fields[name].encode(value) for name, value in values.items()}


class K0(_Floating, OnePassTerm):
    """The k = 0 term over all pairs, with heights measured from the middle. A 3D system has none."""

    def __init__(self, sites: Sites, engine: PairEngine) -> None:
        super().__init__(sites, engine)
        ewald, z = sites.system.ewald, sites.positions[:, 2]
        self._records = Records(sites.count, self._fields(height=ewald.alpha * (z - z.max() / 2)))
        self._factor = -2 * math.sqrt(math.pi) / (ewald.alpha * ewald.area)
        self.places = self._order

    def jobs(self, share: Share) -> list[ChainJob]:
        if self.sites.system.ewald.periodic_axes == 3:
            return []
        targets = split(self.engine, self.sites.atoms, share.of)[share.number]
        return plan_pairs(self.engine, self._records, targets, self.sites.sources)


class ShortRange(_Floating, OnePassTerm):
    """The paper leaves out pairs of two electrodes. Here that holds for all that are a cutoff apart in z."""

    def __init__(self, sites: Sites, engine: PairEngine) -> None:
        super().__init__(sites, engine)
        ewald, positions = sites.system.ewald, sites.positions
        self._order = np.lexsort([positions[:, 2], np.arange(sites.count) >= sites.system.atoms])
        positions, self.places = positions[self._order], np.argsort(self._order)
        centred = positions - (positions.min(axis=0) + positions.max(axis=0)) / 2
        self._records = Records(
            sites.count, self._fields(position=centred, spread=sites.spreads[self._order])
        )
        self._near = Neighbours(positions[:, 2:], ewald.cutoff * ROUNDING_MARGIN, sites.periods[2:])
        box = np.where(sites.periods > 0, sites.periods, np.inf)
        values: dict[str, Any] = {"box": box, "cutoff_squared": ewald.cutoff**2, "alpha": ewald.alpha}
        self._settings = [
            Upload(p.name, {p.name: p.encode(values[p.name])}) for p in engine.kernel.parameters
        ]

    def jobs(self, share: Share) -> list[ChainJob]:
        sources = self.sites.sources
        targets = split(self.engine, self.sites.atoms, share.of, self._near, sources)[share.number]
        return plan_pairs(
            self.engine, self._records, targets, sources, near=self._near, settings=self._settings
        )


class Modes(_Floating):
    """A share's modes follow the sites as records. Their structure factors return as their amplitudes."""

    passes = 2

    def __init__(self, sites: Sites, engine: PairEngine) -> None:
        super().__init__(sites, engine)
        self._modes = sites.system.ewald.modes()
        self._factor = float(self._modes.weights.max(initial=0))

    @property
    def targets(self) -> int:
        return len(self._modes)

    def plan(self, share: Share, runs: int) -> list[list[ChainJob]]:
        sites, positions = self.sites, self.sites.positions
        own = split(self.engine, range(len(self._modes)), share.of)[share.number]
        vectors = np.concatenate([positions - positions.max(axis=0) / 2, self._modes.wave_vectors[own]])
        weights = np.concatenate([np.ones(sites.count), self._modes.weights[own] / self._factor])
        records = Records(len(weights), self._fields(vector=vectors, weight=weights))
        modes = range(sites.count, records.count)
        return [
            plan_pairs(self.engine, records, modes, sites.sources),
            plan_pairs(self.engine, records, sites.atoms, modes),
        ]

    def program(self, plan: list[list[ChainJob]], values: Patterns) -> HostProgram:
        (gather, scatter), sites = plan, self.sites.count
        amplitudes = np.zeros((sites + len(self._modes), 1, 2), values.dtype)
        amplitudes[:sites, :, 0] = values
        sums = self.sum.zeros(amplitudes.shape)
        yield from self.run(gather, amplitudes.copy(), sums)
        amplitudes[sites:] = self.sum.finish(sums[sites:])
        yield from self.run(scatter, amplitudes, sums)
        return np.asarray(sums[: self.sites.system.atoms, 0, 0])


TERMS = {"k0": K0, "short_range": ShortRange, "modes": Modes}
