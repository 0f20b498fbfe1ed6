"""The Verilog against NumPy."""

from functools import partial

import numpy as np
import pytest
from amaranth.sim import Simulator

import tailrace as tr
from tailrace.hw.patterns.stencil import forecast
from tailrace.sim.cluster import Cluster
from testbench.hw.patterns.benches import under_cocotb
from testbench.hw.patterns.stencil.cases import BYTE, box, check, lopsided

slow = partial(pytest.param, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("function", "options"),
    [
        (box, {"lanes": 3, "chain": 2, "width": 24, "edges": "periodic", "devices": (2, 3)}),
        (lopsided, {"lanes": 2, "chain": 2, "width": 32, "edges": ("fixed", "periodic")}),
        slow(box, {"lanes": 1, "chain": 1}),
        slow(box, {"lanes": 16, "chain": 5, "devices": (3, 4)}),
        slow(box, {"lanes": 4, "chain": 3, "edges": "periodic", "devices": (1, 1)}),
        slow(lopsided, {"lanes": 1, "chain": 3, "width": 40, "devices": (3, 3)}),
        slow(lopsided, {"lanes": 40, "chain": 2, "edges": ("periodic", "fixed"), "devices": (2, 2)}),
    ],
)
def test_jobs_in_a_row_with_stalls_and_bit_errors(function, options):
    engine, rng = tr.stencil(function, format=BYTE, **options), np.random.default_rng(0)
    with Cluster(engine, cable=tr.Cable(bit_error_rate=1e-5), stalls=0.2, long_run=False) as cluster:
        for shape, steps in ((17, 100), 7), ((15, 19), 4), ((16, 48), 0), ((23, 41), 1):
            check(function, engine, partial(engine.compute, cluster), shape, steps, rng)


def test_under_cocotb():
    engine = tr.stencil(box, format=BYTE, lanes=2, edges=("periodic", "fixed"))
    check(box, engine, partial(under_cocotb, engine, "icarus"), (4, 7), 3, np.random.default_rng(0))


def test_the_component_is_pure_amaranth():
    core = tr.stencil(box, format=BYTE).component()
    simulator, readies = Simulator(core), []

    async def bench(context):
        readies.append(context.get(core.i.ready))

    simulator.add_testbench(bench)
    simulator.run()
    assert readies == [1]


@pytest.mark.slow
def test_wide_formats_and_a_loadable_table():
    curve = tr.tabulate(np.sin, domain=(0, 2), error=1e-3, loadable=True)

    def react(u, v):
        return curve(u[0, 1]), v[-1, 0] + u[0, 0]

    engine = tr.stencil(react, lanes=2, chain=2, format={"u": "binary16", "v": "e11m60"})
    grids = np.random.default_rng(0).uniform(0, 1, (2, 6, 9))
    (table,) = engine.circuit.loadable_tables
    u, v = tr.simulate(engine, *grids, steps=3, **{table: np.cos})
    np.testing.assert_array_equal((u, v), engine.model(*grids, steps=3, **{table: np.cos}))
    np.testing.assert_allclose(u[1:-1, 1], np.cos(np.cos(np.cos(grids[0, 1:-1, 4]))), atol=5e-3)


def test_the_forecast_of_cycles():
    options = {"lanes": 3, "chain": 2, "width": 24, "edges": "periodic", "devices": (2, 3)}
    engine, shape = tr.stencil(box, format=BYTE, **options), (200, 240)
    with Cluster(engine, long_run=False) as cluster:
        engine.compute(cluster, np.zeros(shape), steps=6)
    predicted = forecast.cycles(engine.tiling(shape, 6), latency=tr.Cable().cycles(engine.mhz))
    assert predicted == pytest.approx(cluster.cycles, rel=0.05)
