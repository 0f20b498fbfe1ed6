from fractions import Fraction
from itertools import pairwise

import numpy as np
import pytest

from tailrace.cores.formats import parse_format
from tailrace.cores.tables.grid import Grid

FORMATS = [parse_format(name) for name in ("e3m2", "e3m2s", "q3.2", "uq2.3")]


def values(format):
    """In order, and without a float's zero."""
    decoded = format.decode(np.arange(2**format.width))
    return [Fraction(x) for x in np.unique(decoded[np.isfinite(decoded)]) if x or Grid(format).is_fixed]


@pytest.mark.parametrize("format", FORMATS, ids=str)
def test_neighbours_and_ranks(format):
    grid, ordered = Grid(format), values(format)
    assert grid.limits == (ordered[0], ordered[-1])
    for a, b in pairwise(ordered):
        assert grid.rank(a) < grid.rank(b)
        if not a < 0 < b:
            assert (grid.after(a), grid.before(b), grid.rank(b) - grid.rank(a)) == (b, a, 1)


@pytest.mark.parametrize("format", FORMATS, ids=str)
def test_pieces_hold_each_value_once_and_end_at_breaks(format):
    first, last, breaks = Fraction(-2.3), Fraction(100), [Fraction(x) for x in (-1, 0.01, 0.6, 0.61, 2)]
    runs = []
    for piece in Grid(format).pieces(first, last, breaks):
        low, high = sorted(piece.ends)
        runs.append([x for x in values(format) if low <= x <= high])
        assert (runs[-1][0], runs[-1][-1]) == (low, high)
        assert not any(low < x <= high for x in (0, *breaks))
    assert [x for run in runs for x in run] == [x for x in values(format) if x >= first]
