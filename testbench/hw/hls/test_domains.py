"""A table outside its domain."""

import numpy as np
import pytest

import tailrace as tr

OUTSIDE = r"test_domains.py:\d+: the table <exp on \(0.0, 1.0\).* is called outside its domain for "
EXP = tr.tabulate(np.exp, domain=(0, 1), error=2e-3)
FIXED = {"format": "q6.10"}


def test_a_float_is_nan_outside_in_the_model_the_verilog_and_numpy():
    x = np.array([-np.inf, -1e-3, -0.0, 0.5, 1, 1.001, 2, np.inf, np.nan])
    wanted = np.where((x >= 0) & (x <= 1), np.exp(x), np.nan)
    pipe = tr.compile(EXP, format="binary16")
    np.testing.assert_allclose(pipe.model(x), wanted, atol=2e-3)
    np.testing.assert_equal(tr.simulate(pipe, x, simulator="icarus"), pipe.model(x))
    np.testing.assert_equal(EXP(x), wanted)


@pytest.mark.parametrize("format", ["binary32", "e5m12", "q4.12", "q4.12-floor"])
def test_the_ends_are_inside_whichever_way_they_round(format):
    pipe = tr.compile(tr.tabulate(np.sin, domain=(0.7, np.pi), error=1e-3), format=format)
    assert pipe.model([0.7, np.pi]) == pytest.approx([np.sin(0.7), 0], abs=2e-3)


@pytest.mark.parametrize("pattern", [tr.compile, tr.reduce, tr.scan])
def test_fixed_point_raises_and_names_the_input(pattern):
    hardware = pattern(lambda x, *, k=2: EXP(k * x) + 1, **FIXED)
    assert np.max(hardware.model([0.5])) == pytest.approx(np.e + 1, abs=2e-3)
    for run in hardware.model, lambda x: tr.simulate(hardware, x, simulator="icarus"):
        with pytest.raises(tr.InputError, match=OUTSIDE + "x = 0.75, .*clamp=True"):
            run([0, 0.25, 0.75, -1])


def test_a_value_that_reaches_no_result_is_no_error():
    def kernel(x):
        return np.where(x <= 1, EXP(x), 0), (x > 1) | (EXP(x) > 2)

    pipe = tr.compile(kernel, **FIXED)
    values, flags = pipe.model([0, 3])
    assert (values.round(2).tolist(), flags.tolist()) == ([1, 0], [False, True])
    with pytest.raises(tr.InputError, match=OUTSIDE + "x = -1"):
        pipe.model(-1)


def test_a_nan_does_not_become_a_fixed_point_zero():
    with pytest.raises(tr.InputError, match=OUTSIDE + "x = 2"):
        tr.compile(lambda x: tr.cast(2 * EXP(x), "q6.10"), format="binary16").model([1, 2])
    replaced = tr.compile(
        lambda x: tr.cast(np.where(np.isnan(EXP(x)), 7, EXP(x)), "q6.10"), format="binary16"
    )
    assert replaced.model(2) == 7


def test_all_pairs_checks_the_pairs_that_count():
    inverse = tr.tabulate(np.reciprocal, domain=(0.5, 4), error=2e-3)
    engine = tr.all_pairs(lambda a, b: inverse(abs(a.x - b.x)), shapes={"x": ()}, lanes=2, **FIXED)
    assert engine.model(x=[0, 1, 2]) == pytest.approx([1.5, 2, 1.5], abs=4e-3)
    with pytest.raises(tr.InputError, match=r"outside its domain for target_x = 2.25, source_x = 2.0"):
        engine.model(x=[0, 1, 2, 2.25])


def test_a_stencil_is_checked_at_every_step_but_not_on_its_padding():
    root = tr.tabulate(np.sqrt, domain=(1, 4), error=2e-3)
    engine = tr.stencil(lambda u: root(u[0, 0]) + u[0, 1], lanes=4, chain=2, **FIXED)
    assert engine.model(np.ones((3, 7)), steps=2)[1, 1] == pytest.approx(2 + 2**0.5, abs=0.01)
    with pytest.raises(tr.InputError, match="outside its domain"):
        engine.model(np.ones((3, 7)), steps=4)


def test_a_table_within_a_table_keeps_its_domain():
    with pytest.raises(tr.InputError, match="no real value"):
        tr.tabulate(lambda x: EXP(x) + 1, domain=(0, 2), error=0.01)


def test_a_loadable_table_takes_fixed_point_intermediates_of_any_widths():
    table = tr.tabulate(np.sin, domain=(0, 1), error=0.01, loadable=True, also=[np.cos])
    pipe, x = (
        tr.compile(lambda x: table(x) + table(1 - x) + table(x * x / 2), format="q3.9"),
        np.linspace(0, 1, 9),
    )
    assert pipe.model(x, table=np.cos) == pytest.approx(
        np.cos(x) + np.cos(1 - x) + np.cos(x * x / 2), abs=0.04
    )
    with pytest.raises(tr.InputError, match="outside its domain"):
        pipe.model(1.5)
