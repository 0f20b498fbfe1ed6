"""Lanes along recurrences, transposed blocks and table ports: in the model of flat loops, and in Verilog."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest

import tailrace as tr
from tailrace.cores.graph.storage import Area
from tailrace.cores.parts import PARTS
from tailrace.hw.hardware import timing_for
from tailrace.hw.programs.device.plan import MemoryPlan
from tailrace.hw.programs.link import link
from tailrace.hw.programs.loops.arrange import other_nests
from tailrace.hw.programs.loops.arrangement import Order
from tailrace.hw.programs.loops.estimates import Estimates
from tailrace.hw.programs.loops.lower import candidates, lower
from tailrace.hw.programs.loops.space import space_of
from tailrace.hw.programs.model import Model
from tailrace.hw.programs.passes import optimize
from tailrace.hw.programs.passes.sweeps import interchange_sweeps
from tailrace.hw.programs.schedule.operators import Catalog
from tailrace.hw.programs.target import Target
from tailrace.sim.memory_mapped import Conditions
from testbench.hw.programs.judge import assert_same, called_as, outcome, translated

slow = pytest.mark.slow
SIZES = [(3, 37, 5), (1, 1, 1), (40, 16, 70), (0, 5, 0), (5, 0, 3), (70, 33, 9)]


def arguments(m, n, count):
    rng = np.random.default_rng([m, n])
    a, b = (rng.normal(size=shape).astype(np.float32) for shape in ((m, n), (n, m)))
    return a, b, rng.integers(max(m, 1), size=(count * (m > 0), 2)).astype(np.uint16)


def running_sums(a, b, rows):
    return np.cumsum(a * a, axis=1)


def backwards(a, b, rows):
    return np.cumsum(a[:, ::-1], axis=1)[:, ::-1]


def with_last(a, b, rows):
    last = np.empty(len(a), a.dtype)
    for i in range(len(a)):
        older = old = np.float32(1)
        for j in range(a.shape[1]):
            older, old = old, a[i, j] - older
            a[i, j] = old
        last[i] = older
    return last


def turned_over(a, b, rows):
    return a + b.T


def neighbours(a, b, rows):
    out = np.zeros(a.shape[::-1], a.dtype)
    for i in range(1, len(a) - 1):
        total = np.float32(0)
        for j in range(a.shape[1]):
            total += a[i - 1, j] - a[i + 1, j]
            out[j, i] = total
    return out


def sampled(a, b, rows):
    whole = a.view(np.int32)
    return (whole[rows[:, 0]].astype(np.int64) * whole[rows[:, 1]] >> 9).sum(axis=1)


def products(a, b, rows):
    return a[rows[:, 0]] * a[rows[:, 1], ::-1] * a[0]


def gathered_sums(a, b, rows):
    return np.cumsum(a[rows[:, 0], ::-1], axis=1)


def by_columns(a, b, rows):
    for j in range(2, a.shape[1]):
        a[:, j] = a[:, j - 1] * b[j] - a[:, j - 2] * b[j, 0]


def inside_a_square(a, b, rows):
    square = np.ones((len(a), len(a)), a.dtype)
    for j in range(1, len(a) - 1):
        square[1:-1, j] += square[1:-1, j - 1]
    return square


def padded_filter(a, b, rows):
    x, out = np.pad(a, ((0, 0), (1, 1))), np.zeros((a.shape[1] + 1, len(a)), a.dtype)
    for j in range(a.shape[1] - 1, -1, -1):
        out[j] = x[:, j] + x[:, j + 2] - out[j + 1]
    return out


def from_a_neighbour(a, b, rows):
    for j in range(1, a.shape[1]):
        a[1:, j] = a[:-1, j - 1] + a[1:, j]


def widest(function, order, has_tables):
    """The model of the flat loops, where one has that order and as many lanes as fit."""
    translation = translated(function, *arguments(100, 130, 1000))
    linked = link(interchange_sweeps(optimize(translation.routine)))
    memory, estimates = MemoryPlan.of(PARTS["xcvu9p"]), Estimates(linked.body, linked.example)
    catalog, limit = Catalog(timing_for("xcvu9p", None)), Area(30_000, np.inf, 40, 1000, 100)
    target = Target(catalog=catalog, estimates=estimates, memory=memory, reproducible=False, most_lanes=8)
    chosen = {statement: own.options[0] for statement, own in candidates(linked.body, target, limit).items()}
    found = {
        statement: nest.from_one_lane()[-1]
        for statement in chosen
        for nest in other_nests(space_of(statement), target, limit)
        if (nest.order, nest.has_tables) == (order, has_tables)
    }
    assert max(option.arrangement.lanes for option in found.values()) >= 6
    return called_as(translation, Model(replace(linked, body=lower(linked.body, chosen | found).flat)))


def assert_like_numpy(call, function, sizes):
    for size in sizes:
        ours, numpys = (outcome(x, arguments(*size), __file__) for x in (call, function))
        assert_same(
            *([x for x in own if x is not None] if isinstance(own, list) else own for own in (ours, numpys))
        )


@pytest.mark.parametrize(
    ("function", "order", "has_tables"),
    [
        (with_last, Order.ALONG_ROWS, False),
        (padded_filter, Order.TRANSPOSED, False),
        (by_columns, Order.TRANSPOSED, False),
        (inside_a_square, Order.ALONG_ROWS, False),
        (sampled, Order.STREAMED, True),
        (gathered_sums, Order.ALONG_ROWS, True),
        pytest.param(running_sums, Order.ALONG_ROWS, False, marks=slow),
        pytest.param(backwards, Order.ALONG_ROWS, False, marks=slow),
        pytest.param(backwards, Order.TRANSPOSED, False, marks=slow),
        pytest.param(with_last, Order.TRANSPOSED, False, marks=slow),
        pytest.param(turned_over, Order.TRANSPOSED, False, marks=slow),
        pytest.param(neighbours, Order.TRANSPOSED, False, marks=slow),
        pytest.param(products, Order.STREAMED, True, marks=slow),
    ],
)
def test_each_order_gives_numpys_bits_at_any_size(function, order, has_tables):
    assert_like_numpy(widest(function, order, has_tables), function, SIZES)


def test_a_sweep_whose_rows_need_each_other_stays_a_loop():
    routine = optimize(translated(from_a_neighbour, *arguments(9, 9, 1)).routine)
    assert interchange_sweeps(routine) is routine


def all_orders(a, b, rows):
    return sampled(a, b, rows), gathered_sums(a, b, rows), backwards(a, b, rows), turned_over(a, b, rows)


@pytest.fixture(scope="module")
def program():
    return tr.program(all_orders, *arguments(50, 200, 400), budget={"luts": 45_000, "banks": 1})


@slow
def test_they_take_several_elements_a_cycle_as_predicted(program):
    run = tr.profile(program, *arguments(50, 200, 400))
    assert len(program.design.table_ports) == 2
    assert run.cycles < (2 * 400 + 2 * 50) * 200 / 4
    assert run.cycles == pytest.approx(program.cycles, rel=0.1)


@slow
@pytest.mark.parametrize("conditions", [Conditions(), Conditions(stalls=0.4, seed=1)])
def test_the_verilog_gives_numpys_bits_also_for_tables_that_outgrow_their_ports(program, conditions):
    call = partial(tr.simulate, program, conditions=conditions)
    assert_like_numpy(call, all_orders, [*SIZES, (500, 70, 900)])


@slow
def test_a_row_beyond_a_table_is_an_index_error(program):
    a, b, rows = arguments(20, 50, 300)
    rows[200, 1] = 20
    with pytest.raises(IndexError, match="whole"):
        tr.simulate(program, a, b, rows)
