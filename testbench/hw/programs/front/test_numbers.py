"""Arithmetic, promotion and conversion are NumPy's, and Python's on its own numbers."""

import math

import numpy as np
import pytest

import tailrace as tr
from tailrace.hw.programs.front.translate import translate
from testbench.hw.programs.front.judge import agrees, assert_same, call, complexes, floats, integers

SPECIAL = np.array([0.0, -0.0, 1.5, -2.5, 3.0, np.inf, -np.inf, np.nan, 1e-40, 6e4])


def corners(dtype):
    limits = np.iinfo(dtype)
    values = np.array([0, 1, 2, 7, 63, 64, -1, -3, limits.min, limits.max], object) % 2**limits.bits
    column = values.astype(f"u{limits.bits // 8}").view(dtype)
    return column[:, np.newaxis], column


@pytest.mark.parametrize("dtype", [np.int8, np.uint16, np.int64, np.uint64])
def test_integers(dtype):
    def operators(a, b):
        return (
            a + b,
            a - b * 3,
            a * b,
            a // b,
            a % b,
            a << b,
            a >> b,
            ~a ^ (-b | 5),
            abs(a),
            a ** (b & 7),
            a < b,
        )

    agrees(operators, corners(dtype))


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_floats(dtype):
    def operators(a, b):
        whole = np.clip(np.where(np.isnan(b), 0, b), -99, 99).astype(np.int16)
        return a + b * 0.1, a / b, a / 4, np.sqrt(b), b**2, a <= b, np.maximum(a, b), whole, b.astype(bool)

    agrees(operators, (SPECIAL.astype(dtype)[:, np.newaxis], SPECIAL.astype(dtype)))


def test_promotion():
    def mixed(small, unsigned, single, truth, n, x):
        arrays = small + unsigned, small * n, small * x, single * x, single + small, small / n, truth + truth
        scalars = single[0] * np.float64(x), small[0] + True, truth * n, -truth[0].astype(int), small < 300
        return arrays, scalars, np.where(truth, small, 0.5), np.clip(unsigned, -5, 3), np.add(n, x)

    small, unsigned = integers(4, dtype=np.int8), integers(4, low=0, dtype=np.uint8)
    agrees(mixed, (small, unsigned, floats(4, dtype=np.float32), small > 0, 100, 0.1))


def test_pythons_numbers():
    def own(n, m, x):
        whole = (
            n // m,
            n % m,
            n << 3,
            n >> abs(m),
            n ** abs(m),
            2 ** abs(m),
            n & m,
            (n > m) + True,
            min(n, m, 4),
        )
        return whole, n / m, n * x, x < n, round(x), int(x), math.floor(x), float(n), max(x, 0.5), x // 2

    agrees(own, (17, 5, 2.5), (-17, 5, -3.5), (3, -7, 0.25))


def test_functions():
    def functions(a, x):
        return np.exp(a), a**3, abs(a) ** -1.5, 2.0**a, np.round(a, 1), math.sqrt(x), math.log(x, 3), x**0.3

    agrees(functions, (floats(5), 2.5), tolerance=1e-14)


def test_complex_numbers():
    def arithmetic(z, w, x, c):
        z.imag += x
        return z * w - c, z / w, x * z / x, z**3, w**-2, abs(z), z.conj().real, z == w, (z * 1j).sum(), c * c

    def functions(z, w):
        return np.exp(z), np.sqrt(z), z**w, np.angle(z)

    agrees(arithmetic, (complexes(4), complexes(4), floats(4), 1 - 2j), tolerance=1e-13)
    single = complexes(2, 6).astype(np.complex64)
    agrees(functions, tuple(single), tolerance=1e-5)


def overflowing(n):
    return n * n


@pytest.mark.parametrize(
    ("function", "example", "bad", "exception"),
    [
        (overflowing, 3, 2**32, OverflowError),
        (lambda n: 7 // n, 3, 0, ZeroDivisionError),
        (lambda x: 1 / x, 3.0, 0.0, ZeroDivisionError),
        (lambda x: math.sqrt(x), 3.0, -1.0, ValueError),
        (lambda x: int(x), 3.0, math.nan, ValueError),
        (lambda n: np.ones(2, np.int8) + n, 3, 200, OverflowError),
        (lambda n: np.ones(2)[n], 1, -3, IndexError),
        (lambda a: np.ones(2)[a], np.array([0]), np.array([1, 2]), IndexError),
        (lambda a: a[a > 0].max(), np.ones(1), np.zeros(3), ValueError),
    ],
)
def test_the_run_raises(function, example, bad, exception):
    with pytest.raises(exception, match=r"test_numbers\.py:\d+"):
        call(translate(function, (example,), {}), bad)


def test_one_format_for_every_float():
    def step(a, x):
        return a * x + 0.1

    def short(x):
        return tr.cast(x, "bfloat16")

    a = floats(9)
    expected = short(short(short(a) * short(0.3)) + short(0.1))
    assert_same(call(translate(step, (a, 0.3), {}, "bfloat16"), a, 0.3), expected)
    assert_same(call(translate(step, (a, 0.3), {}, "e15m70"), a, 0.25), a * 0.25 + 0.1, 1e-15)


def test_formats_by_name():
    def mean_square(a):
        square = a * a
        return +square

    a = floats(9)
    got = call(translate(mean_square, (a,), {}, {"a": "binary32", "square": "binary16"}), a)
    assert_same(got, (a.astype(np.float32) ** 2).astype(np.float16).astype(float))
    with pytest.raises(tr.InputError, match="format names 'squares'"):
        translate(mean_square, (a,), {}, {"squares": "binary16"})


def test_fixed_point_saturates_only_where_it_is_named_or_stored():
    def scaled(a):
        large = a * 6
        return (a * 6 + a * a) / 8, large, a.sum() / len(a), np.maximum(a - 1, 0.25)

    a = np.array([1.5, 1.75, 1.0, -0.25])
    expected = (a * 6 + a * a) / 8, np.clip(a * 6, -2, 2 - 2.0**-14), a.mean(), np.maximum(a - 1, 0.25)
    assert_same(call(translate(scaled, (a,), {}, "q2.14"), a), expected)


def test_a_format_loses_no_constant_or_argument():
    a = np.array([100.0, -37.25])
    translation = translate(lambda a: (a * 0.001, a / 3), (a,), {}, "q8.8")
    assert_same(call(translation, a), (tr.cast(a * 0.001, "q8.8"), tr.cast(a / 3, "q8.8")))
    with pytest.raises(tr.InputError, match=r"a: 200\.0 lies outside q8\.8"):
        translation.bind(2 * a)
    with pytest.raises(tr.InputError, match=r"the constant 1e-09 is 0 in binary16"):
        translate(lambda a: a + 1e-9, (a,), {}, "binary16")


def test_tailraces_own_functions():
    table = tr.tabulate(np.exp, domain=(-4, 4), error=1e-4)

    def own(a):
        return tr.cast(a, tr.Fixed(4, 4)) * 0.1, tr.fma(a, a, -1.0)

    agrees(own, (floats(6),))
    a = floats(6, dtype=np.float32)
    assert_same(call(translate(lambda a: table(a), (a,), {}), a), table(a), 1e-4)
