from functools import cache

import numpy as np
import pytest
from scipy import sparse

import tailrace as tr
from tailrace.apps.spgemm.files import read_factors
from tailrace.designs.spgemm.design import check
from tailrace.designs.spgemm.forecast import Forecast
from tailrace.designs.spgemm.matrices import as_matrix, finite_elements
from tailrace.designs.spgemm.runs import Tiler
from tailrace.golden import spgemm as golden
from tailrace.sim import harness
from tailrace.sim.replay import Recording
from tailrace.sim.served import ServedHost
from tailrace.sim.server import Latency
from tailrace.sim.store_forecast import predict

slow = pytest.mark.slow
# Chunks of four entries and rows of two blocks, so that small matrices meet every limit.
TINY = {"preset": "board", "format": "bfloat16", "chunk": 2, "blocks": 2, "cache": 2, "slots": 16, "ahead": 8}


@cache
def design(**options):
    return tr.design("spgemm", **options)


def ragged(rows, columns, seed, density=0.3):
    """Its rows are from empty to nearly full, and some stored values are zero."""
    rng = np.random.default_rng(seed)
    pattern = rng.random((rows, columns)) < rng.choice(
        [0, density / 4, density, 0.9], (rows, 1), p=[0.2, 0.4, 0.3, 0.1]
    )
    matrix = as_matrix(pattern, "A")
    matrix.data = rng.uniform(-2, 2, matrix.nnz) * (rng.random(matrix.nnz) > 0.1)
    return matrix


def assert_same(c, expected):
    assert c.shape == expected.shape
    assert np.array_equal(c.indptr, expected.indptr) and np.array_equal(c.indices, expected.indices)
    assert np.array_equal(c.data, expected.data)


@pytest.mark.parametrize("options", [{}, {"blocks": 1, "chunk": 2, "devices": 3}])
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


@pytest.mark.parametrize(
    ("simulator", "options"),
    [
        ("icarus", TINY | {"memory": 256}),
        pytest.param("icarus", TINY | {"memory": 512, "in_place": True}, marks=slow),
        pytest.param("icarus", {}, marks=slow),
        pytest.param("verilator", {"elements": 9, "cache": 0}, marks=slow),
        pytest.param("icarus", {"elements": 1, "format": "binary64", "mhz": 50}, marks=slow),
    ],
)
def test_the_verilog_writes_the_models_chunks_under_stalls_and_disorder(simulator, options):
    recording = Recording(hardware := design(**options))
    assert all(each.error <= each.bound for each in check(recording))
    hardware.compute(recording, ragged(5, 6, 3), ragged(6, 70, 4, density=0.1))
    recording.replay(simulator)


@pytest.mark.parametrize(
    ("options", "latency"),
    [({}, "none"), ({"memory": 128}, "remote"), ({"memory": 600, "devices": 2}, "local")],
)
def test_no_bit_depends_on_the_latency_the_memory_or_the_devices(options, latency):
    a, b = ragged(30, 25, 5), ragged(25, 90, 6, density=0.1)
    hardware = design(**TINY | options)
    with ServedHost(hardware, latency=latency, long_run=False) as host:
        assert_same(hardware.compute(host, a, b), design(format="bfloat16").model(a, b))
    activity = host.activity()
    assert 0 < activity["memory_bytes"] <= hardware.capacity and activity["evicted_chunks"] > 0
    assert activity["busy"] + sum(activity["stalls"].values()) == pytest.approx(1)
    assert (activity["stalls"]["store_reads"] + activity["stalls"]["store_writes"] > 0.99) == (
        latency != "none"
    )


@slow
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    "options", [{}, {"elements": 11, "blocks": 5, "cache": 4, "memory": "40k"}, {"mhz": 30, "elements": 1}]
)
def test_ragged_matrices_in_rtl(options, seed):
    a, b = ragged(150, 200, seed, density=0.05), ragged(200, 700 >> 2 * seed, seed + 9, density=0.1)
    assert_same(tr.simulate(design(**options), a, b, latency="local"), design().model(a, b))


@slow
def test_skipping_the_waits_changes_no_count(monkeypatch):
    def counts():
        with ServedHost(hardware := design(**TINY), latency="local", long_run=True) as host:
            hardware.compute(host, ragged(8, 8, 1), ragged(8, 40, 2))
        return host.cycles, host.activity()

    skipped = counts()
    monkeypatch.setattr(harness, "QUIET", 10**9)
    assert counts() == skipped


@slow
@pytest.mark.parametrize("latency", [Latency.NONE, Latency.REMOTE])
def test_plan_knows_the_cycles(latency):
    a, hardware = finite_elements((20, 20)), design()
    with ServedHost(hardware, latency=latency) as host:
        hardware.compute(host, a)
    assert predict(hardware, Forecast(hardware.plan, a, a).load(hardware), latency) == pytest.approx(
        host.cycles, 0.15
    )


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


def test_the_rest_of_a_long_row_takes_tokens_in_proportion_to_its_length():
    length, plan = 20_000, design(blocks=4).plan
    a = as_matrix(np.random.default_rng(0).random((1, length)), "A")
    arrow = sparse.eye_array(length, format="lil")
    arrow[:, -1] = 2
    b = as_matrix(arrow, "B")
    (runs,) = Tiler(plan, a, b).panels(np.array([0]), np.array([4]), np.array([b.nnz]))
    assert len(runs.rows) > 300 and len(runs.chunks) < 2 * length
    assert_same(design(blocks=4).model(a, b), golden.product(a.astype(np.float32), b.astype(np.float32)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"elements": 65}, "elements is a whole number from 1 to 64"),
        ({"cache": 3}, "is a power of two"),
        ({"memory": 4000}, "must hold 4 chunks of 1,024"),
        ({"format": "q8.8"}, "takes a Float"),
        ({"lanes": 2}, "has no setting 'lanes'"),
        ({"preset": "board", "format": "e15m112"}, "choose a narrower format"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(tr.InputError, match=message):
        tr.design("spgemm", **options)
