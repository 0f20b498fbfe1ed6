import re
from functools import partial

import gmpy2
import numpy as np
import pytest
from numpy.lib.mixins import NDArrayOperatorsMixin
from scipy.special import erf, erfc

import tailrace as tr
from tailrace.cores.formats import parse_format
from tailrace.export import build
from tailrace.hw.hls import lower
from tailrace.hw.hls.exact import RULES

RELATIVE = {"relative": True}


def sheet(z):
    return np.exp(-z * z) + np.sqrt(np.pi) * z * erf(z)


def screened(s, a, b):
    return (erfc(a * np.sqrt(s)) - erfc(b * np.sqrt(s))) / np.sqrt(s) * (np.sqrt(np.pi) / 2 / (b - a))


def inputs(domain, format, near=()):
    """Every value of a small format. Otherwise many all over the domain, and crowds at its hard points."""
    format, rng = parse_format(format), np.random.default_rng(0)
    if format.width <= 16:
        x = format.decode(np.arange(2**format.width))
        return x[~np.isnan(x)]
    steps = np.geomspace(1e-40, 1, 2000) * max(map(abs, domain))
    crowds = [point + side * steps for point in (0, *domain, *near) for side in (-1, 0, 1)]
    return format.decode(
        format.encode(np.concatenate([rng.uniform(*domain, 30_000), *crowds, [-np.inf, np.inf]]))
    )


def worst_error(got, function, x, domain, relative=False):
    wanted = function(np.clip(x, *domain))
    return np.max(np.abs(got - wanted) / (np.abs(wanted) if relative else 1))


# The function, domain, bound, argument's format, options, and points that deserve a closer look.
CASES = {
    "relative": (sheet, (0, 6), 2**-30, "e8m31", RELATIVE, ()),
    "rounding takes most of the bound": (sheet, (0, 4), 1e-9, "e8m31", {}, ()),
    "across zero": (np.sin, (-5, 7), 1e-9, "e8m31", {}, (np.pi,)),
    "negative": (np.exp, (-3.3, -0.1), 1e-6, "binary32", RELATIVE, ()),
    "far from zero": (np.sin, (1000.1, 1001), 1e-8, "e8m31", {}, ()),
    "30 decades": (lambda x: x**-0.5, (1e-15, 1e15), 1e-3, "binary32", RELATIVE, ()),
    "root at zero": (np.sqrt, (0, 2), 1e-5, "binary32", {}, ()),
    "roots at both ends": (lambda x: np.sqrt((1 - x) * (1 + x)), (-1, 1), 1e-4, "binary32", {}, ()),
    "logarithm": (np.log, (1e-6, 1), 1e-5, "uq0.32", {"format": "q5.20"}, ()),
    "jump and kink": (
        lambda x: np.where(x < -0.3, np.sin(x), abs(x - 0.7)),
        (-1, 2),
        1e-7,
        "e8m31",
        {},
        (-0.3, 0.7),
    ),
    "jump in sign": (lambda x: np.where(x <= 0.5, -np.exp(x), x), (-1, 2), 1e-4, "q4.28", RELATIVE, (0.5,)),
    "stairs": (lambda x: np.floor(3 * x) + np.sign(x), (-2, 2), 0.01, "binary16", {}, ()),
    "one odd point": (lambda x: np.where(x == 0.75, 3, x), (0, 1), 0.01, "q2.8", {"format": "q4.8"}, ()),
    "narrow peak": (lambda x: np.exp(-1e12 * (x - 0.3) ** 2), (0, 1), 1e-4, "e8m31", {}, (0.3,)),
    "a turn": (lambda t: np.cos(2 * np.pi * t), (0, 1), 2**-27, "uq0.32", {"format": "q2.28"}, ()),
    "saturates at both ends": (np.cos, (0, np.pi / 2), 2**-9, "q3.9", {"format": "uq0.10"}, ()),
    "float to fixed": (np.tanh, (-4, 4), 1e-4, "bfloat16", {"format": "q2.16"}, ()),
    "fixed to float": (erfc, (-2, 5), 1e-4, "q4.12", {"format": "binary32", **RELATIVE}, ()),
    "eight bits": (np.sin, (-3, 3), 0.1, "e4m3", {}, ()),
    "subnormal inputs": (np.sqrt, (0, 4), 2e-3, "binary16", {}, ()),
    "wider than binary64": (lambda x: 1.0 * (x >= 0.3), (0, 1), 0.01, "e11m60", {}, (0.3,)),
    "comparison": (lambda x: x > 0.3, (0, 1), 0.1, "e4m3", {}, ()),
    "constant": (lambda x: 2.5, (0, 1), 1e-6, "e8m31", {}, ()),
}


