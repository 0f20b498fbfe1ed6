"""The Verilog of `tr.stencil`. The coprocessor and the links have tests of their own."""

from functools import partial

import numpy as np
import pytest
from amaranth.hdl import Fragment

import tailrace as tr
from tailrace.sim.memory_mapped import Conditions
from testbench.hw.programs.stencil.cases import BYTE, box, check, lopsided

pytestmark = pytest.mark.slow


def test_a_torus_on_noisy_cables():
    engine = tr.stencil(lopsided, format=BYTE, lanes=3, chain=2, edges="periodic", devices=(2, 2))
    run = partial(tr.simulate, engine, cable=tr.Cable(bit_error_rate=1e-5), conditions=Conditions(stalls=0.2))
    for shape, steps in ((50, 23), 5), ((9, 4), 3), ((30, 1700), 2):
        check(lopsided, engine, run, shape, steps, np.random.default_rng(0))


def test_the_component_is_pure_amaranth():
    assert Fragment.get(tr.stencil(box, format=BYTE).component(), None).subfragments


def test_wide_formats_and_a_loadable_table():
    curve = tr.tabulate(np.sin, domain=(0, 2), error=1e-3, loadable=True)

    def react(u, v):
        return curve(u[0, 1]), v[-1, 0] + u[0, 0]

    engine = tr.stencil(react, lanes=2, chain=2, format={"u": "binary16", "v": "e11m60"})
    grids = np.random.default_rng(0).uniform(0, 1, (2, 6, 9))
    for given, function in ({"table": np.cos}, np.cos), ({}, np.sin):
        u, v = tr.simulate(engine, *grids, steps=3, **given)
        np.testing.assert_array_equal((u, v), engine.model(*grids, steps=3, **given))
        np.testing.assert_allclose(u[1:-1, 1], function(function(function(grids[0, 1:-1, 4]))), atol=5e-3)
