"""Every floating-point operator's model, against MPFR."""

import numpy as np
import pytest

import tailrace as tr
from tailrace.cores.formats import parse_format
from tailrace.hw.hls.library import CORES, FAITHFUL, cast_to
from testbench import judge
from testbench.samples import corners, samples

NAMES = [name for name in CORES if name in judge.OPERATIONS]
UNARY = [name for name in NAMES if judge.OPERATIONS[name].arity == 1]
COMPARISONS = {"lt": "__lt__", "le": "__le__", "gt": "__gt__", "ge": "__ge__", "eq": "__eq__", "ne": "__ne__"}
EIGHT_BITS = [f"e{bits}m{7 - bits}{suffix}" for bits in range(2, 7) for suffix in ("", "s")]
WIDE = ["e8m31", "e11m31", "e10m35", "binary32", "binary64"]


def quick_if(formats, quick):
    return [pytest.param(name, marks=() if name in quick else pytest.mark.slow) for name in formats]


def check(name, format, inputs):
    outputs = tr.compile(CORES[name], format=format).model(*inputs, raw=True)
    wrong = judge.verdict(judge.OPERATIONS[name], inputs, outputs, format, faithful=name in FAITHFUL).wrong
    assert not wrong, f"{name} in {format}: {len(wrong)} wrong, such as {wrong[:3]}"


def test_no_core_escapes_the_judge():
    assert set(CORES) == {*NAMES, *COMPARISONS, "sincos"}


@pytest.mark.one_in(2)
@pytest.mark.parametrize("name", [name for name in NAMES if name != "fma"])
@pytest.mark.parametrize("format", quick_if(["e3m2", "e3m2s", *EIGHT_BITS], ["e3m2", "e4m3", "e4m3s"]))
def test_every_input_of_a_tiny_format(name, format):
    format = parse_format(format)
    check(name, format, judge.every_pattern(format, judge.OPERATIONS[name].arity))


@pytest.mark.parametrize("format", quick_if(["e3m2", "e3m2s", *EIGHT_BITS], ["e3m2", "e3m2s"]))
def test_every_input_of_fma(format):
    format = parse_format(format)
    model, (a, b) = tr.compile(tr.fma, format=format).model, judge.every_pattern(format, 2)
    for addend in range(2**format.width):
        inputs = a, b, np.full_like(a, addend)
        assert not judge.verdict(judge.OPERATIONS["fma"], inputs, model(*inputs, raw=True), format).wrong


@pytest.mark.one_in(3)
@pytest.mark.parametrize("name", UNARY)
@pytest.mark.parametrize(
    "format", quick_if(["binary16", "bfloat16", "e5m10", "e3m12s"], ["binary16", "bfloat16"])
)
def test_every_input_of_sixteen_bits(name, format):
    format = parse_format(format)
    check(name, format, judge.every_pattern(format))


def test_a_power_whose_logarithm_has_a_longer_index_than_the_fraction():
    format = parse_format("e9m3")
    check("pow", format, samples("pow", format, 3000))


@pytest.mark.parametrize("format", ["e5m12", "e4m14s"])
def test_every_input_of_an_exponential_that_takes_out_a_factor(format):
    format = parse_format(format)
    check("exp", format, judge.every_pattern(format))


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("format", quick_if(WIDE, ["e8m31", "binary32"]))
def test_corners_and_weighted_samples(name, format):
    format = parse_format(format)
    check(name, format, samples(name, format, 4000 if format.fraction_bits > 35 else 50_000))


@pytest.mark.slow
@pytest.mark.parametrize("exponent_bits", range(3, 12))
def test_formats_of_every_shape(exponent_bits):
    """Between them, the exponents meet every length of fraction from 2 to 52."""
    for fraction_bits in range(exponent_bits - 1, 53, 9):
        format = tr.Float(exponent_bits, fraction_bits, subnormals=fraction_bits % 2 == 0)
        for name in NAMES:
            check(name, format, samples(name, format, 3000))


@pytest.mark.parametrize("format", ["e4m3", "e4m3s", "e5m2s", *WIDE])
def test_comparisons(format):
    format = parse_format(format)
    a, b = judge.every_pattern(format, 2) if format.width == 8 else samples("sub", format, 3000)
    values = {pattern: judge.value_of(pattern, format) for pattern in {*a.tolist(), *b.tolist()}}
    pairs = [(values[x], values[y]) for x, y in zip(a.tolist(), b.tolist(), strict=True)]
    pipe = tr.compile(lambda a, b: [CORES[name](a, b) for name in COMPARISONS], format=format)
    for method, got in zip(COMPARISONS.values(), pipe.model(a, b, raw=True), strict=True):
        assert got.tolist() == [getattr(x, method)(y) for x, y in pairs], method


