"""The Fourier engine, against the sum over every mode and pair in binary64."""

import numpy as np
import pytest

import tailrace as tr
from tailrace.designs.supercap.programs import share_of_product
from tailrace.hw.hardware import timing_for
from tailrace.hw.patterns.fourier.arithmetic import WIDE, product
from tailrace.hw.patterns.fourier.jobs import plan_jobs
from tailrace.hw.patterns.fourier.pattern import FourierPattern
from tailrace.hw.patterns.fourier.transform import Transform
from tailrace.hw.programs.chains.block import chain_block
from tailrace.hw.programs.chains.script import ScriptFormat, write_script


def engine(lanes=2, capacity=4096, constants=4096, part="xcvu9p"):
    return FourierPattern(
        "modes", timing_for(part, None), lanes=lanes, capacity=capacity, constants=constants
    )


def potential(engine, transform, charges, run=lambda program, *args: program(*args)):
    """`run` calls a function as a program would be."""
    unit, jobs = np.abs(charges).sum() * 1.001 / 2 ** (WIDE - 1), plan_jobs(engine, transform)
    values = np.pad(np.rint(charges / unit).astype(np.int64), (len(transform.order) - len(charges), 0))
    script = write_script(ScriptFormat(engine), jobs, values=values & (1 << WIDE) - 1)
    rows = np.concatenate([own for job in jobs for own in job.rows])
    (replies,), _ = run(
        share_of_product(chain_block({"modes": engine}, is_indexed=False)), [script], [len(rows)], 0
    )
    np.add.at(sums := np.zeros(rows.max() + 1, np.int64), rows, replies)
    return sums * (transform.scale * unit)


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
    assert np.abs(potential(engine(), transform, charges) - expected).max() < bound


def test_a_thin_sheet_takes_few_slabs():
    assert len(case(HEIGHTS["in a thin sheet"])[0].slabs) <= 6


@pytest.mark.parametrize(("reach", "sinks"), [((2, 2, 3), None), ((2, 1, 3), 17), ((1, 0, 400), None)])
def test_lanes_and_tiles_change_no_bit(reach, sinks):
    transform, charges, expected, bound = case(HEIGHTS["in a thin sheet"][:50], reach, sinks)
    first, *others = (
        potential(engine(*sizes), transform, charges) for sizes in [(2,), (7, 9, 1), (1, 23, 600)]
    )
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


def test_a_heavy_column_takes_no_bits_from_the_others():
    indices, weights = np.array([[0, 0, 1], [1, 0, 1]]), np.array([1, 2.0**-6])
    transform = Transform(indices, weights, np.zeros((1, 3)), range(1), range(1))
    assert [column.is_coarse for column in transform.columns] == [True, False]
    assert potential(engine(), transform, np.ones(1)) == pytest.approx(weights.sum(), rel=1e-7)


@pytest.mark.slow
@pytest.mark.parametrize(("part", "capacity", "sinks"), [("xcvu9p", 7, 4), ("ecp5-85k", 64, None)])
def test_the_verilog_keeps_a_slab_open_between_tiles(part, capacity, sinks):
    def simulated(function, *args):
        return tr.simulate(tr.program(function, *args, part=part), *args)

    transform, charges, *_ = case(0.3 + 0.012 * RANDOM[:16], (1, 0, 1), sinks)
    arguments = engine(2, capacity, 1, part), transform, charges
    assert np.array_equal(potential(*arguments, simulated), potential(*arguments))
