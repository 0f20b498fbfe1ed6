import numpy as np
import pytest

import tailrace as tr
from tailrace.cores.formats import parse_format
from testbench import judge
from testbench.cores.operators.test_fixed import exact, pattern_of


@pytest.mark.parametrize(
    ("name", "format"),
    [
        ("e8m31", tr.Float(8, 31)),
        (" E4M3s ", tr.Float(4, 3, subnormals=True)),
        ("BFloat16", tr.Float(8, 7, subnormals=True)),
        ("binary64", tr.Float(11, 52, subnormals=True)),
        ("q8.24", tr.Fixed(8, 24)),
        ("uq0.32", tr.Fixed(0, 32, signed=False)),
        ("q1.15-floor-wrap", tr.Fixed(1, 15, rounding="floor", overflow="wrap")),
    ],
)
def test_names(name, format):
    assert parse_format(name) == format
    assert str(format) == name.strip().lower()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: parse_format("float"), "unknown format 'float'; use binary16"),
        (lambda: parse_format("e1m8"), "exponent_bits from 2 to 15, not 1"),
        (lambda: tr.Float(8, 0), "fraction_bits from 1 to 112, not 0"),
        (lambda: tr.Float(8.0, 23), "not 8.0"),
        (lambda: parse_format("q0.8"), "integer_bits from 1"),
        (lambda: tr.Fixed(100, 100), "width from 1 to 128, not 200"),
        (lambda: tr.Fixed(4, 4, rounding="up"), "unknown rounding 'up'; choose from nearest"),
        (lambda: tr.Fixed(4, 4).encode([np.nan]), "has no NaN"),
        (lambda: tr.Float(8, 23).encode([1j]), "real numbers"),
        (lambda: tr.Float(4, 3).decode([256]), r"between 0 and 2\*\*8 - 1"),
        (lambda: tr.Float(4, 3).decode([1.5]), "bit patterns are integers"),
    ],
)
def test_bad_input_names_the_value(make, message):
    with pytest.raises(tr.InputError, match=message):
        make()


@pytest.mark.one_in(2)
@pytest.mark.parametrize("name", ["e2m1", "e4m3", "e4m3s", "binary16", "bfloat16"])
def test_every_value_and_midpoint_of_a_float(name):
    format = parse_format(name)
    (patterns,) = judge.every_pattern(format)
    values = format.decode(patterns)
    assert all(
        judge.same(judge.mpfr(v), judge.value_of(p, format)) for p, v in zip(patterns, values, strict=True)
    )
    finite = np.unique(values[np.isfinite(values)])
    midpoints = (finite[1:] + finite[:-1]) / 2
    near = [
        midpoints,
        np.nextafter(midpoints, 0),
        np.nextafter(midpoints, np.inf),
        finite * 1.1,
        finite * 0.95,
    ]
    check_encoding(np.concatenate([values, *near]), format)


@pytest.mark.parametrize("name", ["e8m31", "e11m31", "e10m35", "binary32", "binary64", "e15m63", "e15m112s"])
def test_random_values_of_a_wide_float(name):
    rng = np.random.default_rng(0)
    values = np.concatenate(
        [rng.integers(2**64, size=1500, dtype=np.uint64).view(float), rng.normal(size=500)]
    )
    check_encoding(values[~np.isnan(values)], parse_format(name))


def check_encoding(values, format):
    inputs, binary64 = [values.view(np.uint64)], parse_format("binary64")
    assert not judge.verdict(
        judge.OPERATIONS["cast"], inputs, format.encode(values), binary64, out=format
    ).wrong


@pytest.mark.parametrize(
    "name", ["q3.3", "q3.3-floor", "uq2.4-ceil-wrap", "q3.3-trunc-wrap", "q8.56", "q70.10-wrap"]
)
def test_fixed_point(name):
    format = parse_format(name)
    values = [*np.arange(-600, 600) / 64, 1e30, -1e300, 1e-300, np.inf, -np.inf]
    patterns = format.encode(values)
    assert patterns.tolist() == [pattern_of(value, format) for value in values]
    assert format.decode(patterns).tolist() == [float(exact(pattern, format)) for pattern in patterns]
