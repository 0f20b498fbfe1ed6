import re

import numpy as np
import pytest

import tailrace as tr
from tailrace.cores.errors import InputError
from testbench.hw.patterns.stencil.cases import BYTE, box, check, lopsided


@pytest.mark.parametrize("edges", ["fixed", "periodic"])
@pytest.mark.parametrize(("function", "lanes"), [(box, 1), (box, 4), (lopsided, 2)])
def test_the_size_that_a_refusal_names_is_enough(function, lanes, edges):
    engine = tr.stencil(function, format=BYTE, lanes=lanes, edges=edges, devices=(1, 8))
    with pytest.raises(InputError, match="too small to split 8 ways") as refusal:
        engine.tiling((7, 7), 1)
    least = int(re.search(r"give it (\d+) columns", str(refusal.value))[1])
    for columns in range(least, least + lanes):
        check(function, engine, engine.model, (7, columns), 2, np.random.default_rng(0))


def test_a_narrow_grid_leaves_devices_idle():
    tiling = tr.stencil(box, format=BYTE, lanes=8, devices=(2, 4)).tiling((6, 10), 1)
    assert [tile.place for tile in tiling.tiles] == [(0, 0), (0, 1), (1, 0), (1, 1)]


def test_steps_spread_evenly_over_the_fewest_passes():
    engine = tr.stencil(box, format=BYTE, chain=8, devices=(2, 1))
    roomy, cramped = engine.tiling((100, 9), 17), engine.tiling((6, 9), 17)
    assert (roomy.passes, roomy.depth) == (3, 6)
    assert (cramped.passes, cramped.depth) == (6, 3)


def test_a_tile_must_fit_a_bank():
    with pytest.raises(InputError, match="split it among more devices"):
        tr.stencil(box, format=BYTE).tiling((40_000, 40_000), 1)
