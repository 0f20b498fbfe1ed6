"""The host's side of the fixed-point engines: it sorts, scales and makes the tables."""

import functools
import itertools
import math

import numpy as np
from numpy.typing import NDArray

from tailrace.cores.errors import InputError
from tailrace.cores.formats import Fixed
from tailrace.cores.limbs import Patterns
from tailrace.designs.supercap import tabulated as design
from tailrace.designs.supercap.ewald import Ewald
from tailrace.designs.supercap.system import Array
from tailrace.designs.supercap.terms import Encoded, Share, Sites, Term
from tailrace.hw.hardware import Program
from tailrace.hw.patterns.pairs.driver import Driver
from tailrace.hw.patterns.pairs.jobs import PlannedJob, Records, plan_jobs, split
from tailrace.hw.patterns.pairs.neighbours import Neighbours, spatial_order
from tailrace.hw.patterns.pairs.pattern import PairPattern
from tailrace.hw.patterns.projection import Pass, Projection
from tailrace.hw.patterns.sums import Unrounded

_REMEDY = "the presets paper and small have no such limit with --format e8m31"
# exp(−x²) is below 1e-10 from here on, which bounds both errors of the k=0 term's series.
_TAIL = 4.8


class ShortRange(Term):
    """Sites are sorted by width, then into compact blocks. Each pair of widths has its own table."""

    def __init__(self, sites: Sites, engine: PairPattern) -> None:
        super().__init__(sites, engine)
        cutoff = sites.system.ewald.cutoff
        positions, periods, spreads = (
            sites.positions / cutoff,
            sites.periods / cutoff,
            sites.spreads / cutoff**2,
        )
        longest = 2 ** (design.POSITION.integer_bits - 1) - 1
        if (extent := max(positions.max(), periods.max())) > longest - 1:
            raise InputError(
                f"the system spans {extent:.0f} cutoffs, and the limit is {longest - 1}; {_REMEDY}"
            )

        kinds = {spread: np.flatnonzero(spreads == spread) for spread in np.unique(spreads)[::-1].tolist()}
        self._order = np.concatenate([k[spatial_order(positions[k], engine.lanes)] for k in kinds.values()])
        self._place = np.argsort(self._order)[: sites.system.atoms]
        positions = positions[self._order]
        self._records = Records(sites.count, {"position": _nearest(positions, design.POSITION)})
        self._near = functools.cache(Neighbours(positions, 1, periods))
        self._settings = {"box": _nearest(np.where(periods > 0, periods, longest), design.POSITION)}

        ends = np.cumsum([0, *map(len, kinds.values())]).tolist()
        rows = dict(zip(kinds, itertools.starmap(range, itertools.pairwise(ends)), strict=True))
        meetings = [
            (rows[a], rows[b], (a + b) ** -0.5)
            for a, b in itertools.combinations_with_replacement(kinds, 2)
            if a > 0 and (b == 0) == sites.with_points
        ]
        alpha = sites.system.ewald.alpha * cutoff
        scale = design.screened_scale(alpha, max(eta for *_, eta in meetings))
        self._meetings = [(a, b, self._table(alpha, eta, scale)) for a, b, eta in meetings]
        self._factor = math.ldexp(1 / (scale * cutoff), -design.PAIR_SUM.fraction_bits)

    def plan(self, share: Share) -> list[tuple[list[PlannedJob], Patterns]]:
        engine, near, plan = self.engine, self._near, []
        reacts = not self.sites.with_points
        for targets, sources, table in self._meetings:
            own = split(targets, engine.lanes, share.of, near, sources, later=reacts)[share.number]
            plan.append((plan_jobs(engine, self._records, own, sources, near=near, reacts=reacts), table))
        return plan

    def encode(self, charges: Array) -> Encoded:
        return _scaled(self.sites.charged(charges).take(self._order), np.abs(charges).max(), design.CHARGE)

    def program(
        self, driver: Driver, plan: list[tuple[list[PlannedJob], Patterns]], charges: Patterns
    ) -> Program[Unrounded]:
        sums = driver.zeros(self.sites.count)
        for jobs, table in plan:
            yield from driver.run(
                jobs, sums, values=charges, parameters=self._settings, tables={design.TABLE: table}
            )
        return self._of_atoms(sums)

    def potential(self, sums: Unrounded, unit: float) -> Array:
        return np.asarray(sums.ravel().take(self._place) * (self._factor * unit))

    def _table(self, alpha: float, eta: float, scale: float) -> Patterns:
        try:
            return self.engine.entries(design.screened(alpha, eta, scale))
        except InputError:
            raise InputError(
                f"the short range's table cannot hold α × cutoff = {alpha:.3g} with η × cutoff = {eta:.3g}: "
                f"it is built for up to {design.ALPHAS[1]:g} and {design.ETAS[1]:g}; {_REMEDY}"
            ) from None


