import numpy as np
import pytest

import tailrace as tr
from tailrace.hw.hardware import timing_for
from tailrace.hw.hls.trace import Tracing
from tailrace.hw.patterns.pairs.engine import Feedback, Sizes
from tailrace.hw.patterns.pairs.kernel import PairKernel
from tailrace.hw.patterns.projection import Projection
from testbench.hw.patterns.benches import under_cocotb

WHOLE = "q30.0-wrap"


def ramp(mode, point, *, scatters):
    term = np.where(scatters > 0, mode.amplitude, point.value) * (mode.number + point.x)
    return term, term


def projection(**sizes):
    formats = dict.fromkeys(("amplitude", "value", "number", "x"), WHOLE) | {"scatters": "uq1.0"}
    pair = PairKernel.trace(Tracing(ramp, formats, {}, {}), ["number", "amplitude"], ["x", "value"])
    weigh = Feedback(tr.compile(lambda total, weight: total * weight, format=WHOLE), "amplitude")
    return Projection(pair, timing_for("xcvu9p", None), Sizes(**sizes), feedback=weigh, varying="value")


def case(modes, points):
    rng = np.random.default_rng(0)
    number, weight, x, value = (rng.integers(-9, 9, count) for count in (modes, modes, points, points))
    basis = number[:, None] + x
    return {"number": number, "weight": weight, "x": x, "value": value}, weight * (basis @ value) @ basis


@pytest.mark.parametrize(
    ("lanes", "capacity", "targets", "runs"), [(4, 64, 64, 512), (1, 7, 64, 32), (5, 64, 3, 32)]
)
def test_any_tiling_gives_the_exact_projection(lanes, capacity, targets, runs):
    fields, expected = case(modes=41, points=23)
    engine = projection(lanes=lanes, capacity=capacity, targets=targets, runs=runs)
    assert np.array_equal(engine.model(**fields), expected)


@pytest.mark.parametrize("simulator", ["verilator", "icarus"])
def test_the_verilog_keeps_amplitudes_between_tiles(simulator):
    fields, expected = case(modes=11, points=9)
    assert np.array_equal(
        under_cocotb(projection(lanes=3, capacity=8, targets=8), simulator, **fields), expected
    )
