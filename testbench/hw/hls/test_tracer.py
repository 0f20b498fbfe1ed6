"""Updates in place, keywords and whole arrays mean in a kernel what they mean in NumPy, or are refused."""

import numpy as np
import pytest
from numpy import asarray, logical_and, select

from testbench.hw.hls.kernels import check, model, refusal

X = np.array([-1, 3, 0.5, 0, 2, -2.5], np.float32)
V = np.array([[1, 2, 3], [-1, 0.5, 4], [2, 2, -3], [0, -1, -2]], np.float32)
M = np.stack([V[:3], V[1:]])


def double(t):
    t *= 2


def out_of_a_ufunc(x):
    y = 2 * x
    np.maximum(y, 0, out=y)
    np.add(y, x, y, where=x > 1)
    return y


def out_of_a_function(x):
    np.clip(x, 0, 1, out=x)
    y = x * 1.25
    y.round(0, y)
    return x, y


def through_a_helper(x):
    y = x + 1
    same, copy, stacked, positive = y, y.copy(), np.stack([y, x]), +y
    double(np.asarray(y))
    return y, same, copy, stacked.sum(axis=0), positive


def masked(x):
    y, z = x - 1, np.zeros_like(x)
    y[y < 0] = 0
    z[x > 0] = np.sqrt(x[x > 0] * x[x > 0]) + 1
    x[x > 1] *= 2
    return x, y, z


def filled(x):
    y = np.ones_like(x)
    double(y)
    x[:] = y + x
    return x


def plain_total(v):
    total = np.zeros(3)
    total += v
    total[1:] *= v[0]
    return total


def elements_are_numbers(v):
    first = v[0]
    double(first)
    total = other = v.sum()
    total += 1
    view = v[1:]
    double(view)
    return v, first, total, other


def test_updates_in_place_reach_every_name():
    check([out_of_a_ufunc, out_of_a_function, through_a_helper, masked, filled], X, format="float32")
    updates = [out_of_a_ufunc, out_of_a_function, through_a_helper, masked, plain_total, elements_are_numbers]
    check(updates, V, format="float32")


def test_truth_values_are_counted_where_numpy_counts_them():
    functions = [
        lambda v: (np.cumsum(v > 0), (v > 0).cumsum(), np.add.reduce(v > 0), np.add.accumulate(v > 0)),
        lambda v: (np.sum([v[0] > 0, v[1] > 0, v[2] > 0]), np.array([v[0] > 0, v[1] > 0]).cumsum()),
        lambda v: np.r_[v[0] > 0, v[2] > 0].cumsum(),
        lambda v: (np.mean([v[0] > 0, v[1] > 0]), sum(v > 0), np.trace(np.outer(v, v) > 0), np.prod(v > 0)),
        lambda v: (
            (v[0] > 0) + (v[1] > 0),
            (v > 0) @ (v > 1),
            np.einsum("i,i", v > 0, v > 1),
            np.diff(v > 0),
        ),
        lambda v: (
            (v > 0) @ [1, 2, 4],
            np.any(v[:1]),
            np.stack([v[0] > 0, v[1]]) + np.stack([v[1] > 0, v[1]]),
        ),
    ]
    check(functions, V, format="float32")


def test_a_count_is_exact_in_a_short_format():
    check(lambda v: np.sum(v > 0), np.ones((1, 37)), format="e4m3")


