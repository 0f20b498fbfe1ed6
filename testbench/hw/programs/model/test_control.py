import _thread
import signal
import threading

import numpy as np
import pytest

from tailrace.cores.errors import TailraceError
from tailrace.hw.programs.ir.operations import apply, number
from tailrace.hw.programs.ir.statements import Axis, Carried, Check, Fold, Load, Loop, Reduction, Store
from tailrace.hw.programs.ir.values import INT64, SIZE, Line, as_value, symbol, wrap
from tailrace.hw.programs.ir.verify import MalformedError
from tailrace.hw.programs.link import link
from tailrace.hw.programs.model import Model, native, run
from testbench.hw.programs.routines import BINARY32, patterns, routine, vector

ENDLESS = routine([], [Loop(symbol("turn", INT64), None, ())], [])


@pytest.mark.parametrize("ways", [1, 2, 16])
def test_sums_take_the_order_that_their_ways_fix(ways):
    a, i = vector("a", BINARY32), symbol("i", SIZE)
    x, left, right, total = (symbol(name, BINARY32) for name in ("x", "left", "right", "total"))
    reduction = Reduction(total, x, number(0, BINARY32), left, right, apply(np.add, left, right))
    fold = Fold((Axis(i, a.shape[0]),), (Load(x, a, (i,)),), (reduction,), ways)
    model = Model(link(routine([a], [fold], [total])))
    for length in (0, 1, 5, 16, 103):
        terms = np.random.default_rng(length).normal(size=length).astype(np.float32)
        row = [np.float32(0)] * ways
        for term in terms:
            row = [*row[1:], row[0] + term]
        while len(row) > 1:
            row = [x + y for x, y in zip(row[::2], row[1::2], strict=True)]
        assert model([patterns(terms)]) == [row[0].view(np.uint32)]


def test_a_carried_value_comes_from_its_distance_and_a_loop_stops_after_the_turn():
    n, i, current, final = symbol("n", SIZE), symbol("i", SIZE), symbol("x", INT64), symbol("x", INT64)
    carried = Carried(current, as_value(7), wrap(10 * current + i, INT64), final, distance=3)
    model = Model(link(routine([n], [Loop(i, n, (), (carried,), stop=i.equals(7))], [final])))
    assert [model([n])[0] for n in (0, 1, 3, 5, 100)] == [7, 70, 72, 714, 7147]


def test_memory_is_touched_only_when_asked():
    a, k, x = vector("a"), symbol("k", INT64), symbol("x", INT64)
    is_inside = (k >= 0) & (k < a.shape[0])
    body = [Load(x, a, (k,), is_inside), Store(a, (k,), wrap(-x, INT64), is_inside)]
    for index, expected in ((1, [5, -6]), (2, [5, 6]), (-(2**40), [5, 6])):
        assert run(routine([a, k], body, [a]), [np.array([5, 6]), index])[0].tolist() == expected
    unguarded = routine([a, k], [Load(x, a, (k,))], [x])
    with pytest.raises(MalformedError, match="outside its shape"):
        run(unguarded, [np.array([5, 6]), 2])
    with pytest.raises(TailraceError, match="memory answered"):
        Model(link(unguarded))([np.array([5, 6]), 2**40])


def test_a_failed_check_raises_with_its_line():
    n = symbol("n", INT64)
    checks = [Check(n < 9, IndexError, "high"), Check(n > 0, ValueError, "low", origin=Line(__file__, 1))]
    with pytest.raises(ValueError, match=r"test_control.py:1: low\n    import _thread"):
        run(routine([n], checks, []), [-1])


def test_an_endless_run_ends_at_max_cycles_and_at_ctrl_c(monkeypatch):
    with pytest.raises(TailraceError, match="max_cycles=1,000"):
        run(ENDLESS, [], max_cycles=1000)
    monkeypatch.setattr(native, "PATIENCE", 0.01)
    model, before = Model(link(ENDLESS)), set(threading.enumerate())
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.1, _thread.interrupt_main).start()
        model([])
    for thread in set(threading.enumerate()) - before:
        thread.join(10)
        assert not thread.is_alive()
