import functools

import numpy as np
import pytest
from scipy.special import erf

import tailrace as tr
from tailrace.hw.hls.trace import trace


def slab(z, q):
    return q * (np.exp(-z * z) + np.sqrt(np.pi) * z * erf(z))


def primitives(function, **options):
    return sorted(node.primitive for node in trace(function, **options).nodes if node.primitive != "input")


def test_the_function_is_its_own_reference():
    z, q = np.linspace(-6, 6, 97), 0.75
    np.testing.assert_allclose(tr.compile(slab).model(z, q), slab(z, q), rtol=2e-9)


def test_each_operation_rounds_as_written():
    def kernel(a, b, c):
        return (a + b) + c, a + (b + c), a * b + c, a / 3 * 3, np.sqrt(a * a + b * b)

    inputs = np.random.default_rng(0).normal(size=(3, 2000)).astype(np.float32)
    assert np.array_equal(tr.compile(kernel, format="binary32").model(*inputs), kernel(*inputs))


def test_equal_expressions_are_shared():
    assert primitives(lambda a, b: np.exp(a * b) + np.exp(b * a)) == ["add", "exp", "multiply"]
    assert primitives(lambda a, b: (a - b) * (b - a)) == ["multiply", "subtract", "subtract"]
    assert primitives(lambda x: x**4 + x**2) == ["add", "multiply", "multiply"]


def test_constants_fold_in_binary64_and_round_once():
    assert primitives(lambda x: np.sqrt(np.pi) / 2 * x) == ["constant", "multiply"]
    assert tr.compile(lambda x: (1 + 2**-6 - 1) * x, format="e5m2").model(1) == 2**-6


def test_the_two_zeros_are_different_constants():
    assert np.signbit(tr.compile(lambda x: (x * 0.0, x * -0.0)).model(1)).tolist() == [False, True]


def test_what_no_result_needs_is_dropped():
    assert primitives(lambda x: [np.exp(x), -x][1]) == ["negative"]


def test_parameters_hold_for_a_batch():
    def kernel(x, *, gain, weights=(1.0, 2.0)):
        return gain * x + np.sum(weights)

    pipe = tr.compile(kernel)
    assert pipe.model([1, 2], gain=3).tolist() == [6, 9]
    assert pipe.model([1, 2], gain=-1, weights=[4, 4]).tolist() == [7, 6]
    assert not trace(functools.partial(kernel, gain=2, weights=[1])).parameters


def test_results_keep_their_kind_and_shape():
    pipe = tr.compile(lambda v: (v[0] > 1, np.outer(v, v), 2.5), shapes={"v": (2,)})
    is_large, outer, constant = pipe.model([[1, 2], [3, 4]])
    assert is_large.dtype == bool and is_large.tolist() == [False, True]
    assert outer.tolist() == [[[1, 2], [2, 4]], [[9, 12], [12, 16]]]
    assert constant.tolist() == [2.5, 2.5]


@pytest.mark.parametrize(("ufunc", "names"), [(erf, ["x"]), (np.hypot, ["a", "b"])])
def test_a_ufunc_is_a_kernel(ufunc, names):
    assert [argument.name for argument in trace(ufunc).arguments] == names


@pytest.mark.parametrize(
    ("a", "b", "result"),
    [
        ("binary16", "bfloat16", "e8m10s"),
        ("e8m31", "e11m20", "e11m31"),
        ("q8.24", "binary16", "binary16"),
        ("q2.14", "q8.8", "q8.14"),
        ("uq8.0", "q1.7", "q9.7"),
        ("q4.4-floor-wrap", "q4.4", "q4.4-floor-wrap"),
    ],
)
def test_mixed_formats(a, b, result):
    assert str(trace(np.subtract, format={"a": a, "b": b}).results[0].format) == result


def test_a_cast_is_the_same_in_a_kernel_and_on_arrays():
    def kernel(x):
        return (
            tr.cast(tr.cast(x, "q4.3-trunc") * 3, "q3.1-wrap"),
            tr.cast(np.stack([x, 9.1]), "q3.3"),
            x.astype(np.float16),
        )

    pipe = tr.compile(kernel, format="binary64")
    for x in np.linspace(-2.5, 2.5, 21) + 0.01:
        assert all(map(np.array_equal, pipe.model(x), kernel(x)))


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (slab, {"format": {"x": "e8m31"}}, "format names 'x', but slab has only z, q"),
        (slab, {"ranges": {"x": (0, 1)}}, "ranges names 'x', but slab has only z, q"),
        (slab, {"ranges": (0, 1)}, r"ranges is \(0, 1\); give a dict"),
        *(
            (slab, {"ranges": {"z": bad}}, "the range of z is")
            for bad in (3, (1, 0), (0, np.nan), "ab", (0, 1, 2), [[0], [1]])
        ),
        (slab, {"shapes": {"z": (0,)}}, "the shape of z is"),
        (slab, {"shapes": {"z": (1000, 1000)}}, "at most 4096 elements"),
        (lambda *xs: 1, {}, r"takes \*xs; name each argument"),
        (lambda *, p: p, {}, "no positional argument"),
        (lambda x, *, raw: x, {}, "cannot be called 'raw'"),
        (lambda x: None, {}, "returns None"),
        (lambda x: (), {}, "returns nothing"),
        (3, {}, "3 is no kernel"),
        (lambda x: x * np.inf, {"format": "q8.8"}, "holds the constant inf; use a Float format"),
        (lambda x: functools.reduce(lambda y, _: y * x, range(10**9), x), {}, "over 20,000 operations"),
    ],
)
def test_bad_requests(function, options, message):
    with pytest.raises(tr.InputError, match=message):
        trace(function, **options)


@pytest.mark.parametrize(
    "test", [lambda x: np.isscalar(x), lambda x: isinstance(x, np.ndarray), lambda x: isinstance(x, float)]
)
def test_a_kernel_cannot_ask_whether_it_has_a_number_or_an_array(test):
    with pytest.raises(tr.InputError, match="a kernel is both"):
        trace(lambda x: x + 1 if test(x) else x)


def test_a_question_of_type_with_one_answer_gets_it():
    def kernel(x):
        return x + 1 if isinstance(x, float | np.ndarray) and not isinstance(x, list) else x

    assert tr.compile(kernel).model(np.ones(1)) == 2
    assert "isinstance" not in globals()
