import numpy as np

from tailrace.hw.hls.library import BOUNDS, CORES, FAITHFUL, SUMMARIES, cast_to
from tailrace.hw.hls.trace import trace


def test_arguments_are_called_x_or_a_b_and_c():
    for function in [*CORES.values(), cast_to("q8.24")]:
        assert "".join(argument.name for argument in trace(function).arguments) in ("x", "ab", "abc")


def test_every_core_has_a_summary_and_a_bound():
    assert set(SUMMARIES) == set(BOUNDS) == {*CORES, "cast"}
    assert {name for name, bound in BOUNDS.items() if bound > 0.5} == set(FAITHFUL)


def test_cast_to_runs_on_arrays():
    assert cast_to("Q3.1")(np.array([0.3, 0.75, 9])).tolist() == [0.5, 1, 3.5]
