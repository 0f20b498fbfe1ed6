"""Whole-number operators, against NumPy's integers."""

import itertools

import numpy as np
import pytest

from tailrace.cores.formats import Fixed
from tailrace.cores.graph.circuit import Circuit, Port
from tailrace.cores.graph.model import Model
from tailrace.cores.graph.word import Graph, Op
from tailrace.cores.operators import integer

NAMES = ["floor_divide", "remainder", "fmod", "left_shift", "right_shift", "power"]


def format_of(dtype):
    return Fixed(np.iinfo(dtype).bits, 0, np.iinfo(dtype).min < 0, overflow="wrap")


def check(a, b, operands, names=NAMES):
    """`operands` makes pairs of operands, from words and from arrays alike."""
    graph, format = Graph(), format_of(a.dtype)
    ports = tuple(Port.input(graph, name, format.width) for name in "ab")
    pairs = operands(*(port.word.within(*format.limits) for port in ports))
    words = [getattr(integer, name)(*map(graph.word, pair), format) for name in names for pair in pairs]
    assert all(format.limits[0] <= word.least and word.greatest <= format.limits[1] for word in words)
    results = Port.of("results", format.width, [word[: format.width] for word in words], (len(words),))
    unsigned = f"u{a.itemsize}"
    got = Model(Circuit(graph=graph, arguments=ports, results=(results,)))(
        {name: x.view(unsigned).astype(np.uint64)[np.newaxis] for name, x in zip("ab", (a, b), strict=True)}
    )["results"]
    for column, (name, pair) in zip(got.T, itertools.product(names, operands(a, b)), strict=True):
        x, y, _ = np.broadcast_arrays(*(np.asarray(operand, a.dtype) for operand in pair), a)
        kept = (y >= 0) | (name != "power")
        with np.errstate(all="ignore"):
            expected = getattr(np, name)(x[kept], y[kept])
        assert np.array_equal(column[kept].astype(unsigned).view(a.dtype), expected), (name, pair)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_every_pair_of_bytes(dtype):
    a, b = (grid.ravel() for grid in np.meshgrid(*[np.arange(256, dtype=np.uint8).view(dtype)] * 2))
    check(a, b, lambda a, b: [(a, b), (a >> 4, b), (a, b & 1), (a & 1, b >> 6), (a, (b & 7) + 3), (100, b)])


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_constant_operands(dtype):
    a = np.arange(256, dtype=np.uint8).view(dtype)
    constants = np.array([0, 1, 2, 3, 7, 8, 10, 127, -1, -2, -7, -128]).astype(dtype).tolist()
    check(a, a, lambda a, _: [(a, constant) for constant in constants] + [(a & 1, constants[-4])])


@pytest.mark.parametrize("dtype", [np.int64, np.uint64])
def test_64_bits(dtype):
    rng, limits = np.random.default_rng(0), np.iinfo(dtype)
    values = rng.integers(limits.min, limits.max, 60, dtype) >> rng.integers(0, 64, 60, dtype)
    values = np.append(values, np.array([0, 1, -1, 63, 64, -(2**63), 2**63 - 1]).astype(dtype))
    a, b = (grid.ravel() for grid in np.meshgrid(values, values))
    check(a, b, lambda a, b: [(a, b), (a, 7), (a, 10**18)], NAMES[:-1])
    check(a, b, lambda a, b: [(a, b & 63), (a, 5)], ["power"])


def test_a_power_of_two_divides_with_wires_alone():
    graph = Graph()
    x, known = graph.input(32).wrap(32), len(graph.words)
    integer.floor_divide(x, graph.word(16)), integer.remainder(x, graph.word(16))
    assert {word.op for word in graph.words[known:]} <= {Op.CONSTANT, Op.SLICE}