class Modes(Term):
    """In 2D, z is measured in a period that is a multiple of the box and over twice the system's height."""

    engine: Projection

    def __init__(self, sites: Sites, engine: PairPattern) -> None:
        super().__init__(sites, engine)
        ewald, positions = sites.system.ewald, sites.positions
        modes, periods = ewald.modes(), np.array(ewald.box)
        indices, weights = modes.indices, modes.weights
        if ewald.periodic_axes == 2:
            boxes = math.ceil(2 * (positions[:, 2].max() + _TAIL / ewald.alpha) / periods[2])
            periods[2] *= boxes
            _check_index(math.ceil(_TAIL * ewald.alpha * periods[2] / math.pi))
            plane_indices, plane_weights = plane_modes(ewald, periods[2])
            indices = np.concatenate([plane_indices, indices * [1, 1, boxes]])
            weights = np.concatenate([plane_weights, weights])
        _check_index(np.abs(indices).max(initial=0))
        total = math.fsum(np.abs(weights))
        self._modes = Records(len(weights), self._fields(index=indices, weight=weights / (total or 1)))
        self._points = Records(sites.count, {"fraction": _nearest(positions / periods, design.TURNS)})
        self._factor = math.ldexp(total / design.WAVE_PEAK**2, -design.MODE_SUM.fraction_bits)

    def plan(self, share: Share) -> list[Pass]:
        own = split(range(self._modes.count), self.engine.lanes, share.of)[share.number]
        return self.engine.passes(self._modes, own, self._points, self.sites.sources, self.sites.atoms)

    def encode(self, charges: Array) -> Encoded:
        return _scaled(self.sites.charged(charges), np.abs(charges).sum(), design.SHARE)

    def program(self, driver: Driver, plan: list[Pass], charges: Patterns) -> Program[Unrounded]:
        sums = driver.zeros(self.sites.count)
        yield from self.engine.project(driver, plan, sums, values=charges, parameters={})
        return self._of_atoms(sums)

    def potential(self, sums: Unrounded, unit: float) -> Array:
        return np.asarray(sums[:, 0] * (self._factor * unit))


TERMS = {"short_range": ShortRange, "modes": Modes}


def plane_modes(ewald: Ewald, period: float) -> tuple[NDArray[np.int64], Array]:
    """The k=0 term as modes along z: their indices and weights. It holds for |z| well below half the period.

    That term is −2π|z|/S, smoothed by the Ewald Gaussian. Repeated with this period, |z| is a triangle
    wave, which is a constant and odd harmonics.
    """
    odd = np.arange(1, math.ceil(_TAIL * ewald.alpha * period / math.pi) + 1, 2)
    harmonics = -2 * period / (math.pi * odd) ** 2 * np.exp(-((math.pi * odd / (period * ewald.alpha)) ** 2))
    weights = -math.tau / ewald.area * np.concatenate([[period / 4], harmonics])
    return np.outer(np.concatenate([[0], odd]), [0, 0, 1]), weights


def _check_index(highest: int) -> None:
    if highest > (limit := design.INDEX.limits[1]):
        raise InputError(
            f"the system is so long that its modes reach the index {highest}, beyond {limit}; {_REMEDY}"
        )


def _nearest(values: Array, format: Fixed) -> Patterns:
    """The patterns of values that fit the format, or wrap into it."""
    units = np.rint(values * 2.0**format.fraction_bits).astype(np.int64)
    units &= (1 << format.width) - 1
    return units.view(np.uint64)


def _scaled(charges: Array, bound: float, format: Fixed) -> Encoded:
    """The charges in a unit that makes `bound` the format's greatest value."""
    unit = float(bound) / (1 - 2.0**-format.fraction_bits) or 1.0
    return Encoded(_nearest(charges / unit, format), unit)
