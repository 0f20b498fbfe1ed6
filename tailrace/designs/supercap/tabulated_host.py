"""The host's side of the fixed-point engines: it sorts, scales and makes the tables."""

import functools
import itertools
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tailrace import Fixed, InputError
from tailrace.designs.supercap import tabulated as design
from tailrace.designs.supercap.ewald import Ewald
from tailrace.designs.supercap.ewald_sum import quantise
from tailrace.designs.supercap.solver import peak
from tailrace.designs.supercap.system import Array
from tailrace.designs.supercap.terms import Encoded, OnePassTerm, Share, Sites
from tailrace.kit import Patterns
from tailrace.kit.chains import (
    ChainJob,
    FourierEngine,
    Neighbours,
    PairEngine,
    Records,
    Transform,
    Unrounded,
    Upload,
    clustered,
    plan_modes,
    plan_pairs,
    split,
)

_REMEDY = "the presets paper and small have no such limit with --format e8m31"
# exp(−x²) is below 1e-10 from here on, which bounds both errors of the k=0 term's series.
_TAIL = 4.8
# The lanes round a distance by far less than this is beyond the cutoff.
_REACH = design.CUTOFF + 2**-20


class _Fixed(OnePassTerm):
    """A sum times `scale`, and times the charges' unit, is a potential."""

    scale: float

    def potential(self, sums: Unrounded, unit: float) -> Array:
        return np.asarray(sums[:, 0] * (self.scale * unit))


class ShortRange(_Fixed):
    """Sites are sorted by width, then into compact clusters. Each pair of widths has its own table."""

    def __init__(self, sites: Sites, engine: PairEngine) -> None:
        super().__init__(sites, engine)
        self.engine, self.sum = engine, engine.own[0].sum
        unit = sites.system.ewald.cutoff / design.CUTOFF
        positions, periods, spreads = (
            sites.positions / unit,
            sites.periods / unit,
            sites.spreads / unit**2,
        )
        longest = 2 ** (design.POSITION.integer_bits - 1) - 1
        if (extent := max(positions.max(), periods.max()) / design.CUTOFF) > longest - 1:
            raise InputError(
                f"the system spans {extent:.0f} cutoffs, and the limit is {longest - 1}; {_REMEDY}"
            )

        kinds = {spread: np.flatnonzero(spreads == spread) for spread in np.unique(spreads)[::-1].tolist()}
        orders, flags = zip(
            *(clustered(positions[k], engine.block, engine.cluster) for k in kinds.values()), strict=True
        )
        self._order = np.concatenate([k[order] for k, order in zip(kinds.values(), orders, strict=True)])
        self.places = np.unique(self._order, return_index=True)[1]
        positions = positions[self._order]
        fields = {"position": _nearest(positions, design.POSITION), engine.present: np.concatenate(flags)}
        self.records = Records(len(positions) // engine.cluster, fields)
        self._near = functools.cache(Neighbours(positions, _REACH, periods, engine.cluster).by_image)
        self._start = {"periods": _nearest(periods, design.POSITION)}

        ends = np.cumsum([0, *(len(order) // engine.cluster for order in orders)]).tolist()
        rows = dict(zip(kinds, itertools.starmap(range, itertools.pairwise(ends)), strict=True))
        meetings = [
            (rows[a], rows[b], (a + b) ** -0.5)
            for a, b in itertools.combinations_with_replacement(kinds, 2)
            if a > 0 and (b == 0) == sites.with_points
        ]
        alpha = sites.system.ewald.alpha * unit
        scale = design.screened_scale(alpha, max(eta for *_, eta in meetings))
        self._meetings = [(a, b, _table(engine, alpha, eta, scale)) for a, b, eta in meetings]
        places = design.PAIR_SUM.fraction_bits - design.CHARGE.fraction_bits
        self.scale = math.ldexp(1 / (scale * unit), -places)

    def jobs(self, share: Share) -> list[ChainJob]:
        engine, near, jobs = self.engine, self._near, []
        options: dict[str, Any] = {"near": near, "reacts": not self.sites.with_points, "start": self._start}
        for targets, sources, table in self._meetings:
            own = split(engine, targets, share.of, near, sources)[share.number]
            jobs += plan_pairs(engine, self.records, own, sources, settings=[table], **options)
        return jobs

    def encode(self, charges: Array) -> Encoded:
        integers, unit = quantise(charges, peak(charges), len(charges))[0]
        patterns = self.sites.charged(integers).take(self._order) & (1 << design.CHARGE.width) - 1
        return Encoded(patterns.reshape(-1, self.engine.cluster), float(unit))


@functools.lru_cache(maxsize=64)  # every frame needs the same ones
def _table(engine: PairEngine, alpha: float, eta: float, scale: float) -> Upload:
    try:
        return Upload(design.TABLE, {design.TABLE: engine.entries(design.screened(alpha, eta, scale))})
    except InputError:
        raise InputError(
            f"the short range's table cannot hold α × cutoff = {alpha * design.CUTOFF:.3g} with "
            f"η × cutoff = {eta * design.CUTOFF:.3g}: "
            f"it is built for up to {design.ALPHAS[1]:g} and {design.ETAS[1]:g}; {_REMEDY}"
        ) from None


class Modes(_Fixed):
    """In 2D, z is measured in a period that is a multiple of the box and over twice the system's height."""

    sum = Transform.sum

    def __init__(self, sites: Sites, engine: FourierEngine) -> None:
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
        self._engine = engine
        self._transform = Transform(indices, weights, positions / periods, sites.sources, sites.atoms)
        self.places, self.scale = np.arange(sites.count), self._transform.scale

    @property
    def targets(self) -> int:
        return len(self._transform.columns)

    def jobs(self, share: Share) -> list[ChainJob]:
        return plan_modes(self._engine, self._transform, *share)

    def encode(self, charges: Array) -> Encoded:
        integers, unit = quantise(charges, peak(charges), len(charges))[1]
        return Encoded(self.sites.charged(integers) & (1 << Transform.charge_bits) - 1, float(unit))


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
    if highest > Transform.highest_index:
        raise InputError(
            f"the system is so long that its modes reach the index {highest}, "
            f"beyond {Transform.highest_index}; {_REMEDY}"
        )


def _nearest(values: Array, format: Fixed) -> Patterns:
    """The patterns of values that fit the format, or wrap into it."""
    units = np.rint(values * 2.0**format.fraction_bits).astype(np.int64)
    units &= (1 << format.width) - 1
    return units.view(np.uint64)
