import numpy as np
import pytest

import tailrace as tr
from tailrace.cores.errors import InputError
from tailrace.cores.graph.area import datapath_area


def scaled(x):
    return 3 * x


def area(budget):
    return datapath_area(tr.compile(np.multiply, format="q1.31", budget=budget).staging)


def test_a_budget_moves_products_between_dsps_and_luts():
    default, without = area(None), area({"dsps": 0})
    assert area(0.5) == default
    assert without.dsps == 0 < default.dsps and without.luts > default.luts
    fewer_luts = area({"luts": default.luts + 30})  # the queue of results counts too
    assert fewer_luts.dsps > default.dsps and fewer_luts.luts < default.luts


def test_a_budget_changes_no_bit():
    a, b = np.random.default_rng(0).uniform(-1, 1, (2, 20))
    pipe = tr.compile(np.multiply, format="q1.15", part="xc7a100t", budget={"dsps": 0})
    expected = tr.compile(np.multiply, format="q1.15").model(a, b)
    assert np.array_equal(tr.simulate(pipe, a, b, simulator="icarus"), expected)
    assert "--budget dsps=0" in tr.verilog(tr.compile(scaled, format="e4m3", budget={"dsps": 0}))


@pytest.mark.parametrize(
    ("budget", "message"),
    [
        ({"dsps": 0, "luts": 100}, "needs at least .* LUTs, 0 DSPs, but the budget has 100 LUTs"),
        ({"luts": 1}, "but the budget has 1 LUTs"),
        ({"gates": 1}, "has no 'gates'"),
        (2, "give a share of the part"),
    ],
)
def test_a_budget_that_cannot_be_met(budget, message):
    with pytest.raises(InputError, match=message):
        area(budget)
