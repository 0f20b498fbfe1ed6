from functools import cache

import numpy as np
import pytest
from scipy import sparse

import tailrace as tr
from tailrace.apps.spgemm.files import read_factors
from tailrace.designs.spgemm.design import check, example
from tailrace.designs.spgemm.matrices import finite_elements
from tailrace.golden import spgemm as golden
from tailrace.hw.programs.store import Latency
from tailrace.sim.programs import simulate_program
from testbench.hw.programs.merger.matrices import assert_same, ragged

slow = pytest.mark.slow


@cache
def design(**options):
    return tr.design("spgemm", **options)


@pytest.mark.parametrize("options", [{}, {"devices": 3}])
@pytest.mark.parametrize("shape", [(30, 20, 300), (1, 1, 1), (3, 0, 4), (0, 0, 0), (200, 150, 3)])
def test_the_model_has_the_bits_of_scipys_float32(options, shape):
    a, b = ragged(*shape[:2], 1), ragged(*shape[1:], 2)
    assert_same(design(**options).model(a, b), golden.product(a.astype(np.float32), b.astype(np.float32)))


def test_structural_zeros_are_kept_and_b_is_a_or_its_transpose():
    c = design().model([[1, 1, 0], [1, -1, 0]])
    assert (c.toarray().tolist(), c.nnz) == ([[2, 0], [0, 2]], 4)
    assert design().model(sparse.coo_matrix([[0, 2], [3, 0]])).toarray().tolist() == [[6, 0], [0, 6]]


@pytest.mark.parametrize(("format", "bound"), [("binary16", 1e-2), pytest.param("e15m64", 1e-15, marks=slow)])
def test_the_error_follows_the_format(format, bound):
    a = finite_elements((5, 4))
    a.data = a.data / 4 + 0.5
    assert golden.error(design(format=format).model(a), a, a) < bound


@pytest.mark.parametrize(
    "name",
    ["west0067", "Erdos971", *(pytest.param(x, marks=slow) for x in ("zenios", "rajat01", "s3rmt3m3"))],
)
def test_real_matrices_in_the_model(data, name):
    factors = read_factors(data / "matrices" / f"{name}.mtx", None)
    a, b = factors.a, factors.b
    assert golden.error(design().model(a, b), a, b) < 1e-6


@slow
@pytest.mark.parametrize("options", [{"format": "bfloat16"}, {"format": "e15m64", "elements": 1, "mhz": 50}])
def test_the_verilog_has_the_models_bits_in_other_formats(options):
    small = design(preset="board", **options)
    assert_same(c := tr.simulate(small, **example(small)), small.model(**example(small)))
    assert all(each.error <= each.bound for each in check(small, c))


@slow
@pytest.mark.parametrize(
    ("options", "latency"), [({"memory": "64k"}, Latency.REMOTE), ({"devices": 2}, Latency.LOCAL)]
)
def test_the_script_hides_the_stores_latency_and_no_bit_depends_on_it(options, latency):
    a, stored = finite_elements((30, 4), 2), design(**options)
    c, outcome = simulate_program(stored, (a,), {"latency": latency})
    assert_same(c, design().model(a))
    assert outcome.cycles == pytest.approx(stored.forecast(a, latency=latency).cycles, 0.1)
    assert outcome.traffic.missed_chunks == 0


@slow
@pytest.mark.parametrize(
    "a", [finite_elements((20, 20)), finite_elements((40, 40), 1), ragged(300, 300, 1, 0.05)]
)
def test_plan_knows_the_cycles(a):
    assert design().forecast(a).cycles == pytest.approx(tr.profile(design(), a).cycles, 0.1)


@pytest.mark.parametrize("format", ["binary32", "e8m23"])
@pytest.mark.parametrize(
    ("a", "b"),
    [
        ([[9.1e-31]], None),
        ([[1e20]], None),
        ([[1e-19, 1e-22]], [[1e-22], [1e-21]]),
        (np.diag([1e100, 1, 1e-100]), None),
        ([[1e-200, 3e-200]], [[1e200, 2], [1e200, 0]]),
        ([[1e-30, 1e30]], [[1e30], [1e-30]]),
        ([[1, 1e-60], [1, 1]], [[1], [1]]),
    ],
)
def test_a_product_beyond_the_formats_range_keeps_its_digits(format, a, b):
    expected = np.matmul(a, a if b is None else b)
    np.testing.assert_allclose(design(format=format).model(a, b).toarray(), expected, rtol=3e-7)


@pytest.mark.parametrize(
    ("a", "message"),
    [
        ([[1, 1e-80], [0, 1]], "row 1, column 2 of C is too small for binary32"),
        ([[1e150, 1e-300], [0, 1]], "row 1, column 2 of C is too small for binary32"),
        ([[1, 0], [0, 1e200]], r"row 2, column 2 of C is about 1e\+400, beyond the range of binary64"),
        ([[1e-200]], "about 1e-400"),
        (np.ones((10_000, 1)), "more than the limit of 67,108,864 stored entries"),
        (np.ones((70_000, 1)), "4,900,000,000 products, over the limit"),
        (np.ma.masked_equal([[1, 2]], 2), "masked"),
    ],
)
def test_what_cannot_be_right_is_refused(a, message):
    with pytest.raises(tr.InputError, match=message):
        design().model(a)


def test_binary64_underflows_as_numpy_does_unless_all_of_c_would():
    assert design(format="binary64").model(np.diag([1, 1e-200])).data.tolist() == [1, 0]
    with pytest.raises(tr.InputError, match="beyond the range of binary64"):
        design(format="binary64").model(np.diag([1e-190, 1e-200]))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"elements": 65}, "elements is a whole number from 1 to 64"),
        ({"cache": 3}, "is a power of two"),
        ({"memory": 400}, "must hold 4 chunks of 128"),
        ({"format": "q8.8"}, "takes a Float"),
        ({"lanes": 2}, "has no setting 'lanes'"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(tr.InputError, match=message):
        tr.design("spgemm", **options)
