"""Counts and sums by bin."""

from typing import Any

import numpy as np

from tailrace.hw.programs.front.intrinsics import fixed, refuse
from tailrace.hw.programs.front.registry import implements
from tailrace.hw.programs.library.axes import Array, each

MOST_WAYS = 256
MOST_COUNTERS = 1 << 14
"""So many stay in the cache of a small part."""


@implements(np.bincount)
def bincount(x: Array, /, weights: Array = None, minlength: int = 0) -> Array:
    x = np.asarray(x)
    if x.ndim != 1 or x.dtype.kind not in "biu":
        refuse("np.bincount takes integers in one dimension")
    if minlength < 0 or np.any(x < 0):
        raise ValueError("np.bincount takes no negative elements, and no negative minlength")
    length = max(int(minlength), int(np.max(x)) + 1 if len(x) else 0)
    if weights is not None and np.shape(weights) != x.shape:
        raise ValueError("The weights and list don't have the same length.")
    return _counts(x, length) if weights is None else _sums(x, np.asarray(weights, np.float64), length)


def _counts(bins: Array, length: int) -> Array:
    """How often each bin occurs.

    Adding to a counter must wait for the last store to it. So there are several rows of counters, and a pass
    adds one element to each row.
    """
    ways = 1
    while 2 * ways <= MOST_WAYS and 2 * ways * length <= min(MOST_COUNTERS, len(bins)):
        ways *= 2
    counters, start = np.zeros((length, ways), np.int32), 0
    while start < len(bins):
        for way in range(min(ways, len(bins) - start)):
            counters[int(bins[start + way]), way] += 1
        start += ways
    return np.sum(counters, axis=1, dtype=np.intp)


def _sums(bins: Array, weights: Array, length: int) -> Array:
    """The sum of the weights in each bin, in their order."""
    sums = np.zeros(length, weights.dtype)
    for k in range(len(bins)):
        sums[int(bins[k])] += weights[k]
    return sums


@implements(np.histogram)
def histogram(
    a: Array, bins: Any = 10, range: Any = None, density: Any = None, weights: Array = None
) -> tuple[Array, Array]:
    """Each value goes to the bin that NumPy gives it, between the same edges."""
    a = np.asarray(a)
    if weights is not None and np.shape(weights) != a.shape:
        raise ValueError("weights should have the same shape as a.")
    a = np.ravel(a.astype(np.uint8) if a.dtype.kind == "b" else a)
    edges = histogram_bin_edges(a, bins, range)
    places = _even_places(a, edges) if np.ndim(bins) == 0 else _uneven_places(a, edges)
    count = max(len(edges) - 1, 0)
    if weights is None:
        totals = _counts(places, count + 1)[:count].copy()
    else:
        weights = np.ravel(weights)
        wide = (
            weights.astype(np.result_type(weights.dtype, np.float64))
            if weights.dtype.kind in "fc"
            else weights
        )
        totals = _sums(places, wide, count + 1)[:count].astype(weights.dtype)
    if density is not None and fixed(density):
        return totals / np.diff(edges).astype(np.float64) / np.sum(totals), edges
    return totals, edges


@implements(np.histogram_bin_edges)
def histogram_bin_edges(a: Array, bins: Any = 10, range: Any = None) -> Array:
    if isinstance(bins, str) or np.ndim(bins) > 1:
        refuse("the bins of a histogram are a count, or an array of edges")
    if np.ndim(bins) == 1:
        edges = np.array(bins)
        if np.any(edges[:-1] > edges[1:]):
            raise ValueError("`bins` must increase monotonically, when an array")
        return edges
    if bins < 1:
        raise ValueError("`bins` must be positive, when an integer")
    a = np.asarray(a)
    if range is not None:
        first, last = range[0] * 1.0, range[1] * 1.0
    else:
        number = np.result_type(a.dtype, 1.0).type
        first, last = (number(np.min(a)), number(np.max(a))) if a.size else (number(0), number(1))
    if not (np.isfinite(first) and np.isfinite(last) and first <= last):
        raise ValueError("the range of a histogram must be finite, and must not decrease")
    if first == last:
        first, last = first - 0.5, last + 0.5
    edges = np.linspace(first, last, int(bins) + 1, dtype=np.result_type(first, last, a.dtype))
    if np.any(edges[:-1] >= edges[1:]):
        raise ValueError("Too many bins for data range")
    return edges


def _even_places(a: Array, edges: Array) -> Array:
    """Each value's bin, or one past the last. A guess is one off at most, and the edges settle it."""
    count = len(edges) - 1
    first, last = edges[0], edges[count]
    wide = np.result_type(edges.dtype, np.float32).type
    span = wide(last) - wide(first)

    def place(x: Any) -> Any:
        is_inside = first <= x <= last
        guess = min(
            int(np.int32((wide(x) - wide(first)) / span * count if is_inside else wide(0))), count - 1
        )
        step = -1 if x < edges[guess] else 1 if x >= edges[guess + 1] and guess < count - 1 else 0
        return np.int32(max(guess + step, 0) if is_inside else count)

    return each(place, np.int32, a.astype(edges.dtype))


def _uneven_places(a: Array, edges: Array) -> Array:
    count = max(len(edges) - 1, 0)
    places = np.searchsorted(edges, a, "right") - 1
    is_at_end = (a == edges[count]) & (count > 0)
    return np.where(is_at_end, count - 1, np.where(places < 0, count, places))


@implements(np.digitize)
def digitize(x: Array, bins: Array, right: bool = False) -> Array:
    bins = np.asarray(bins)
    side: Any = "left" if fixed(right) else "right"
    is_rising = not np.any(bins[:-1] > bins[1:])
    if not is_rising and np.any(bins[:-1] < bins[1:]):
        raise ValueError("bins must be monotonically increasing or decreasing")
    places = np.searchsorted(np.where(is_rising, bins, bins[::-1]), x, side)
    return np.where(is_rising, places, len(bins) - places)[()]