@pytest.mark.one_in(4)
@pytest.mark.parametrize("case", CASES)
def test_the_bound_holds_inside_the_domain_and_clamped_ends_hold_outside(case):
    function, domain, error, format, options, near = CASES[case]
    table = tr.tabulate(function, domain=domain, error=error, clamp=True, **options)
    pipe, x = tr.compile(table, format=format), inputs(domain, format, near)
    assert table.proved
    assert worst_error(pipe.model(x), function, x, domain, "relative" in options) <= error


@pytest.mark.one_in(3)
@pytest.mark.parametrize(
    ("function", "domain", "judge", "error"),
    [
        (np.exp, (-1, 1), gmpy2.exp, 1e-15),
        (
            lambda x: erf(x) / x,
            (0, 1),
            lambda x: gmpy2.erf(x) / x if x else 2 / gmpy2.sqrt(gmpy2.const_pi()),
            1e-9,
        ),
        (
            lambda x: (1 - np.cos(x)) / x**2,
            (-1, 1),
            lambda x: 2 * (gmpy2.sin(x / 2) / x) ** 2 if x else 0.5,
            1e-9,
        ),
        (lambda x: (x - 1) / np.log(x), (1, 2), lambda x: (x - 1) / gmpy2.log(x) if x > 1 else 1, 1e-9),
        (lambda x: x * np.log(x), (0, 1), lambda x: x * gmpy2.log(x) if x else 0, 1e-5),
        (lambda x: 1 / (1 + np.exp(1 / x)), (0, 1), lambda x: 1 / (1 + gmpy2.exp(1 / x)) if x else 0, 1e-5),
    ],
)
def test_against_mpfr_where_binary64_fails(function, domain, judge, error):
    pipe = tr.compile(tr.tabulate(function, domain=domain, error=error), format="binary64")
    x = np.append(np.clip(inputs(domain, "binary64")[::40], *domain), [*domain, max(domain[0], 0)])
    with gmpy2.context(precision=200):
        assert max(abs(judge(gmpy2.mpfr(a)) - y) for a, y in zip(x, pipe.model(x), strict=True)) <= error


def test_a_float_too_narrow_for_large_values_adds_its_rounding_there_and_says_so():
    table = tr.tabulate(sheet, domain=(0, 6), error=1e-9)
    with pytest.warns(UserWarning, match=r"e8m31 cannot hold sheet to 1e-09 everywhere.* 1.86e-09"):
        pipe = tr.compile(table, format="e8m31")
    z = tr.cast(np.linspace(0, 6, 20_000), "e8m31")
    assert np.all(np.abs(pipe.model(z) - sheet(z)) <= 1e-9 + np.where(sheet(z) < 8, 0, 2**-29))


@pytest.fixture(scope="module")
def sinc():
    return tr.tabulate(lambda x: np.sin(x) / x, domain=(0, 3), error=1e-5, clamp=True)


def test_in_a_kernel_and_as_its_own_reference(sinc):
    def kernel(v, w):
        return sinc(v) * w, sinc(sinc(w)) + sinc(0.5)

    pipe = tr.compile(kernel, shapes={"v": (2,)}, format="binary32")
    v, w = np.array([[0, 1], [-2, 3], [7, np.nan]]), np.array([1.0, 0, 2])
    for row, *got in zip(zip(v, w, strict=True), *pipe.model(v, w), strict=True):
        for ours, wanted in zip(got, kernel(*row), strict=True):
            np.testing.assert_allclose(ours, wanted, atol=3e-5)
    np.testing.assert_equal(sinc([-1, 0, 1, 9, np.nan]), [1, 1, np.sin(1), np.sin(3) / 3, np.nan])


def test_foreign_arrays_pass_through(sinc):
    class Boxed(NDArrayOperatorsMixin):
        def __init__(self, value):
            self.value = value

        def __array_ufunc__(self, ufunc, method, *operands):
            return Boxed(ufunc(*(getattr(operand, "value", operand) for operand in operands)))

        def __array_function__(self, function, types, operands, options):
            return self.__array_ufunc__(function, "__call__", *operands)

    with np.errstate(invalid="ignore"):
        assert [sinc(Boxed(x)).value for x in (-1.0, 1.0, 9.0)] == [1, np.sin(1), np.sin(3) / 3]


def test_a_table_within_a_tabulated_function(sinc):
    pipe = tr.compile(tr.tabulate(lambda x: sinc(x) ** 2, domain=(0, 2), error=1e-8))
    assert pipe.model([0, 1]) == pytest.approx([1, np.sin(1) ** 2], abs=1e-8)


