import numpy as np
import pytest

import tailrace as tr
from tailrace.cores.errors import InputError
from testbench.hw.programs.stencil.cases import BYTE


def test_a_slice_is_a_block_of_neighbours():
    weights = np.arange(15).reshape(3, 5)
    engine = tr.stencil(lambda u: np.sum(weights * u[-1:2, -2:3]), format="q16.0")
    grid = np.random.default_rng(0).integers(0, 9, (6, 5))
    assert engine.update.radius == 2
    assert engine.model(grid)[2, 2] == np.sum(weights * grid[1:4])


def test_a_neighbour_that_does_not_matter_adds_no_radius():
    assert tr.stencil(lambda u: (u[9, 9], u[0, 1])[1], format=BYTE).update.radius == 1


def test_each_field_keeps_its_format():
    engine = tr.stencil(
        lambda u, v: (v[0, 1], u[0, 1]), format={"u": "q4.1", "v": "binary16"}, edges="periodic"
    )
    u, v = engine.model(u=[[1.5, 2]], v=[[0.3, 0.8]])
    assert (u.tolist(), v.tolist()) == ([[1, 0.5]], [[2, 1.5]])


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda u: u + u[0, 1], r"write u\[0, 0\]"),
        (lambda u: u[0, 1] * u, r"write u\[0, 0\]"),
        (lambda u: np.exp(u), r"write u\[0, 0\]"),
        (lambda u: u, r"write u\[0, 0\]"),
        (lambda u: u[1], "two offsets"),
        (lambda u: u[0.5, 0], "constant integer"),
        (lambda u: u[u[0, 0], 0], "constant integer"),
        (lambda u: u[1:, 0].sum(), "both ends"),
        (lambda u: u[65, 0], "from -64 to 64"),
        (lambda u: u[0, 0] * 2, "reads no neighbour"),
        (lambda u, v: u[0, 1], "one number for each of its fields: u, v"),
        (lambda u: u[0, 1] > 0, "one number for each"),
        (lambda u, *, steps: u[0, 1] * steps, "cannot be called 'steps'"),
        (lambda: 1, "no field"),
    ],
)
def test_what_is_no_stencil_is_refused(function, message):
    with pytest.raises(InputError, match=message):
        tr.stencil(function, format=BYTE)
