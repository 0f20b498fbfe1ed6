import numpy as np
import pytest

from tailrace.designs.art.argot.segments import OPAQUE, QUANTUM, Medium, trace


@pytest.mark.parametrize("segments", [2, 3, 8, 40])
def test_segments_add_up_to_the_bits_of_the_whole_ray(segments):
    random, shape = np.random.default_rng(0), (30, 11, 17)
    medium = Medium.of(10 ** random.uniform(-9, 2.7, (*shape, 2)), 1.0)
    centres = random.integers(0, shape, (500, 3)).T + 0.5
    vectors = random.uniform(-5, 35, (3, 500)) - centres
    whole = trace(medium, centres, vectors)
    parts = [trace(medium, centres, vectors, segment, segments) for segment in range(segments)]
    assert 0 < (whole == OPAQUE).mean() < 0.5
    np.testing.assert_array_equal(np.minimum(sum(parts), OPAQUE), whole)


def test_segments_share_the_work_equally():
    medium, centre, vector = Medium.of(np.ones((12, 1, 1, 1)), 1.0), np.full((3, 1), 0.5), np.c_[[99.0, 0, 0]]
    depths = [QUANTUM * trace(medium, centre, vector, segment, 3).item() for segment in range(3)]
    assert depths == pytest.approx([3.5, 4, 4])
