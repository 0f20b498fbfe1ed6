"""Fixed-point operators and casts, against exact fractions."""

import itertools
import math
from dataclasses import replace
from fractions import Fraction

import gmpy2
import numpy as np
import pytest

import tailrace as tr
from tailrace.cores.formats import parse_format
from tailrace.hw.hls.library import FAITHFUL
from testbench import judge

MODES = ["", "-floor", "-ceil", "-trunc", "-wrap", "-floor-wrap"]
SMALL = [size + mode for size in ("q3.3", "uq2.3") for mode in MODES] + ["q1.5", "uq0.5", "q5.0", "q1.0"]
WIDE = ["q8.24", "q16.16-trunc-wrap", "uq0.32-ceil", "q40.40"]
ROUND = {"nearest": round, "floor": math.floor, "ceil": math.ceil, "trunc": math.trunc}


def exact(pattern, format):
    pattern = int(pattern)
    is_negative = format.signed and pattern >> format.width - 1
    return Fraction(pattern - (is_negative << format.width), 2**format.fraction_bits)


def pattern_of(value, format):
    """The pattern that an exact value, an infinity or NaN must give."""
    least = -(2 ** (format.width - 1)) * format.signed
    greatest = least + 2**format.width - 1
    if value != value or abs(value) == math.inf:
        return (0 if value != value else greatest if value > 0 else least) % 2**format.width
    units = ROUND[format.rounding](Fraction(value) * 2**format.fraction_bits)
    return (units if format.overflow == "wrap" else min(max(units, least), greatest)) % 2**format.width


