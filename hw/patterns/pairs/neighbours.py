"""Neighbour search: orders points so that near ones are close in memory, and finds each block's sources."""

import itertools
import math
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from tailrace.hw.patterns.pairs.schedule import IMAGE_BITS

Points: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.intp]
Spans: TypeAlias = NDArray[np.intp]
"""Ranges of clusters: a row for each, with its start, its stop and its periodic image."""

LEAST_GROUP = 4
"""At least this many consecutive points are skipped or kept together."""
ROUNDING_MARGIN = 1 + 2**-8
"""A kernel decides its cutoff on rounded coordinates. This much more reach covers most formats."""
# Clusters trade points with one of this many others, in this many rounds. More gain next to nothing.
_PARTNERS, _ROUNDS, _ROUNDS_A_SEARCH = 6, 160, 16
_SWEEPS = 3  # of the clusters, to shorten the path through them
# Layers are apart by this many of a cluster's radii, and have at least this many clusters on average.
_WIDE_GAP, _CLUSTERS_A_LAYER = 1.5, 16


def wrapped(points: Points, periods: Points) -> Points:
    """The points wrapped into the periodic box. `periods` is 0 for an axis that is not periodic."""
    lengths = np.where(periods > 0, periods, 1)
    # The remainder of a tiny negative number rounds to the period itself; a second one makes that 0.
    return np.where(periods > 0, points % lengths % lengths, points)