def test_keywords_have_numpys_meaning():
    functions = [
        lambda m: (
            np.vecdot(m, m[0], axis=0),
            np.vecdot(m, m, axis=0, keepdims=True),
            m.max(),
            m.min(axis=1),
        ),
        lambda m: (np.full_like(m, 2.5, dtype=int) * m, np.zeros_like(m, shape=2), np.full(2, m[0, 0])),
        lambda m: (
            m.sum(where=m > 0),
            np.sum(m, 0, initial=5),
            m.max(1, where=m < 2, initial=-9),
            m.prod((0,)),
        ),
        lambda m: (np.mean(m, axis=0, where=[[True], [False], [True]]), np.all(m > 0, 1, where=m != -1)),
        lambda m: (
            m.argmax(),
            np.argmin(m, axis=0),
            m.argmax(1, keepdims=True),
            np.sum(m * 1.5, dtype=np.int8),
        ),
        lambda m: (np.einsum("ij,jk,k", m, m, m[0], optimize=True), np.einsum(m, [0, 1], [1]), m.cumsum(1)),
        lambda m: (
            np.diff(m, 2, 0, prepend=1),
            np.stack(list(m), axis=1),
            np.clip(m, max=1),
            np.diag(m[0], 1),
        ),
    ]
    check(functions, M, format="float32")


def test_astype_rounds_and_widens():
    def kernel(x):
        short = x.astype(np.float32)
        return (
            short / 3,
            short.astype(np.float64) / 3,
            (100 * x).astype("int8"),
            x.astype(bool),
            x.astype(int) // 2,
        )

    check(kernel, [0.1, -1.234, 0], format=np.float64)
    check(lambda x: (x.astype(np.float64) + 1e-10 - x, np.add(x, 1e-10, dtype=float)), X, format=np.float32)


def test_asking_for_an_array_of_floats_keeps_the_format():
    def kernel(x):
        return (
            np.asarray(x, dtype=float) / 3,
            asarray(x, float) / 3,
            np.array([x, 1], dtype=np.float64)[0] / 3,
        )

    assert np.array_equal(model(kernel, X, format="float32"), [X / 3] * 3)


def test_a_piecewise_function_as_sympy_writes_it():
    check(
        lambda x: select([logical_and.reduce((x > 0, x < 1)), True], [x, 2], default=np.nan), X, format="q8.8"
    )


def test_numpy_is_itself_again_after_tracing():
    refusal(lambda x: asarray(np.sort([x, x])))
    assert type(np).__name__ == "module" and asarray is np.asarray


def test_special_values():
    v = np.array([[1, np.nan, np.nan], [np.inf, -np.inf, np.inf], [0, -0.0, 0]], np.float32)
    functions = [lambda v: (v.argmax(), v.argmin(), np.nan_to_num(v), np.nan_to_num(v, nan=2, neginf=-3))]
    check(functions, v, format="float32")


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x - x.mean(),
        lambda x: x / np.max(x),
        lambda x: x / np.asarray(x).std(),
        lambda x: x / np.linalg.norm([x]),
        lambda x: np.roll(x, 1),
        lambda x: np.flip(x + 1),
        lambda x: np.cumsum(np.atleast_1d(x)),
        lambda x: x.ravel()[0],
        lambda x: x[::-1],
        lambda x: x / x.size,
        lambda x: x / len(x),
        lambda x: x / x.shape[0],
        lambda x: x / sum(x),
        lambda x: x / np.size(x),
        lambda x: np.dot(x, x),
        lambda x: np.subtract.outer(x, x),
        lambda x: np.where(np.any(x > 0), x, 0),
        lambda x: x / np.sum(np.ones_like(x)),
        lambda x: x - np.mean([x, 2 * x]),
        lambda x: np.where(np.max([x, 2 * x]) > 5, x, 0),
        lambda x: x * np.any([x < 0, x > 100]),
        lambda x: x + np.all([x < 0, x > -1e9]),
        lambda x: x / np.maximum(10, np.abs([x, 2 * x]).max()),
        lambda x: np.diff(np.append(0, x)),
        lambda x: x + np.random.default_rng(0).normal(size=x.shape),
    ],
)
def test_a_whole_array_operation_on_a_stream_is_refused(function):
    assert "at a time" in refusal(function)


def test_a_library_that_mixes_inputs_is_refused():
    assert "mixes different inputs" in refusal(lambda x: x - np.ma.sum(x))


def row_and_array(x):
    both = np.stack([x, -x])
    row = both[0]
    double(row)
    return both


