from fractions import Fraction

import numpy as np
import pytest

import tailrace as tr

exactly = np.vectorize(Fraction, otypes=[object])


def blend(a, b, t, *, minus=-1):
    """With `minus=1` and absolute values, this is its own size."""
    return np.where(t > 1, b, a) + (b + minus * a) * t


def power(a, b, t, *, minus=-1):
    """So long that its significand is normalised on the way."""
    return (((a * t + minus * b) * t + a) * t * t + minus * b) * t * (a + b)


@pytest.mark.parametrize(
    ("function", "operations", "format"), [(blend, 3, "e8m23"), (blend, 3, "binary16"), (power, 10, "e8m9")]
)
def test_each_operation_errs_by_half_an_epsilon_of_its_size(function, operations, format):
    rng, pipe = (
        np.random.default_rng(0),
        tr.compile(lambda a, b, t: function(a, b, t), format=format, fuse=True),
    )
    form = pipe.kernel.results[0].format
    x = rng.choice([-1, 0, 1], (3, 1500), p=[0.45, 0.1, 0.45]) * 2 ** rng.uniform(-6, 6, (3, 1500))
    x[1, ::4] = x[0, ::4] * (1 + 2.0 ** rng.integers(-24, 0, 375))
    x[2] = np.abs(x[2])
    x = form.decode(form.encode(x))
    error = np.abs(exactly(pipe.model(*x)) - function(*exactly(x))).astype(float)
    bound = (operations + 1) * 2.0**-form.precision * function(*np.abs(x), minus=1)
    assert (error <= bound + 2.0**-24 * form.subnormals).all()


def test_special_values_and_short_numbers_are_numpys():
    values = [0, 1, -1, 1.5, -2, np.inf, -np.inf, np.nan]
    a, b, c = np.meshgrid(values, values, [0, 2, -0.5, np.inf, np.nan])
    with np.errstate(invalid="ignore"):
        expected = (a - b) * c
    pipe = tr.compile(lambda a, b, c: (a - b) * c, format="e8m23", fuse=True)
    np.testing.assert_allclose(pipe.model(a, b, c), expected, rtol=2.0**-22)


def test_what_has_cancelled_does_not_saturate_a_cast():
    pipe = tr.compile(lambda a, b: tr.cast(a - b, "q8.4"), format="e8m23", fuse=True)
    assert pipe.model([2.0**20 + 3, 2.0**20, 1e6], [2.0**20, 2.0**20, 1]).tolist() == [3, 0, 127.9375]


def test_fusing_and_ranges_save_logic_and_a_range_is_then_a_promise():
    ranges = dict.fromkeys("abt", (0, 1e6))
    plain, fused, bounded = (
        tr.compile(lambda a, b, t: a + (b - a) * t, format="e8m23", **options)
        for options in ({}, {"fuse": True}, {"fuse": True, "ranges": ranges})
    )
    assert bounded.area.luts < fused.area.luts < plain.area.luts
    assert bounded.model(3, 0, 0.25) == 2.25
    with pytest.raises(tr.InputError, match="outside its declared range"):
        bounded.model(-1, 0, 0)
    with pytest.raises(tr.InputError, match="omit fuse= or interval="):
        tr.compile(np.add, fuse=True, interval=2)


@pytest.mark.parametrize("format", [tr.Float(4, 3), tr.Float(3, 4, subnormals=True)], ids=str)
def test_frexp_and_whole_powers_of_two_are_exact(format):
    x = format.decode(np.arange(1 << format.width, dtype=np.uint64))
    for ours, numpys in zip(
        tr.compile(lambda x: np.frexp(x), format=format).model(x), np.frexp(x), strict=True
    ):
        np.testing.assert_array_equal(ours, numpys)
    n, powers = np.arange(-4, 4), tr.compile(lambda n: np.exp2(tr.cast(n, format)), format="q3.0")
    assert np.array_equal(powers.model(n), format.decode(format.encode(2.0**n))) and powers.area.luts < 20
