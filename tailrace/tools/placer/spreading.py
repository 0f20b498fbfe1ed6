"""Global placement: about where each macro goes.

It alternates between pulling the macros together, as by springs, and spreading them until they fit. That is
the method of Kim, Lee and Markov, "SimPL: An Effective Placement Algorithm".
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from tailrace.tools.placer.packing import Macro
from tailrace.tools.placer.sites import Kind, Sites
from tailrace.tools.placer.timing import Connections, Floats

# The share of each kind's sites that may be taken, which leaves room to move and to route. Then the guests'.
_DENSITY, _GUEST_DENSITY = {Kind.LOGIC: 0.7, Kind.MEMORY: 0.6, Kind.DSP: 0.85, Kind.BLOCK_RAM: 0.85}, 0.7
_LEAF = 48  # sites, or an eighth as many DSPs or RAMs
_ANCHORS = np.geomspace(1e-4, 0.3, 50)  # how hard each round holds the macros where they were spread to
_SOLVER_STEPS, _SOLVED = 60, 1e-12
_SHORT = 0.5  # ns; a spring that is longer than this pulls no harder
_CENTRES = 50


class _Region:
    """Sites, halved again and again across their longer side."""

    def __init__(self, positions: Floats, leaf: int) -> None:
        self.count, self.low, self.high = len(positions), positions.min(axis=0), positions.max(axis=0)
        self.axis, self.halves = int((self.high - self.low).argmax()), list[_Region]()
        if self.count > leaf:
            order = np.lexsort([positions[:, 1 - self.axis], positions[:, self.axis]])
            self.halves = [_Region(positions[half], leaf) for half in np.array_split(order, 2)]

    def spread(self, points: Floats, sizes: NDArray[np.intp], own: NDArray[np.intp], density: float) -> None:
        """Moves those points as little as it takes to leave no region denser than that."""
        if not self.halves or not len(own):
            points[own] = points[own].clip(self.low, self.high)
            return
        own = own[points[own, self.axis].argsort(kind="stable")]
        (first, second), totals = self.halves, np.append(0, sizes[own].cumsum())
        density = max(density, totals[-1] / self.count)
        cut = (first.high[self.axis] + second.low[self.axis]) / 2
        wanted = totals[points[own, self.axis].searchsorted(cut)]
        allowed = min(max(wanted, totals[-1] - density * second.count), density * first.count)
        count = (totals[1:] - sizes[own] / 2).searchsorted(allowed)
        first.spread(points, sizes, own[:count], density)
        second.spread(points, sizes, own[count:], density)


def place_roughly(sites: Sites, macros: Sequence[Macro], connections: Connections) -> Floats:
    """The middle of each macro."""
    sizes, kinds, are_guests = np.array([(len(x.parts), x.kind, x.is_guest) for x in macros]).T
    groups = [
        (Kind.LOGIC, np.flatnonzero((kinds <= Kind.MEMORY) & (are_guests == 0)), _DENSITY[Kind.LOGIC]),
        (Kind.LOGIC, np.flatnonzero(are_guests), _GUEST_DENSITY),
        *((kind, np.flatnonzero(kinds == kind), _DENSITY[kind]) for kind in Kind if kind != Kind.LOGIC),
    ]
    groups = [group for group in groups if len(group[1])]
    window = _window(sites, [(kind, sizes[own].sum() / density) for kind, own, density in groups])
    regions = {
        kind: _Region(own, _LEAF if kind <= Kind.MEMORY else _LEAF // 8) for kind, own in window.items()
    }

    def spread(points: Floats) -> Floats:
        for kind, own, density in groups:
            regions[kind].spread(points, sizes, own, density)
        return points

    macro_of, logic = np.repeat(np.arange(len(macros)), sizes), window[Kind.LOGIC]
    ends = macro_of[connections.sources], macro_of[connections.sinks]
    points = spread(np.random.default_rng(0).choice(logic, len(macros)).astype(float))
    pulled = points
    for anchor in _ANCHORS:
        stiffness = connections.share / np.maximum(connections.lengths(pulled[macro_of]), _SHORT)
        springs = sparse.csr_array((stiffness, ends), (len(macros),) * 2)
        springs += springs.T
        held = anchor * sizes
        matrix = sparse.csr_array(sparse.diags_array(springs.sum(axis=1) + held) - springs)
        pulled = np.column_stack([_solve(matrix, held * points[:, k], pulled[:, k]) for k in range(2)])
        # Nothing is fixed, so weak anchors let all shrink to a point. Only its shape counts.
        shape = (pulled - pulled.mean(axis=0)) / (pulled.std(axis=0) + np.finfo(float).tiny)
        points = spread(shape * points.std(axis=0) + points.mean(axis=0))
    return points


def _solve(matrix: sparse.csr_array, wanted: Floats, x: Floats) -> Floats:
    """Conjugate gradient from x on. SciPy's waits for BLAS's threads, whose count would change the result."""
    diagonal, residual = matrix.diagonal(), wanted - matrix @ x
    direction, previous = np.zeros_like(x), np.inf
    for _ in range(_SOLVER_STEPS):
        scaled = residual / diagonal
        if (size := np.einsum("i,i", residual, scaled)) < _SOLVED:
            break
        direction, previous = scaled + size / previous * direction, size
        change = matrix @ direction
        step = size / np.einsum("i,i", direction, change)
        x, residual = x + step * direction, residual - step * change
    return x


def _window(sites: Sites, needs: Sequence[tuple[Kind, float]]) -> dict[Kind, Floats]:
    """The positions of each kind in a small square that has that many sites of them, if the chip has."""
    positions = {kind: sites.positions[sites.of_kind(kind)] for kind in Kind}

    def distances(kind: Kind, centre: Floats) -> Floats:
        return np.asarray(np.abs(positions[kind] - centre).max(axis=1))

    def radius(centre: Floats) -> np.floating:
        return max(
            np.quantile(distances(kind, centre), min(count / len(positions[kind]), 1), method="higher")
            for kind, count in needs
        )

    centre = min(np.random.default_rng(0).choice(positions[Kind.LOGIC], _CENTRES), key=radius)
    reach = radius(centre)
    return {kind: positions[kind][distances(kind, centre) <= reach] for kind, _ in needs}
