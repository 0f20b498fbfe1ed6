"""The Fourier engine, against the sum over every mode and pair in binary64."""

import numpy as np
import pytest

from tailrace.hw.hardware import timing_for
from tailrace.hw.patterns.fourier.arithmetic import product
from tailrace.hw.patterns.fourier.pattern import FourierPattern
from tailrace.hw.patterns.fourier.transform import Transform
from testbench.hw.patterns.benches import under_cocotb


def engine(lanes=2, capacity=4096, constants=4096, part="xcvu9p"):
    return FourierPattern(
        "modes", timing_for(part, None), lanes=lanes, capacity=capacity, constants=constants
    )


def case(heights, reach=(2, 2, 3), sinks=None):
    """Weights of either sign and without any symmetry, and points at these heights."""
    rng, count = np.random.default_rng(0), len(heights)
    indices = np.mgrid[tuple(slice(-k, k + 1) for k in reach)].reshape(3, -1).T
    indices = indices[rng.random(len(indices)) < 0.7]
    weights, positions = (
        rng.uniform(-0.3, 1, len(indices)),
        np.column_stack([rng.random((count, 2)), heights]),
    )
    sources, sinks = (range(count),) * 2 if sinks is None else (range(sinks, count), range(sinks))
    charges = rng.normal(size=len(sources))
    positions = np.rint(positions * 2.0**32) / 2.0**32
    apart = 2 * np.pi * (positions[sinks, None] - positions[sources])
    waves = np.cos(apart[..., :2] @ indices[:, :2].T) * np.cos(apart[..., 2:] * indices[:, 2])
    bound = 2.0**-26 * np.abs(weights).sum() * np.abs(charges).sum()
    return Transform(indices, weights, positions, sources, sinks), charges, waves @ weights @ charges, bound


RANDOM = np.random.default_rng(1).random(120)
HEIGHTS = {
    "anywhere": RANDOM,
    "in a thin sheet": 0.3 + 0.02 * RANDOM,
    "in planes": np.arange(60) % 6 / 7,
    "a last place apart": 0.5 + np.arange(60) % 6 * 2.0**-32,
    "at the end of the period": 1 - np.arange(3) * 2.0**-32,
    "alone": [0.2],
}


@pytest.mark.parametrize("heights", HEIGHTS)
def test_the_error_is_that_of_the_waves_last_place(heights):
    transform, charges, expected, bound = case(HEIGHTS[heights])
    assert np.abs(engine().model(transform, charges) - expected).max() < bound


def test_a_thin_sheet_takes_few_slabs():
    assert len(case(HEIGHTS["in a thin sheet"])[0].slabs) <= 6


@pytest.mark.parametrize(("reach", "sinks"), [((2, 2, 3), None), ((2, 1, 3), 17), ((1, 0, 400), None)])
def test_lanes_and_tiles_change_no_bit(reach, sinks):
    transform, charges, expected, bound = case(HEIGHTS["in a thin sheet"][:50], reach, sinks)
    first, *others = (engine(*sizes).model(transform, charges) for sizes in [(2,), (7, 9, 1), (1, 23, 600)])
    assert np.abs(first - expected).max() < bound
    assert all(np.array_equal(first, other) for other in others)


def test_products_have_no_bias_and_keep_zero():
    rng = np.random.default_rng(0)
    wide, narrow = rng.integers(-(2**46), 2**46, 100_000), rng.integers(-(2**26), 2**26, 100_000)
    errors = ((product(wide, narrow).astype(object) << 26) - wide.astype(object) * narrow).astype(
        float
    ) / 2**26
    assert np.abs(errors).max() <= 1 and abs(errors.mean()) < 0.005
    assert not product(wide, 0 * narrow).any() and not product(0 * wide, narrow).any()


@pytest.mark.parametrize(
    ("simulator", "part", "capacity", "sinks"),
    [
        ("icarus", "xcvu9p", 7, 4),
        pytest.param("icarus", "ecp5-85k", 64, None, marks=pytest.mark.slow),
        pytest.param("verilator", "xcvu9p", 64, None, marks=pytest.mark.slow),
    ],
)
def test_the_verilog_keeps_a_slab_open_between_tiles(simulator, part, capacity, sinks):
    transform, charges, expected, bound = case(0.3 + 0.012 * RANDOM[:16], (1, 0, 1), sinks)
    potential = under_cocotb(engine(2, capacity, 1, part), simulator, transform, charges)
    assert np.abs(potential - expected).max() < bound
