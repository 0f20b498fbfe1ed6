"""The jumps and kinks of a function that can only be sampled.

On an interval that is halved, fourth differences fall 16 times where the function is smooth, twice at a
kink, and not at all at a jump. So the search follows the halves in which they fall slowly.
"""

from collections.abc import Callable
from fractions import Fraction

import numpy as np

from tailrace.cores.tables.curve import Reals
from tailrace.cores.tables.grid import roundest

FIRST_INTERVALS = 1024
# More than this many are noise, or too dense to be worth a segment each.
MOST_KINKS = 1024
LEVELS = 60
# Differences below this share of the values are rounding.
NOISE = 2.0**-44
# An interval is followed if its differences are at least this share of its parent's.
SLOW_FALL = 1 / 10
# A kink is told from a sharp bend by looking at an interval this many times as long.
ZOOM = 16

_OFFSETS = np.linspace(-1, 1, 9)


def find_kinks(
    function: Callable[[Reals], Reals], domain: tuple[float, float], error: float, relative: bool
) -> list[Fraction]:
    """The first number after each jump, and a number at each kink, that matters at that bound."""
    low, high = domain

    def roughness(centres: Reals, radii: Reals | float) -> Reals:
        """The greatest fourth difference in each interval, or zero if it is lost in rounding."""
        x = np.clip(centres[:, np.newaxis] + np.multiply.outer(radii, _OFFSETS), low, high)
        points, places = np.unique(x, return_inverse=True)
        values = function(points)[places].reshape(x.shape)
        with np.errstate(all="ignore"):
            slope = np.median(np.abs(np.diff(values)), axis=1) * 4 / radii
            noise = NOISE * (np.abs(values).max(axis=1) + slope * np.abs(centres))
            differences = np.abs(np.diff(values, 4)).max(axis=1)
            return np.where(differences > noise, differences, 0)

    # Interval k reaches from k - 1 to k + 1 radii, so each point is well inside one.
    numbers, radius = np.arange(1, 2 * FIRST_INTERVALS), (high - low) / (2 * FIRST_INTERVALS)
    rough, ends = roughness(low + numbers * radius, radius), [np.zeros((0, 3))]
    numbers, rough = numbers[rough > 0].astype(object), rough[rough > 0]
    for level in range(LEVELS):
        if not 0 < len(numbers) <= 8 * MOST_KINKS:
            break
        centres = low + numbers.astype(float) * radius
        halves = 2 * numbers[:, np.newaxis] + [-1, 0, 1]
        finer = roughness(low + halves.astype(float).ravel() * (radius / 2), radius / 2).reshape(-1, 3)
        has_room = (radius > 8 * np.spacing(max(-low, abs(low), 0) + np.abs(centres))) & (level < LEVELS - 1)
        follows = (finer >= SLOW_FALL * rough[:, np.newaxis]) & has_room[:, np.newaxis]
        ends.append(np.column_stack([centres, np.full_like(centres, radius), rough])[~follows.any(axis=1)])
        numbers, first = np.unique(halves[follows], return_index=True)
        rough, radius = finer[follows][first], radius / 2

    found = np.concatenate(ends)
    found = found[(low < found[:, 0] - ZOOM * found[:, 1]) & (found[:, 0] + ZOOM * found[:, 1] < high)]
    if len(found):
        found = found[roughness(found[:, 0], ZOOM * found[:, 1]) < ZOOM**2 * found[:, 2]]
    kinks = _shortest_of_each_cluster(found)
    if not len(kinks):
        return []
    centres, radii, rough = kinks.T
    gaps = np.diff([low, *centres, high])
    harm = rough / radii * np.minimum(gaps[:-1], gaps[1:])
    kinks = kinks[harm > error * (np.abs(function(centres)) if relative else 1)]
    return [_locate(function, *kink) for kink in kinks.tolist()] if len(kinks) <= MOST_KINKS else []


def _shortest_of_each_cluster(intervals: Reals) -> Reals:
    """Rows are a centre, a radius and a roughness. Those that are left are in ascending order."""
    kept = np.zeros((0, 3))
    for row in intervals[np.lexsort((-intervals[:, 2], intervals[:, 1]))]:
        if not np.any(np.abs(kept[:, 0] - row[0]) <= 4 * row[1]):
            kept = np.vstack([kept, row])
    return kept[np.argsort(kept[:, 0])]


def _locate(function: Callable[[Reals], Reals], centre: float, radius: float, rough: float) -> Fraction:
    """A jump to the last bit. Any number of the interval will do for a kink."""
    low, high = centre - radius, centre + radius
    while low < (middle := (low + high) / 2) < high and not low <= 0 <= high:
        below, above = np.abs(np.diff(function(np.array([low, middle, high]))))
        if max(below, above) < rough / 4:
            break
        low, high = (low, middle) if below > above else (middle, high)
    is_jump = np.nextafter(low, high) == high
    return Fraction(high) if is_jump else roundest(Fraction(centre - radius), Fraction(centre + radius))