def patterns(format, arity):
    """Every combination in a small format. In a wide one, limits and numbers of every size."""
    if format.width * arity <= 12:
        return judge.every_pattern(format, arity)
    rng, top = np.random.default_rng(3), 2**format.width
    corners = list(itertools.product([0, 1, top // 2 - 1, top // 2, top - 1], repeat=arity))

    def draw():
        magnitude = int.from_bytes(rng.bytes(16)) % top >> int(rng.integers(format.width))
        return magnitude * int(rng.choice([1, -1])) % top

    return list(np.array(corners + [[draw() for _ in range(arity)] for _ in range(400)], dtype=object).T)


def quotient(a, b):
    return a / b if b else math.copysign(math.inf, a) if a else math.nan


def root(x):
    """√x, or a number so near that it rounds the same way."""
    scaled = int(max(x, 0) * 4**100)
    return Fraction(2 * math.isqrt(scaled) + (math.isqrt(scaled) ** 2 != scaled), 2**101)


UNARY = {
    np.negative: lambda x: -x,
    np.abs: abs,
    np.square: lambda x: x * x,
    np.sqrt: root,
    np.floor: math.floor,
    np.ceil: math.ceil,
    np.trunc: math.trunc,
    np.rint: round,
    (lambda x: x / 3): lambda x: x / 3,
    (lambda x: x / -4): lambda x: x / -4,
    (lambda x: 1 / x): lambda x: quotient(1, x),
    (lambda x: -100 * x): lambda x: -100 * x,
    (lambda x: 2 - x): lambda x: 2 - x,
    (lambda x: np.clip(x, -1, 200)): lambda x: min(max(x, -1), 200),
}
BINARY = {
    np.add: lambda a, b: a + b,
    np.subtract: lambda a, b: a - b,
    np.multiply: lambda a, b: a * b,
    np.divide: quotient,
    np.minimum: min,
    np.copysign: lambda a, b: -abs(a) if b < 0 else abs(a),
    (lambda a, b: (a < b) * a): lambda a, b: (a < b) * a,
    (lambda a, b: (a <= b) * a): lambda a, b: (a <= b) * a,
    (lambda a, b: (a == b) * a): lambda a, b: (a == b) * a,
}


@pytest.mark.one_in(3)
@pytest.mark.parametrize("name", [*SMALL, *WIDE[:-1], pytest.param(WIDE[-1], marks=pytest.mark.slow)])
@pytest.mark.parametrize("arity", [1, 2])
def test_arithmetic_is_exact_until_it_is_rounded(name, arity):
    format, cases = parse_format(name), [UNARY, BINARY][arity - 1]
    kernel = [lambda x: [f(x) for f in cases], lambda a, b: [f(a, b) for f in cases]][arity - 1]
    inputs = patterns(format, arity)
    rows = [[exact(pattern, format) for pattern in row] for row in zip(*inputs, strict=True)]
    results = tr.compile(kernel, format=format).model(*inputs, raw=True)
    for number, (reference, got) in enumerate(zip(cases.values(), results, strict=True)):
        assert got.tolist() == [pattern_of(reference(*row), format) for row in rows], number


@pytest.mark.parametrize("name", ["q4.4", "uq3.5", "q40.40", "e4m3s", "e3m4", "e2m5s", "e5m2"])
def test_casts_to_fixed_point(name):
    format, targets = parse_format(name), [parse_format(target) for target in SMALL + WIDE]
    (inputs,) = patterns(format, 1)
    if isinstance(format, tr.Float):
        values = [float(judge.value_of(pattern, format)) for pattern in inputs]
    else:
        values = [exact(pattern, format) for pattern in inputs]
    results = tr.compile(lambda x: [tr.cast(x, to) for to in targets], format=format).model(inputs, raw=True)
    for target, got in zip(targets, results, strict=True):
        assert got.tolist() == [pattern_of(value, target) for value in values], target


@pytest.mark.parametrize("name", ["q4.4", "uq0.8", "q8.0", "q1.0", "q8.24", "q40.40"])
def test_casts_from_fixed_point(name):
    format = parse_format(name)
    targets = [parse_format(target) for target in ("e3m2", "e3m2s", "e2m4s", "binary16", "e8m31", "binary64")]
    (inputs,) = patterns(format, 1)
    results = tr.compile(lambda x: [tr.cast(x, to) for to in targets], format=format).model(inputs, raw=True)
    for target, got in zip(targets, results, strict=True):
        for pattern, result in zip(inputs, got, strict=True):
            expected = judge.rounded(judge.mpfr, [exact(pattern, format)], target)
            assert judge.same(judge.value_of(result, target), expected), (target, pattern)


@pytest.mark.one_in(3)
@pytest.mark.parametrize("name", ["q4.4", "q1.7-floor", "uq3.5-ceil-wrap", "q8.0", "q4.12", "q8.24"])
def test_functions_are_faithful(name):
    format = parse_format(name)
    names = [name for name in FAITHFUL if name in judge.OPERATIONS and name != "reciprocal"]
    operations = [judge.OPERATIONS[name] for name in names]
    a, b = patterns(format, 2)
    pipe = tr.compile(
        lambda a, b: [
            FAITHFUL[name](*(a, b)[: op.arity]) for name, op in zip(names, operations, strict=True)
        ],
        format=format,
    )
    directed = [replace(format, rounding=rounding, overflow="saturate") for rounding in ("floor", "ceil")]
    with gmpy2.context(precision=100):
        rows = [[judge.mpfr(exact(pattern, format)) for pattern in row] for row in zip(a, b, strict=True)]
        for name, operation, results in zip(names, operations, pipe.model(a, b, raw=True), strict=True):
            for row, got in zip(rows, results, strict=True):
                value = operation.exact(*row[: operation.arity])
                assert got in [pattern_of(float(value), to) for to in directed], (name, row)


def test_fma_rounds_once():
    format = parse_format("q2.2")
    inputs = patterns(format, 3)
    rows = ([exact(pattern, format) for pattern in row] for row in zip(*inputs, strict=True))
    got = tr.compile(tr.fma, format=format).model(*inputs, raw=True)
    assert got.tolist() == [pattern_of(a * b + c, format) for a, b, c in rows]
