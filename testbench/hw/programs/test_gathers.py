"""Gathers with lanes, in simulated RTL."""

import functools

import numpy as np
import pytest

import tailrace as tr
from tailrace.sim.memory_mapped import Conditions
from tailrace.sim.programs import simulate_program

RNG = np.random.default_rng(0)
COUNT = 4001


def twice_over(table, marks, places):
    """Its loops share a port, with other elements and lanes. The last reads what the second has changed."""
    first = table[places] + table[places[::-1]]
    for k in range(len(table)):
        table[k] += np.int32(marks[k])
    return first, marks[places], table[places]


def arguments(places):
    size = int(np.abs(places).max(initial=0)) + 1
    table, marks = (
        RNG.integers(1 << 20, size=size, dtype=np.int32),
        RNG.integers(256, size=size, dtype=np.uint8),
    )
    return table, marks, places.astype(np.int32)


@functools.cache
def program(part):
    budget = {"luts": 60_000, "lanes": 4, "banks": 2 if part == "xcvu9p" else 1, "window": 1024}
    return tr.program(twice_over, *arguments(np.arange(COUNT)), budget=budget, part=part)


def gather_cycles(places, part="xcvu9p", **options):
    """Of the first loop, whose results must be right."""
    table, *others = arguments(places)
    result, outcome = simulate_program(program(part), (table.copy(), *others), options)
    np.testing.assert_equal(result, twice_over(table, *others))
    design = program(part).design
    return outcome.regions[design.regions[design.pipelines[0]]].cycles


@pytest.mark.slow
def test_indices_with_locality_go_several_a_cycle_and_others_one():
    assert max(port.lanes for port in program("xcvu9p").design.ports.loads) == 8
    near, anywhere = np.arange(COUNT) // 8 + RNG.integers(20, size=COUNT), RNG.integers(1 << 16, size=COUNT)
    assert gather_cycles(near) < 2 * COUNT / 5
    assert gather_cycles(anywhere) < 2 * COUNT * 1.1


def test_a_running_sum_of_gathered_rows_takes_a_row_a_cycle():
    def running(x, weights, columns):
        return np.cumsum((weights.reshape(-1, 8).astype(np.int64) * x[columns.reshape(-1, 8)]).sum(axis=1))

    x, weights = RNG.integers(-(2**31), 2**31, 200, np.int32), RNG.integers(-999, 999, 8 * COUNT, np.int16)
    given = x, weights, RNG.integers(200, size=8 * COUNT, dtype=np.int32)
    result, outcome = simulate_program(tr.program(running, *given, budget={"luts": 30_000}), given, {})
    np.testing.assert_equal(result, running(*given))
    assert outcome.cycles < 1.25 * COUNT


@pytest.mark.parametrize("size", [0, 1, 7, 900])
@pytest.mark.parametrize("part", ["xcvu9p", pytest.param("ecp5-85k", marks=pytest.mark.slow)])
def test_sectors_that_evict_each_other_within_a_turn(size, part):
    assert max(port.lanes for port in program(part).design.ports.loads) > 1
    places = 256 * RNG.integers(-2, 2, size=size) + RNG.integers(40, size=size)
    gather_cycles(places, part, conditions=Conditions(stalls=0.3, seed=size))


def test_an_index_out_of_bounds_touches_no_memory():
    table, marks, places = arguments(np.arange(50))
    places[37] = 1 << 28
    with pytest.raises(IndexError, match="first = "):
        tr.simulate(program("xcvu9p"), table, marks, places)


def test_a_gather_that_waits_for_another_has_a_port_of_its_own():
    table = np.arange(1000, dtype=np.uint32)
    chained = tr.program(lambda x, places: x[x[places]], table, table, budget={"lanes": 2})
    assert [port.lanes for port in chained.design.ports.loads if port.lanes > 1] == [2, 2]


@pytest.mark.parametrize("budget", [{"banks": 3}, {"banks": 8}, {"lanes": 0}, {"window": 100}])
def test_a_size_that_cannot_be_is_refused(budget):
    with pytest.raises(tr.InputError, match=next(iter(budget))):
        tr.program(lambda x: x + 1, np.ones(9), budget=budget)
