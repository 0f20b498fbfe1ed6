"""The fused dot product, against exact sums and a plain loop."""

import functools
import itertools

import gmpy2
import numpy as np
import pytest

from tailrace.cores.formats import parse_format
from tailrace.cores.graph.model import Model
from tailrace.cores.graph.staging import Staging
from tailrace.cores.graph.timing import Timing
from tailrace.cores.operators.dot import dot_circuit, prepare_circuit
from tailrace.cores.parts import PARTS
from tailrace.hw.programs.ir import operations
from testbench import judge
from testbench.cores.graph.graphs import simulated
from testbench.samples import samples

BINARY32 = parse_format("binary32")
model = functools.cache(Model)


def prepared(format, x):
    return model(prepare_circuit(format, 1))({"x": x.reshape(1, -1, 1)})["result"].reshape(x.shape)


def fused(format, a, b, addend=None, out=None):
    """Patterns, with a row for each sum."""
    circuit = dot_circuit(format, a.shape[1], out, accumulates=addend is not None)
    inputs = {"a": prepared(format, a)[None], "b": prepared(format, b)[None]}
    return model(circuit)(inputs | ({} if addend is None else {"addend": addend[None]}))["result"]


def check_bound(format, a, b, addend, out):
    """Each result is what something within the stated distance of the exact sum rounds to."""
    got = fused(format, a, b, addend, out)
    value = functools.cache(judge.value_of)
    for xs, ys, z, result in zip(a.tolist(), b.tolist(), addend.tolist(), got.tolist(), strict=True):
        with gmpy2.context(precision=4400):
            terms = [value(x, format) * value(y, format) for x, y in zip(xs, ys, strict=True)]
            terms.append(value(z, out))
            exact, result = functools.reduce(gmpy2.add, terms), value(result, out)
            if not gmpy2.is_finite(exact) or not any(terms):
                assert judge.same(result, exact), terms
                continue
            largest = max(*map(abs, terms), gmpy2.exp2(1 - judge.bias_of(out)))
            slack = len(terms) * largest * gmpy2.exp2(-out.fraction_bits - 3)
            ends = exact - slack, exact + slack
        low, high = (judge.rounded(gmpy2.mul, [end, 1], out) for end in ends)
        assert low <= result <= high, terms


@pytest.mark.parametrize("format", ["e2m1", "e2m2s", pytest.param("e3m2s", marks=pytest.mark.slow)])
def test_every_product_and_addend_of_a_tiny_format(format):
    format = parse_format(format)
    a, b, addend = judge.every_pattern(format, 3)
    check_bound(format, a[:, None], b[:, None], addend, format)


@pytest.mark.parametrize(
    ("format", "out", "terms"),
    [
        ("e3m2", "e3m2", 2),
        ("e4m3s", "e3m2s", 3),
        ("binary16", "binary16", 4),
        ("bfloat16", "binary32", 5),
        ("binary32", "binary32", 16),
        ("binary64", "binary64", 3),
    ],
)
def test_weighted_samples_keep_the_bound(format, out, terms):
    format, out, rng = parse_format(format), parse_format(out), np.random.default_rng(0)
    a, b = (x[rng.integers(len(x), size=(1500, 1)) - np.arange(terms)] for x in samples("mul", format, 9000))
    a[::3, 1], b[::3, 1] = a[::3, 0] ^ np.uint64(1 << format.width - 1), b[::3, 0] ^ np.uint64(1)  # cancel
    a[::5, 2:] = 0
    check_bound(format, a, b, rng.choice(samples("exp", out, 3000)[0], len(a)), out)


@pytest.mark.parametrize("format", ["e4m3", "binary32"])
def test_a_product_among_zeros_is_correctly_rounded(format):
    """Zero times the largest number must not coarsen the grid."""
    format = parse_format(format)
    a, b = judge.every_pattern(format, 2) if format.width == 8 else samples("mul", format, 20_000)
    with np.errstate(all="ignore"):
        is_normal = abs(judge.values_of(a, format) * judge.values_of(b, format)) >= 2.0 ** (1 - format.bias)
    a, b = a[is_normal], b[is_normal]
    largest = np.full_like(b, (2 * format.bias + 1 << format.fraction_bits) - 1)
    got = fused(format, np.stack([a, 0 * a], 1), np.stack([b, largest], 1))
    assert not judge.verdict(judge.OPERATIONS["mul"], [a, b], got, format).wrong


def accumulated(a, b):
    total = np.zeros(len(a), np.uint64)
    for at in range(0, a.shape[1], 16):
        total = fused(BINARY32, *(BINARY32.encode(x[:, at : at + 16]) for x in (a, b)), total, BINARY32)
    return BINARY32.decode(total)


@pytest.mark.parametrize("length", [16, 512])
@pytest.mark.parametrize(("binades", "signs"), [(1, [1]), (1, [1, -1]), (8, [1, -1]), (60, [1, -1])])
def test_it_is_more_accurate_than_a_loop(length, binades, signs):
    rng, shape = np.random.default_rng(1), (2, 1000, length)
    a, b = np.float32(rng.choice(signs, shape) * 2 ** rng.uniform(-binades, binades, shape))
    products = a.astype(float) * b
    fused_error, loop_error = (
        np.mean(abs(total - products.sum(1)) / abs(products).sum(1))
        for total in (accumulated(a, b), np.cumsum(a * b, 1)[:, -1])
    )
    assert fused_error < loop_error


def test_whole_numbers_add_exactly():
    a, b = np.random.default_rng(2).integers(-700, 700, (2, 1000, 32))
    assert np.array_equal(accumulated(a, b), (a * b).sum(1))


def test_the_order_of_terms_changes_no_bit():
    format = parse_format("binary16")
    a, b = format.encode(np.random.default_rng(3).normal(size=(2, 1000, 3)))
    results = [fused(format, a[:, order], b[:, order]) for order in itertools.permutations(range(3))]
    assert all(np.array_equal(result, results[0]) for result in results)


def test_programs_have_it_as_an_operation():
    half = parse_format("binary16")
    xs, ys = ([operations.number(x, half) for x in row] for row in ([60, -59], [60, 61]))
    assert operations.dot(xs, ys).constant == half.encode(1)
    assert operations.dot(xs, ys, operations.number(1e6, BINARY32)).constant == BINARY32.encode(1_000_001)


def test_rtl_agrees_with_the_model(tmp_path):
    format, rng = parse_format("binary16"), np.random.default_rng(4)
    patterns = rng.choice(samples("exp", format, 3000)[0], (300, 7))
    a, b, addend = patterns[:, :3], patterns[:, 3:6], patterns[:, 6]
    circuit = dot_circuit(format, 3)
    width = circuit.arguments[0].width
    rows = [
        {"a": joined(xs, width), "b": joined(ys, width), "addend": int(z)}
        for xs, ys, z in zip(prepared(format, a), prepared(format, b), addend, strict=True)
    ]
    got = simulated(Staging(circuit, Timing(PARTS["xcvu9p"], 300)), rows, tmp_path)
    assert got["result"] == fused(format, a, b, addend).tolist()


def joined(patterns, width):
    return sum(int(pattern) << width * at for at, pattern in enumerate(patterns))
