from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy import sparse

import tailrace as tr
from tailrace.cores.parts import PARTS
from tailrace.golden import spgemm as golden
from tailrace.hw.hardware import timing_for
from tailrace.sim.memory_mapped import Conditions
from testbench.hw.programs.merger.matrices import assert_same, ragged

slow = pytest.mark.slow
# Passes of three blocks within 256 columns, and the least of everything else, so that small matrices meet
# every limit.
TINY = {"elements": 2, "blocks": 3, "levels": 2, "cache": 0, "backlog": 8}


def arrays(matrix):
    return matrix.indptr.astype(np.int32), matrix.indices.astype(np.int32), matrix.data.astype(np.float32)


@cache
def program(part="xcvu9p", **sizes):
    """It multiplies twice, and so shows that a call leaves nothing behind in the caches or the counters."""
    merger = tr.merger(**sizes)

    def twice(a, b, columns, room, keeps_zeros):
        c = np.empty_like(a[0]), np.empty(room, np.int32), np.empty(room, np.float32)
        merger(*a, *b, *c, columns)
        b[2][:] = -b[2]
        count = merger(*a, *b, *c, columns, keeps_zeros)
        return c[2][:count], c[1][:count], c[0]

    def prepare(a, b, keeps_zeros=True, room=None):
        room = golden.product(a, b).nnz if room is None else room
        return (arrays(a), arrays(-b), b.shape[1], room, keeps_zeros), (a.shape[0], b.shape[1])

    example = prepare(ragged(9, 9, 0), ragged(9, 9, 0))[0]
    return tr.program(twice, *example, part=part, budget={"banks": 1}).with_host(prepare, sparse.csr_array)


def agree(merging, a, b, **options):
    expected = golden.product(a.astype(np.float32), b.astype(np.float32))
    assert_same(merging.model(a, b), expected)
    assert_same(tr.simulate(merging, a, b, **options), expected)


@pytest.mark.one_in(2)
@pytest.mark.parametrize("shape", [(18, 8, 300), (5, 6, 700), (60, 40, 3), (1, 1, 1), (3, 0, 4), (0, 0, 0)])
def test_it_has_the_bits_of_scipys_float32(shape):
    a, b = ragged(*shape[:2], 1), ragged(*shape[1:], 2, density=0.05)
    agree(program(**TINY), a, b, conditions=Conditions(stalls=0.3))


def test_sums_of_zero_are_left_out_as_in_scipy_unless_they_are_asked_for():
    a, b = ragged(20, 20, 3).sign(), ragged(20, 40, 4).sign()
    expected = (a @ b).sorted_indices()
    assert expected.nnz < golden.product(a, b).nnz
    assert_same(program(**TINY).model(a, b, False), expected)
    assert_same(tr.simulate(program(**TINY), a, b, False), expected)


def test_rows_may_be_unsorted_and_repeat_a_column_and_lie_anywhere():
    rng, width = np.random.default_rng(0), (1 << 28) - 1
    places = np.r_[width - 1, rng.integers(width, size=5), 3 << 26 | rng.integers(600, size=20)]
    a = sparse.csr_array((rng.normal(size=60), rng.integers(9, size=60), np.arange(0, 61, 10)), (6, 9))
    narrow = sparse.csr_array((rng.normal(size=45), rng.integers(26, size=45), np.arange(0, 46, 5)), (9, 26))
    a.data, narrow.data = (x.data.astype(np.float32) for x in (a, narrow))
    places.sort()
    b = sparse.csr_array((narrow.data, places[narrow.indices], narrow.indptr), (9, width))
    expected = (a @ narrow).sorted_indices()
    expected = sparse.csr_array((expected.data, places[expected.indices], expected.indptr), (6, width))
    assert_same(program(**TINY).model(a, b, room=200), expected)
    assert_same(tr.simulate(program(**TINY), a, b, room=200), expected)


def test_too_little_room_is_an_error():
    a, merging = ragged(20, 20, 3), program(**TINY)
    for run in merging.model, lambda *args, **kwargs: tr.simulate(merging, *args, **kwargs):
        with pytest.raises(IndexError):
            run(a, a, room=golden.product(a, a).nnz // 2)


@slow
@pytest.mark.parametrize(
    "sizes",
    [{"elements": 11, "blocks": 5, "cache": 0, "backlog": 8}, {"elements": 3, "blocks": 1, "levels": 1}],
)
def test_clusters_keep_the_rows_in_order(sizes):
    for seed in range(4):
        a, b = ragged(150, 100, seed, density=0.05), ragged(100, 300 >> 2 * seed, seed + 9, density=0.1)
        agree(program(**sizes), a, b, conditions=Conditions(stalls=0.1 * seed, seed=seed))


@slow
def test_clusters_on_other_dies_give_the_same_bits():
    sizes, part = {**TINY, "elements": 9}, replace(PARTS["xcvu9p"], dies=48)
    assert "c_data_word" not in tr.verilog(program(**sizes))
    assert "c_data_word" in tr.verilog(program(part, **sizes))
    for seed in range(3):
        a, b = ragged(70, 50, seed, density=0.05), ragged(50, 300, seed + 9, density=0.1)
        agree(program(part, **sizes), a, b, conditions=Conditions(stalls=0.3 * seed, seed=seed))


def test_a_small_cache_has_short_lines_and_no_fewer():
    small, large = (
        tr.merger(elements=8, cache=cache).plans(tr.Float(8, 23), timing_for("xcvu9p", None))[0]
        for cache in (0, 8192)
    )
    assert (small.line, large.line) == (16, 64) and small.cache_lines == large.cache_lines


@slow
def test_no_unknown_bit_reaches_a_result():
    agree(program(**TINY), ragged(7, 6, 5), ragged(6, 70, 4, density=0.1), simulator="icarus")


@pytest.mark.parametrize(
    ("dtypes", "message"),
    [
        ((np.int64, np.float32, np.float32), "a_indptr of the merger must be int32"),
        ((np.int32, np.float32, np.float64), "floats of one format"),
        ((np.int32, np.int32, np.int32), "floats of one format"),
    ],
)
def test_arrays_of_other_types_are_refused(dtypes, message):
    merger = tr.merger()

    def square(indices, data, other):
        return merger(indices, indices, data, indices, indices, other, indices + 0, indices + 1, data + 0, 5)

    with pytest.raises(tr.InputError, match=message):
        tr.program(square, *(np.ones(5, dtype) for dtype in dtypes))