@pytest.mark.parametrize("source", ["e4m3", "e5m2s", "binary16", "e8m31", "binary64"])
@pytest.mark.parametrize("target", ["e3m2", "e3m4s", "e5m10", "bfloat16", "binary32", "e10m35", "binary64"])
def test_casts(source, target):
    source, target = parse_format(source), parse_format(target)
    if source.width == 8:
        (inputs,) = judge.every_pattern(source)
    else:
        # The target's own corners and the midpoints between them, where ties and overflow are decided.
        edges = np.sort(target.decode(corners(target)))
        with np.errstate(all="ignore"):
            hard = source.encode(np.concatenate([edges, edges[1:] / 2 + edges[:-1] / 2]))
        inputs = np.concatenate([hard, *samples("cast", source, 1000)])
    outputs = tr.compile(cast_to(target), format=source).model(inputs, raw=True)
    assert not judge.verdict(judge.OPERATIONS["cast"], [inputs], outputs, source, out=target).wrong


def test_sincos_is_sin_and_cos():
    (x,) = samples("sin", tr.Float(8, 31), 5000)
    both = tr.compile(CORES["sincos"]).model(x, raw=True)
    for function, got in zip((np.sin, np.cos), both, strict=True):
        assert np.array_equal(got, tr.compile(function).model(x, raw=True))


@pytest.mark.one_in(3)
@pytest.mark.parametrize("format", quick_if(["binary16", "e8m31"], ["e8m31"]))
@pytest.mark.parametrize(
    "constant", [0.0, -1.0, 0.375, 1 + 2**-10, 1 - 2**-10, 3.0, -1.5, 10.0, np.inf, np.nan]
)
def test_a_constant_operand_keeps_the_bound(format, constant):
    """Constants fold into the hardware, so these are other circuits than the general ones."""
    format, names = parse_format(format), ["add", "mul", "div", "pow", "hypot", "arctan2"]
    cases = [(name, order) for name in names for order in (1, -1)]
    if constant % 0.5 == 0:  # these powers are products and roots
        cases.remove(("pow", 1))
    (x,) = samples("exp", format, 3000)
    pipe = tr.compile(
        lambda x: [CORES[name](*[x, constant][::order]) for name, order in cases], format=format
    )
    for (name, order), got in zip(cases, pipe.model(x, raw=True), strict=True):
        inputs = [x, np.full_like(x, format.encode(constant))][::order]
        assert not judge.verdict(judge.OPERATIONS[name], inputs, got, format, faithful=name in FAITHFUL).wrong


@pytest.mark.parametrize("format", quick_if(["e3m2s", "e2m3s", "e4m3s"], ["e3m2s"]))
def test_every_product_with_a_constant(format):
    """Each constant gets only the shifts that it can need."""
    format = parse_format(format)
    (x,) = judge.every_pattern(format)
    constants = x[: len(x) // 2]
    pipe = tr.compile(lambda x: [x * float(c) for c in format.decode(constants)], format=format)
    for constant, got in zip(constants, pipe.model(x, raw=True), strict=True):
        assert not judge.verdict(judge.OPERATIONS["mul"], [x, np.full_like(x, constant)], got, format).wrong


@pytest.mark.one_in(3)
@pytest.mark.parametrize("format", ["binary16", "e8m31"])
@pytest.mark.parametrize("exponent", [-3.5, -1.5, 1.5, 2.5])
def test_half_powers_are_faithful(format, exponent):
    format = parse_format(format)
    x = samples("sqrt", format, 20_000)[0] % 2 ** (format.width - 1)
    got = tr.compile(lambda x: x**exponent, format=format).model(x, raw=True)
    inputs = x, np.full_like(x, format.encode(exponent))
    assert not judge.verdict(judge.OPERATIONS["pow"], inputs, got, format, faithful=True).wrong


@pytest.mark.slow
def test_rtl_agrees_with_the_model():
    names = ["fma", "pow", "hypot", "arctan2", "reciprocal", "expm1", "log10", "log1p", "sin", "tanh", "ndtr"]

    def kernel(a, b, c):
        results = [CORES[name](*(a, b, c)[: judge.OPERATIONS[name].arity]) for name in names]
        return [*results, np.sqrt(tr.cast(a, "q6.6") / tr.cast(b, "q4.8-trunc"))]

    format = parse_format("binary16")
    pipe, inputs = tr.compile(kernel, format=format), [x[-300:] for x in samples("fma", format, 300)]
    assert np.array_equal(
        tr.simulate(pipe, *inputs, raw=True, simulator="icarus"), pipe.model(*inputs, raw=True)
    )