def clustered(points: Points, block: int, cluster: int) -> tuple[Indices, NDArray[np.bool_]]:
    """An order in which each `block` of consecutive points, and each `cluster` in it, is compact.

    Where points run out before a cluster is full, the last is repeated. The flags are false for those copies.
    """
    orders, flags = [], []
    for layer in _layers(points, cluster):
        order = layer[_bisected(points[layer], block, _group(cluster))]
        if cluster >= LEAST_GROUP and (whole := len(order) // cluster * cluster) > cluster:
            clusters = _traded(points, order[:whole].reshape(-1, cluster))
            path = _short_path(points[clusters].mean(axis=1)) if block == cluster else slice(None)
            order[:whole] = clusters[path].ravel()
        places = np.arange(len(order) + -len(order) % cluster)
        orders.append(order[np.minimum(places, len(order) - 1)])
        flags.append(places < len(order))
    return np.concatenate(orders), np.concatenate(flags)


class Neighbours:
    """Called with a range of clusters of `wrapped` points, it gives the clusters that may be in `reach`."""

    def __init__(self, points: Points, reach: float, periods: Points, cluster: int = 1) -> None:
        self._points, self._reach, self._cluster, self._group = points, reach, cluster, _group(cluster)
        self._periods, self._lengths = periods, np.where(periods > 0, periods, np.inf)
        self._centres, self._offsets, self._radii = _boxes(points, self._group)
        self._widest = float(np.linalg.norm(self._radii, axis=1).max())
        self._tree = KDTree(self._centres, boxsize=periods)

    def __call__(self, block: range) -> Spans:
        """Whichever image is nearest: that is left to the kernel."""
        return self._spans(self._search(block)[0], 0)

    def by_image(self, block: range) -> Spans:
        """A cluster is listed for each of its images that may be in reach."""
        groups, low, high = self._search(block)
        apart, sizes = self._centres[groups] - (low + high) / 2, self._radii[groups] + (high - low) / 2
        limit, axes = self._reach**2, []
        for axis, period in enumerate(self._periods.tolist()):
            shifts = enumerate([0, period, -period] if period else [0])
            gaps = ((k, np.maximum(np.abs(apart[:, axis] + x) - sizes[:, axis], 0) ** 2) for k, x in shifts)
            axes.append([(k << IMAGE_BITS * axis, gap) for k, gap in gaps if (gap <= limit).any()])
        images = (zip(*each, strict=True) for each in itertools.product(*axes))
        return np.concatenate([self._spans(groups[sum(gaps) <= limit], sum(codes)) for codes, gaps in images])

    def _search(self, block: range) -> tuple[Indices, Points, Points]:
        """The groups in reach, and the corners of the block's box."""
        points = self._points[block.start * self._cluster : block.stop * self._cluster]
        low, high = points.min(axis=0), points.max(axis=0)
        reach = self._reach + self._widest + np.linalg.norm(high - low) / 2
        groups = np.array(self._tree.query_ball_point((low + high) / 2, reach, return_sorted=True), np.intp)
        # A block is seldom a full box, so its parts are tested one by one.
        return groups[self._reaches(groups, *_boxes(points, max(self._group, 2 * LEAST_GROUP)))], low, high

    def _spans(self, groups: Indices, image: int) -> Spans:
        edges = groups[np.diff(groups, prepend=-2) > 1], groups[np.diff(groups, append=-1) != 1] + 1
        starts, stops = (np.minimum(each * self._group, len(self._points)) // self._cluster for each in edges)
        return np.column_stack([starts, stops, np.full_like(starts, image)])

    def _reaches(self, groups: Indices, centres: Points, offsets: Points, radii: Points) -> NDArray[np.bool_]:
        """For each group, whether it may have a point in reach of one of these parts."""
        apart = self._centres[groups] - centres[:, np.newaxis]
        apart -= self._periods * np.rint(apart / self._lengths)
        sizes, limit = self._radii[groups] + radii[:, np.newaxis], self._reach**2
        gaps = np.maximum(np.abs(apart) - sizes, 0) ** 2
        squared, between_boxes = np.einsum("pga,pga->pg", apart, apart), np.einsum("pga->pg", gaps)
        reaches = np.asarray((squared <= limit).any(axis=0))
        part, at = np.nonzero((between_boxes <= limit) & ~reaches)
        # At the rim, the two points that are nearest along the line between the centres decide nearly all.
        apart, theirs, ours = apart[part, at], self._offsets[groups[at]], offsets[part]
        along, pair = apart / np.sqrt(squared[part, at, np.newaxis]), np.arange(len(at))
        closest = apart + theirs[pair, np.einsum("pka,pa->pk", theirs, along).argmin(axis=1)]
        closest -= ours[pair, np.einsum("pka,pa->pk", ours, along).argmax(axis=1)]
        reaches[at[np.einsum("pa,pa->p", closest, closest) <= limit]] = True
        # That is for the nearest image of the centres. Some of their points may have another.
        around = np.maximum(self._lengths - np.abs(apart) - sizes[part, at], 0) ** 2 - gaps[part, at]
        is_open = np.einsum("pa,pa->p", closest, along) <= self._reach
        is_open = (is_open | (between_boxes[part, at] + around.min(axis=1) <= limit)) & ~reaches[at]
        each = (apart[:, np.newaxis] + theirs)[is_open, np.newaxis] - ours[is_open, :, np.newaxis]
        each -= self._periods * np.rint(each / self._lengths)
        reaches[at[is_open][(np.einsum("pjka,pjka->pjk", each, each) <= limit).any(axis=(1, 2))]] = True
        return reaches


def _group(cluster: int) -> int:
    return cluster * -(-LEAST_GROUP // cluster)


def _layers(points: Points, cluster: int) -> list[Indices]:
    """The points, parted at empty planes so wide that no cluster should span one; unless those are many."""
    everyone = np.arange(len(points))
    if cluster < LEAST_GROUP or len(points) < 2 * _CLUSTERS_A_LAYER * cluster:
        return [everyone]
    radius = np.median(KDTree(points).query(points[::cluster], k=[cluster])[0])
    labels = []
    for along in points.T:
        ascending = np.sort(along)
        labels.append(np.searchsorted(ascending[1:][np.diff(ascending) > _WIDE_GAP * radius], along, "right"))
    _, layers, counts = np.unique(np.transpose(labels), axis=0, return_inverse=True, return_counts=True)
    if len(counts) * _CLUSTERS_A_LAYER * cluster > len(points):
        return [everyone]
    return np.split(np.argsort(layers.ravel(), kind="stable"), np.cumsum(counts)[:-1])


def _bisected(points: Points, block: int, group: int) -> Indices:
    """The order of a k-d tree, whose cuts fall between blocks, and within a block between groups."""
    order = np.arange(len(points))
    block = max(block, group) if group % block == 0 else block
    pending = [(0, len(points))]
    while pending:
        start, stop = pending.pop()
        unit = block if stop - start > block else group
        if stop - start > unit:
            part = points[order[start:stop]]
            middle = unit * -(-(stop - start) // (2 * unit))
            order[start:stop] = order[start:stop][
                np.argsort(part[:, part.var(axis=0).argmax()], kind="stable")
            ]
            pending += [(start, start + middle), (start + middle, stop)]
    return order


def _traded(points: Points, clusters: Indices) -> Indices:
    """Rounder clusters: two near ones share their points anew, by a cut across the line between them."""
    rng, (count, size), own = np.random.default_rng(0), clusters.shape, np.arange(len(clusters))
    centres = points[clusters].mean(axis=1)
    for turn in range(_ROUNDS):
        if turn % _ROUNDS_A_SEARCH == 0:
            nearest = KDTree(centres).query(centres, k=min(1 + _PARTNERS, count))[1]
        wanted, rank = nearest[own, rng.integers(1, nearest.shape[1], count)], rng.permutation(count)
        # Of the proposals that a cluster has a part in, only the one of least rank can be taken up.
        least = rank.copy()
        np.minimum.at(least, wanted, rank)
        first = own[(least == rank) & (least[wanted] == rank) & (wanted != own)]
        second = wanted[first]
        both = np.hstack([clusters[first], clusters[second]])
        along = np.einsum("pka,pa->pk", points[both], centres[second] - centres[first])
        both = np.take_along_axis(both, np.argsort(along, axis=1, kind="stable"), axis=1)
        for which, members in (first, both[:, :size]), (second, both[:, size:]):
            clusters[which], centres[which] = members, points[members].mean(axis=1)
    return clusters


def _short_path(points: Points) -> Indices:
    """A shorter path through the points than their own order, by 2-opt moves between near ones.

    A sphere cuts a path in proportion to its length, and each piece within is an entry of a schedule.
    """
    path, places, xyz = np.arange(len(points)), np.arange(len(points)), points.tolist()
    nearest = KDTree(points).query(points, k=min(1 + _PARTNERS, len(points)))[1][:, 1:].tolist()

    def apart(a: int, b: int) -> float:
        return math.dist(xyz[path[a]], xyz[path[b]]) if a >= 0 and b < len(path) else 0.0

    for _ in range(_SWEEPS):
        for point, others in enumerate(nearest):
            for other, side in itertools.product(others, (0, 1)):
                first, last = sorted((int(places[point]) - side, int(places[other]) - side))
                if apart(first, last) + apart(first + 1, last + 1) < apart(first, first + 1) + apart(
                    last, last + 1
                ):
                    turned = slice(first + 1, last + 1)
                    path[turned] = path[turned][::-1]
                    places[path[turned]] = np.arange(turned.start, turned.stop)
    return path


def _boxes(points: Points, size: int) -> tuple[Points, Points, Points]:
    """For each `size` consecutive points: the centre of their box, their offsets, and its half edges."""
    groups = points[np.minimum(np.arange(len(points) + -len(points) % size), len(points) - 1)]
    groups = groups.reshape(-1, size, points.shape[1])
    low, high = groups.min(axis=1), groups.max(axis=1)
    return (low + high) / 2, groups - ((low + high) / 2)[:, np.newaxis], (high - low) / 2
