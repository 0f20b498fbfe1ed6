import numpy as np
import pytest

from tailrace.cores.graph.shifters import shift_pairs
from tailrace.cores.operators.shifts import normalize_up_to
from testbench.cores.operators.words import on_every_input


@pytest.mark.parametrize("width", [1, 2, 6, 7, 8, 9, 14])
def test_a_shift_by_pairs_notices_every_lost_bit(width):
    x, pairs, word, sticky = on_every_input(shift_pairs, width, 4)
    assert np.array_equal(word, x >> 2 * pairs)
    assert np.array_equal(sticky, word << 2 * pairs != x)


@pytest.mark.parametrize(("width", "most", "kept"), [(9, 0, 4), (9, 2, 9), (11, 5, 3), (18, 17, 6)])
def test_normalising_stops_at_the_limit(width, most, kept):
    def normalized(x, limit):
        shifted, count = normalize_up_to(x, width, limit, most=most, kept=kept)
        return [*shifted, count]

    x, limit, word, sticky, count = on_every_input(normalized, min(width, 12), 6)
    distance = np.minimum(width - np.frexp(x)[1], limit)
    expected = distance, *divmod(x << distance, 1 << width - kept)
    for got, wanted in zip((count, word, sticky), (*expected[:2], expected[2] != 0), strict=True):
        assert np.array_equal(got[distance <= most], wanted[distance <= most])