def test_a_clamped_nan_is_zero_in_fixed_point():
    table = tr.tabulate(np.cos, domain=(0, 1), error=0.01, format="q2.8", clamp=True)
    assert tr.compile(table).model(np.nan) == 0


def test_bits_do_not_depend_on_part_or_clock_and_the_verilog_has_them():
    function, domain, _, format, _, near = CASES["jump and kink"]
    table, x = tr.tabulate(function, domain=domain, error=1e-5), inputs(domain, format, near)[::150]
    wanted = tr.compile(table).model(x)
    pipe = tr.compile(table, part="ecp5-85k", mhz=150)
    np.testing.assert_equal(tr.simulate(pipe, x, simulator="icarus"), wanted)


def test_every_primitive_of_floats_has_an_exact_rule():
    assert set(RULES) >= {*lower.LOGIC_RULES, *lower.FLOAT_RULES}


@pytest.mark.parametrize(
    ("function", "domain", "error", "options", "message"),
    [
        (lambda x: 1 / x, (-1, 1), 1e-6, {}, "x = 0: it is infinite"),
        (np.log, (0, 1), 1e-6, {}, "x = 0: it is infinite"),
        (lambda x: 1 / (x * x - 2), (0, 2), 1e-6, {}, "x = 1.414213562: .* pole"),
        (lambda x: np.cos(x) ** -2, (0, 2), 1e-3, RELATIVE, "x = 1.570796327: it has a pole"),
        (lambda x: np.log(abs(np.cos(x))), (0, 2), 1e-3, {}, "x = 1.570796327: it has a pole"),
        (np.sqrt, (-1, 1), 1e-6, {}, "x = -1: it has no real value"),
        (np.sin, (1, 4), 1e-6, RELATIVE, "x = 3.141592654: it is zero"),
        (np.sin, (0, 1), 1e-6, RELATIVE, "x = 0: it is zero"),
        (np.sin, (0, 1), 1e-30, {}, "x = 1: .* over 64 bits"),
        (lambda x: np.sin(1 / x), (1e-9, 1), 1e-6, {}, "x = .*e-0[5-9]: it varies too fast"),
        (lambda x: np.floor(5000 * x), (0, 1), 1e-3, {}, "over 1024 jumps"),
        (lambda x: (x, x), (0, 1), 1e-6, {}, "must return one number"),
        (3, (0, 1), 1e-6, {}, "pass a Python function"),
        (np.sin, (1, 0), 1e-6, {}, "lo < hi"),
        (np.sin, (0, np.inf), 1e-6, {}, "two finite numbers"),
        (np.sin, 6, 1e-6, {}, "two finite numbers"),
        (np.sin, (0, 1), 0, {}, "error must be a number from"),
        (np.sin, (0, 1), np.nan, {}, "error must be a number from"),
        (np.exp, (0, 1), 0.5, RELATIVE, "error must be a number from"),
        (np.sin, (0, 1), 1e-6, {"also": [np.cos]}, "needs loadable=True"),
        (np.sin, (0, 1), 1e-6, {"loadable": "a b"}, "cannot be called"),
        (np.sin, (0, 1), 1e-6, {"loadable": "raw"}, "cannot be called"),
    ],
)
def test_refused_at_once(function, domain, error, options, message):
    with pytest.raises(tr.InputError, match=message):
        tr.tabulate(function, domain=domain, error=error, **options)


@pytest.mark.parametrize(
    ("domain", "error", "format", "options", "message"),
    [
        ((0, 3), 1e-3, "q4.12", {}, r"x = 2.0.*in q4.12 the result would be 7.99"),
        ((0, 12), 1e-2, "binary16", RELATIVE, r"x = 11.*the result would be inf"),
        ((0, 1), 1e-6, "q4.12", {}, "rounding to q4.12 alone costs 0.000122"),
        ((0, 1), 1e-12, "e8m31", RELATIVE, "alone costs a relative 2.33e-10"),
        ((0, 1), 1e-15, "e8m31", {}, "x = 1: rounding to e8m31 alone"),
        ((0.1, 0.2), 1, "q4.1", {}, "holds no value of q4.1"),
    ],
)
def test_refused_for_a_format(domain, error, format, options, message):
    table = tr.tabulate(np.exp, domain=domain, error=error, **options)
    with pytest.raises(tr.InputError, match=message):
        tr.compile(table, format=format)


@pytest.fixture(scope="module")
def loadable():
    table = tr.tabulate(np.sin, domain=(0, 1), error=1e-6, clamp=True, loadable="wave")
    return tr.compile(lambda x, *, gain=1.0: (table(x), gain * table(1 - x)))