def into_a_plain_array(v):
    buffer = np.zeros(3)
    np.add(v, 1, out=buffer)
    return buffer > 0


def swallows(x):
    try:
        return max(x, 0)
    except ValueError:
        return 0.0


def falls_back(v):
    try:
        return np.sort(v)
    except ValueError:
        return v


def integer_in_place(x):
    whole = x.astype(np.int32)
    whole *= 0.5
    return whole


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (into_a_plain_array, "still has another name"),
        (lambda v: np.sqrt(v, where=v > 0), "give out= too"),
        (lambda v: np.stack([v, v], casting="no"), "numpy.stack cannot take casting="),
        (lambda v: np.matmul(v, v, axes=[0, 0, ()]), "matmul cannot take axes="),
        (lambda v: np.add.reduceat(v, [0]), "add.reduceat cannot be traced"),
        (lambda v: np.ma.array([v[0] > 0, v[1] > 0]).data.sum(), "truth values cannot be added up here"),
        (lambda v: np.piecewise(np.outer(v, v), [v > 0], [1]), "must have the shape of x"),
        (lambda v: v.astype(complex), "no complex128 values"),
        (lambda v: v[v > 0], "a traced mask"),
        (lambda v: v[v > 0] + v[v > 1], "a traced mask"),
        (lambda v: v[v.argmax()], "cannot be an index"),
        (lambda v: v * np.ma.masked_values([1, 2, 9.0], 9), "masked elements"),
        (lambda v: np.piecewise(v, [v > 0], [lambda t: t - np.mean(t)]), "each element by itself"),
        (lambda v: integer_in_place(v), "cannot be stored in int32"),
        (lambda v: swallows(v[0]), "cannot branch"),
        (falls_back, "numpy.sort cannot be traced"),
        (lambda v: np.outer(v, v) * np.eye(3).view(np.matrix), "np.matrix"),
        (lambda v: v.no_such_method(), "'traced value' object has no attribute"),
    ],
)
def test_what_is_not_understood_is_refused(function, cause):
    assert cause in refusal(function, shapes={"v": 3})


def test_a_row_that_may_be_a_view_is_refused():
    with pytest.raises(ValueError, match=r"take that with \.copy"):
        model(row_and_array, X)


@pytest.mark.parametrize("view", [np.atleast_2d, lambda y: y.reshape(-1, 1), lambda y: np.expand_dims(y, 0)])
def test_an_update_through_a_view_of_a_stream_is_refused(view):
    def kernel(x):
        y = x + 1
        first, _ = view(y), view(y)
        double(first)
        return y

    with pytest.raises(ValueError, match=r"take that with \.copy"):
        model(kernel, X)


def test_a_real_array_is_its_own_conjugate():
    check(lambda x: (double(x.conj()), x)[1], X)


def test_numpys_types_convert_where_they_are_called():
    single = np.float32

    def kernel(x):
        assert np.float32 is single and isinstance(np.float32(2), np.float32)
        return np.float32(x / 3), np.uint8(np.int16(x * 100)), np.float32([x, x])[0] + 1e-9, np.bool_(x)

    check(kernel, X.astype(float), format="binary64")


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_the_sign_of_an_integer_keeps_its_type(dtype):
    check(
        lambda x: (np.sign(x) - 2, np.sign(x) * x * 2), np.array([0, 3, 127, 128]).astype(dtype), format=dtype
    )


def test_fmin_replaces_nan_by_a_bound_beyond_the_format():
    check(lambda x: (np.fmin(x, np.inf), np.fmax(-np.inf, x)), np.float32([np.nan, 2]), format="float32")


def test_nan_to_num_in_fixed_point_cannot_look_behind_a_later_step():
    check(lambda x: np.nan_to_num(np.sqrt(x)), [-1.0, 4.0], format="q8.8")
    assert "no NaN or infinity" in refusal(lambda x: np.nan_to_num(np.sqrt(x) + 1), format="q8.8")
