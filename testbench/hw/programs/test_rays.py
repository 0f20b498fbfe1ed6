import runpy
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import tailrace as tr
from tailrace.sim.memory_mapped import Conditions

slow = pytest.mark.slow
SUM = tr.Fixed(20, 0, overflow="wrap")
FORMATS = {"ray": "uq12.0-wrap", "length": "uq1.7", "weight": "uq4.4", "mark": "uint8"}
MARKS = np.random.default_rng(0).integers(1, 256, (9, 7, 6))
DIRECTIONS = np.random.default_rng(1).normal(size=(14, 3))


def scramble(ray, length, weight, mark):
    """Every total depends on each cell before it, on their order, and on the segments."""
    steps = tr.cast(length * 128, "uint8") + tr.cast(weight * 16, "uint8")
    return tr.cast(3 * ray + mark * steps, FORMATS["ray"]), tr.cast(tr.cast(ray, SUM) - mark, SUM)


@cache
def scrambler(**sizes):
    tracer = tr.rays(tr.compile(scramble, format=FORMATS), **sizes)

    def program(cells, schedule, flag):
        totals = np.empty(schedule.size, np.uint64)
        tracer.sweep(cells, schedule, totals, 3.0)
        return totals, tracer.anywhere(flag, schedule)

    def prepare(marks, directions, flagged=0, *, devices):
        tiling = tracer.tiling(marks.shape, devices)
        shares = zip(tiling.cells(mark=marks), tiling.schedules(directions), strict=True)
        return [(*share, k == flagged) for k, share in enumerate(shares)], tiling

    def finish(results, tiling):
        totals, flags = zip(*results, strict=True)
        return tiling.mesh(totals).view(np.int64), flags

    (example,), _ = prepare(MARKS, DIRECTIONS, devices=1)
    return tr.program(program, *example).with_host(prepare, finish, devices=tracer.topology)


def test_a_ray_along_an_axis_meets_the_cells_in_order():
    totals, ray = scrambler().model(MARKS, [[0, -2, 0]])[0], np.zeros((9, 6), int)
    for y in reversed(range(7)):
        assert np.array_equal(totals[:, y], ray - MARKS[:, y])
        ray = (3 * ray + (MARKS[:, y] * (128 + 48)) % 256) % 4096


@pytest.mark.parametrize(
    "sizes", [{"block": 2}, {"block": 4, "lanes": 4, "elements": (3, 1, 1), "copies": 3}], ids=str
)
def test_no_size_changes_a_bit(sizes):
    assert np.array_equal(
        scrambler(**sizes).model(MARKS, DIRECTIONS)[0], scrambler().model(MARKS, DIRECTIONS)[0]
    )


@pytest.mark.parametrize(
    "sizes",
    [
        {"block": 2, "lanes": 2, "elements": (1, 2, 1), "copies": 2, "devices": (2, 1, 1)},
        pytest.param({"block": 2, "elements": (3, 1, 1), "devices": (1, 3, 2)}, marks=slow),
        pytest.param({"block": 4, "lanes": 2, "copies": 8, "devices": (1, 1, 2)}, marks=slow),
        pytest.param({"block": 8, "lanes": 8, "elements": (1, 1, 2)}, marks=slow),
    ],
    ids=str,
)
def test_the_verilog_gives_those_bits_in_tiles_and_over_bad_cables(sizes):
    program, expected = scrambler(**sizes), scrambler().model(MARKS, DIRECTIONS)[0]
    options = {"conditions": Conditions(stalls=0.3), "max_cycles": 10**6, "long_run": False}
    options |= {"cable": tr.Cable(bit_error_rate=1e-5)} if program.devices > 1 else {}
    totals, flags = tr.simulate(program, MARKS, DIRECTIONS, program.devices - 1, **options)
    assert np.array_equal(totals, expected) and all(flags)
    assert not any(tr.simulate(program, MARKS[:1, :1, :1], DIRECTIONS[:1], -1, **options)[1])


def test_the_example_follows_beer_and_lambert():
    dose = runpy.run_path(str(Path(__file__).parents[3] / "examples" / "dose.py"))["build"]()
    absorbed = dose.model(np.full((12, 3, 3), 0.1), [[1, 0, 0], [-1, 0, 0]])
    beam = np.exp(-0.1 * (np.arange(12) + 0.5))
    np.testing.assert_allclose(absorbed[:, 1, 1], 0.1 * (beam + beam[::-1]) / 2, rtol=2e-4)


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (lambda ray, length, mark: (ray, mark), {}, "must take the ray, and then length, weight"),
        (lambda ray, length, weight, mark: (ray, mark), {}, "a term of its cell's total in fixed point"),
        (lambda ray, length, weight, mark, *, k=1: (ray, tr.cast(k, SUM)), {}, "cannot have parameters"),
        (scramble, {"format": FORMATS, "ranges": {"length": (0, 1)}}, "length's reaches √3"),
    ],
)
def test_a_kernel_of_another_form_is_refused(function, options, message):
    with pytest.raises(tr.InputError, match=message):
        tr.rays(tr.compile(function, **options))


@pytest.mark.parametrize(
    ("marks", "directions", "message"),
    [
        (MARKS[0], DIRECTIONS, "a mesh has three sides"),
        (MARKS + 200, DIRECTIONS, "mark: .* lies outside"),
        (MARKS, [1, 0, 0], "directions are rows of x, y and z"),
        (MARKS, [[1, 0, 0], [0, 0, 0]], "direction 1 is"),
    ],
)
def test_bad_input_is_refused(marks, directions, message):
    with pytest.raises(tr.InputError, match=message):
        scrambler().model(marks, directions)