@pytest.mark.parametrize(
    "function", [np.cos, np.exp, lambda x: x * x - 3, lambda x: np.sin(2 * x), np.zeros_like]
)
def test_similar_functions_can_be_loaded(loadable, function):
    x = inputs((0, 1), "e8m31")
    assert worst_error(loadable.model(x, wave=function)[0], function, x, (0, 1)) <= 1e-6
    assert worst_error(loadable.model(x)[0], np.sin, x, (0, 1)) <= 1e-6


def test_the_verilog_starts_with_the_function_and_loads_another(loadable):
    x, entries = np.linspace(-0.1, 1.1, 60), loadable.entries(np.exp)
    for ours, theirs in (({}, {}), ({"wave": entries, "gain": 2}, {"wave": np.exp, "gain": 2})):
        np.testing.assert_equal(
            tr.simulate(loadable, x, simulator="icarus", **ours), loadable.model(x, **theirs)
        )
    (region,) = build(loadable).manifest()["tables"]
    assert (region["name"], region["shape"]) == ("wave", [len(entries)])
    assert max(entries).bit_length() <= region["width"]


@pytest.mark.parametrize(
    ("load", "message"),
    [
        (np.sqrt, "sqrt does not fit the table: near x = .*e-308 it bends"),
        (lambda x: np.where(x < 0.3, 0, 1), "near x = 0.29.* jumps"),
        (lambda x: x + 100, "beyond the range"),
        (lambda x: 1 / x, "it is infinite"),
        ([1, 2, 3], r"takes a function, or \d+ unsigned integers"),
    ],
)
def test_what_does_not_fit_is_refused(loadable, load, message):
    with pytest.raises(tr.InputError, match=message):
        loadable.model(0.5, wave=load)


def test_entries_must_fit_their_width(loadable):
    for wrong in (-1, 1 << 200, 0.5):
        with pytest.raises(tr.InputError, match="unsigned integers"):
            loadable.entries([wrong] * len(loadable.entries(np.cos)))
    with pytest.raises(tr.InputError, match="it has wave"):
        loadable.entries(np.cos, "other")


@pytest.mark.slow
def test_a_family_fits_with_the_members_between_those_named():
    first, *others = (partial(screened, a=1, b=b) for b in (2, 4, 8, 16))
    table = tr.tabulate(first, domain=(0, 1), error=1e-6, format="uq1.24", loadable=True, also=others)
    pipe, s = tr.compile(table, format="uq0.32"), inputs((0, 1), "uq0.32")
    for member in (others[-1], partial(screened, a=2.5, b=11)):
        got = pipe.model(s, table=member)
        assert worst_error(got[s > 0], member, s[s > 0], (0, 1)) <= 1e-6
        assert got[s == 0] == pytest.approx(1, abs=1e-6)


def test_a_named_function_may_have_its_own_jumps_sign_and_scale():
    def other(x):
        return np.where(x < 0.3, -40 * np.exp(x), 1e-3 + np.sqrt(x))

    table = tr.tabulate(
        np.cos, domain=(0, 1), error=1e-4, relative=True, clamp=True, loadable=True, also=[other]
    )
    x = inputs((0, 1), "e8m31", (0.3,))
    assert worst_error(tr.compile(table).model(x, table=other), other, x, (0, 1), relative=True) <= 1e-4


def test_a_loadable_table_needs_a_name_of_its_own():
    a, b = (tr.tabulate(f, domain=(0, 1), error=0.01, loadable=True) for f in (np.sin, np.cos))
    for kernel in (lambda x: a(x) + b(x), lambda table: a(table), lambda x: a(x) + a(tr.cast(x, "binary32"))):
        with pytest.raises(tr.InputError, match=re.escape("loadable='name'")):
            tr.compile(kernel)


def test_granted_segments_take_the_place_of_multipliers():
    x, degrees = np.linspace(0, 1, 999), []
    for segments in None, 1024:
        table = tr.tabulate(np.exp, domain=(0, 1), error=1e-6, segments=segments)
        pipe = tr.compile(table, format="q3.24")
        np.testing.assert_allclose(pipe.model(x), np.exp(tr.cast(x, "q3.24")), rtol=0, atol=1e-6)
        degrees.append(table.design(*[tr.Fixed(3, 24)] * 2).plan.degree)
    assert degrees[1] < degrees[0]
    with pytest.raises(tr.InputError, match="over 2 segments"):
        tr.compile(tr.tabulate(np.sqrt, domain=(1e-3, 1), error=1e-6, segments=2), format="q3.24")
    with pytest.raises(tr.InputError, match="segments is a whole number"):
        tr.tabulate(np.exp, domain=(0, 1), error=1e-6, segments=0)
