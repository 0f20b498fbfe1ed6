"""Random kernels from all that the tracer accepts, judged by running the same source in NumPy.

A kernel grows one statement at a time, and returns every variable, so that an update in place shows under
each name. Real values stay short binary fractions, which every format holds exactly, until a last
statement that may round. So any difference beyond that one rounding is the compiler's.
"""

import warnings

import numpy as np
import pytest
import scipy.special
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import tailrace as tr
from tailrace.cores.formats import Fixed, dtype_of, parse_format
from tailrace.hw.hls.trace import trace
from tailrace.hw.hls.tracer import FUNCTIONS, UFUNCS
from testbench.hw.hls.kernels import model

ROWS = 11
UFUNC_NAMES = [f"{'np' if getattr(np, u.__name__, None) is u else 'special'}.{u.__name__}" for u in UFUNCS]
# In a template, each of these letters in braces stands for one of its options. {v} is a variable.
OPTIONS = {
    "c": ["0", "1", "2", "3", "-1", "7", "0.5", "-1.25", "2.0", "True", "np.int16(3)", "np.uint8(2)"],
    "x": ["{v}", "{v}", "{c}"],
    "m": ["({v} > {c})", "({v} <= {v})", "({v} != 1)"],
    "u": [name for name, ufunc in zip(UFUNC_NAMES, UFUNCS, strict=True) if ufunc.nin == 1],
    "b": [name for name, ufunc in zip(UFUNC_NAMES, UFUNCS, strict=True) if ufunc.nin == 2],
    "o": ["+", "-", "*", "/", "//", "%", "&", "|", "^", "<<", ">>"],
    "f": ["np.add", "np.multiply", "np.maximum", "np.subtract", "np.logical_and", "np.bitwise_xor"],
    "t": ["float", "np.float32", "int", "np.int8", "'int32'", "bool"],
    "a": ["0", "-1", "None"],
    "k": ["", ", axis={a}", ", {a}, keepdims=True", ", where={m}"],
    "r": ["sum", "prod", "mean", "var", "std", "any", "all"],
    "e": ["max", "min", "amax", "amin", "argmax", "argmin", "ptp", "count_nonzero", "cumsum", "cumprod"],
}
ELEMENTWISE = [
    *(
        "{u}({v})",
        "{b}({v}, {x})",
        "{b}({c}, {v})",
        "{v} {o} {x}",
        "{c} {o} {v}",
        "{m}",
        "{m} {o} {x}",
        "{v}",
    ),
    *("{v} ** {c}", "np.divmod({v}, {x})[1]", "np.add({v}, {x}, dtype={t})", "np.where({m}, {x}, {x})"),
    *(
        "{v}.astype({t})",
        "np.astype({v}, {t})",
        "np.asarray({v}, dtype={t})",
        "np.array({v})",
        "np.copy({v})",
    ),
    *(
        "np.clip({v}, {x}, {x})",
        "{v}.clip(max={x})",
        "np.round({v})",
        "np.around({v}, -1)",
        "np.nan_to_num({v})",
    ),
    *(
        "np.select([{m}, {m}], [{x}, {x}], {c})",
        "np.piecewise({v}, [{m}], [lambda t: -t, {c}])",
        "np.real({v})",
    ),
    *(
        "np.zeros_like({v})",
        "np.ones_like({v}, {t})",
        "np.full_like({v}, {c})",
        "np.empty_like({v}) * 0 == 9",
    ),
    *(
        "np.polyval([2, {c}, 1], {v})",
        "np.sinc({v})",
        "np.{r}([{v}, {v}], axis=0)",
        "np.{e}([{m}, {m}], axis=0)",
    ),
    "{f}.reduce(({v}, {v}))",
    *("np.frexp({v})[0]", "np.frexp({v})[1]"),
]
UPDATES = [
    *(
        "{v} {o}= {x}",
        "double({v})",
        "{u}({v}, out={v})",
        "{b}({v}, {x}, {v})",
        "{f}({v}, {x}, out={v}, where={m})",
    ),
    *(
        "np.clip({v}, {c}, {x}, out={v})",
        "{v}[{m}] = {c}",
        "{v}[...] = {x}",
        "copy_if({v}, {x}, {m})",
    ),
    *("np.putmask({v}, {m}, {c})", "where_set({v}, {v}, {m})"),
]
OF_ARRAYS = [
    *(
        "np.{r}({v}{k})",
        "{v}.{r}(axis={a})",
        "np.{e}({v})",
        "np.{e}({v}, axis={a})",
        "np.sum({v}, dtype={t})",
    ),
    *("np.sum({v}, initial={c})", "np.max({v}, where={m}, initial={c})", "np.linalg.norm({v}, axis={a})"),
    *("{f}.reduce({v}{k})", "{f}.accumulate({v})", "{f}.outer({v}, {v})", "np.diff({v}, prepend={c})"),
    *(
        "{v} @ {v}",
        "np.matmul({v}, [1, 0, 2])",
        "np.dot({v}, {v})",
        "np.inner({v}, {v})",
        "np.vdot({v}, {v})",
    ),
    *(
        "np.vecdot({v}, {v}, axis={a})",
        "np.outer({v}, {v})",
        "np.cross({v}, {v})",
        "np.linalg.cross({v}, {v})",
    ),
    *("np.einsum('...i,i', {v}, {v}, optimize=True)", "np.tensordot({v}, {v}, 1)", "np.kron({v}, [1, {c}])"),
    *("np.convolve({v}, [1, {c}], 'same')", "np.trace({v})", "np.diag({v})", "np.diagonal({v})", "{v}[0]"),
    *(
        "{v}[::-1]",
        "{v}.T",
        "np.transpose({v})",
        "np.ravel({v})",
        "np.reshape({v}, (1, -1))",
        "np.squeeze({v})",
    ),
    *("np.flip({v})", "np.roll({v}, 1)", "np.tile({v}, 2)", "np.repeat({v}, 2)", "np.take({v}, [2, 0, 0])"),
    *("np.split({v}, 3)[1]", "np.expand_dims({v}, 0)", "np.broadcast_to({v}, (2, 3))", "np.atleast_1d({v})"),
    *("np.atleast_2d({v})", "np.moveaxis({v}, 0, -1)", "np.swapaxes({v}, 0, -1)", "np.append({v}, {x})"),
    *(
        "np.stack([{v}, {v}], axis=-1)",
        "np.concatenate([{v}, {m}])",
        "np.hstack([{v}, {x}])",
        "np.vstack([{v}, {v}])",
    ),
    *(
        "np.column_stack([{v}, {v}])",
        "np.array([{v}[0], {c}, {v}[1] > 0])",
        "np.size({v}) + np.ndim({v}) + {v}",
    ),
    "np.shape({v})[0] * {v}",
]
UPDATES_OF_ARRAYS = ["{v}[0] = {x}", "{v}[1:] {o}= {c}", "np.cumsum({v}, out={v})", "{v}[:].fill({c})"]
# Kernels that NumPy runs, but that may be refused.
REFUSALS = (
    *("may be negative", "np.reciprocal drops", "no NaN or infinity", "holds the constant", "a plain array"),
    *(
        "can need over",
        "too large to keep",
        "need integers",
        "frexp needs a float",
        "cannot be an index",
        "must have the shape of x",
    ),
)


def double(t):
    t += t


def where_set(target, source, mask):
    target[mask] = source[mask] + 1


def copy_if(target, source, mask):
    np.copyto(target, source, where=np.broadcast_to(mask, np.shape(target)))


def expand(template, names, draw):
    while (start := template.find("{")) >= 0:
        options = names if template[start + 1] == "v" else OPTIONS[template[start + 1]]
        template = template[:start] + draw(st.sampled_from(options)) + template[start + 3 :]
    return template


def define(lines, names):
    source = "\n    ".join(["def kernel(a, b):", *lines, f"return {', '.join(names)}"])
    namespace = {
        "np": np,
        "special": scipy.special,
        "double": double,
        "where_set": where_set,
        "copy_if": copy_if,
    }
    exec(source, namespace)
    return namespace["kernel"], source


def run(kernel, a, b):
    """Its results, or None where NumPy raises or warns, as it does of what is undefined."""
    try:
        with warnings.catch_warnings(action="error"), np.errstate(all="raise", over="ignore", under="ignore"):
            if a.ndim == 1:
                return [np.broadcast_to(x, a.shape) for x in kernel(a.copy(), b.copy())]
            rows = [kernel(x.copy(), y.copy()) for x, y in zip(a, b, strict=True)]
    except (TypeError, ValueError, IndexError, ArithmeticError, Warning):
        return None
    return [np.array(column) for column in zip(*rows, strict=True)]


def is_short(x):
    return x.dtype.kind != "f" or np.all((abs(x) < 64) & (x * 16 % 1 == 0))


def agrees_with_numpy(data, name):
    format, draw = parse_format(name), data.draw
    dtype, rng = dtype_of(format), np.random.default_rng(draw(st.integers(0, 99)))
    shapes = draw(st.sampled_from([[(), ()], [(3,), (3,)], [(3, 3), (3,)]]))
    if dtype.kind == "f":
        a, b = (rng.integers(-8, 9, (ROWS, *shape)).astype(dtype) / 2 for shape in shapes)
    else:
        a, b = (
            (rng.integers(-128, 128, (ROWS, *shape)) >> bits).astype(dtype)
            for shape, bits in zip(shapes, (0, 5), strict=True)
        )
    expressions = ELEMENTWISE + OF_ARRAYS * bool(shapes[0])
    templates = [f"w = {x}" for x in expressions] + UPDATES + UPDATES_OF_ARRAYS * bool(shapes[0])
    lines, names, expected = [], ["a", "b"], [a, b]
    for _ in range(draw(st.integers(3, 12))):
        line = expand(draw(st.sampled_from(templates)), names, draw)
        new = [f"v{len(names)}"] * line.startswith("w =")
        line = line.replace("w =", f"v{len(names)} =")
        results = run(define([*lines, line], names + new)[0], a, b)
        if results is None or not all(np.isfinite(x).all() and 0 < x[0].size <= 12 for x in results):
            continue
        lines, names, expected = [*lines, line], names + new, results
        if not all(map(is_short, results)):
            break
    kernel, source = define(lines, names)
    try:
        formats = [
            result.format
            for result in trace(kernel, format=format, shapes=dict(zip("ab", shapes, strict=True))).results
        ]
    except tr.InputError as error:
        assert any(cause in str(error) for cause in REFUSALS), f"{error}\n{source}"
        return
    for name, own, got, wanted in zip(
        names, formats, model(kernel, a, b, format=format), expected, strict=True
    ):
        assert got.shape == wanted.shape, f"{name} of\n{source}"
        if isinstance(own, Fixed) and own.overflow == "saturate":
            wanted = np.clip(wanted.astype(float), *np.ldexp(np.array(own.limits, float), -own.fraction_bits))
        if wanted.dtype.kind != "f" and got.dtype.kind != "f":
            assert got.tolist() == wanted.tolist(), f"{name} of\n{source}"
        else:
            rounding = 4e-3 if "int8" in source + str(format) else 2e-6  # functions of bytes are float16
            step = 2 * 2.0**-own.fraction_bits if isinstance(own, Fixed) else 1e-6
            np.testing.assert_allclose(got, wanted, rounding, step, err_msg=f"{name} of\n{source}")


FORMATS = ["float32", "q12.12", "int8", "uint8"]
SETTINGS = {
    "deadline": None,
    "derandomize": True,
    "database": None,
    "suppress_health_check": list(HealthCheck),
}


@pytest.mark.parametrize("name", FORMATS)
@settings(max_examples=6, **SETTINGS)
@given(data=st.data())
def test_random_kernels(name, data):
    agrees_with_numpy(data, name)


@pytest.mark.slow
@pytest.mark.parametrize("name", [*FORMATS, "e11m31", "int32"])
@settings(max_examples=25, **SETTINGS)
@given(data=st.data())
def test_many_random_kernels(name, data):
    agrees_with_numpy(data, name)


def test_every_function_that_is_accepted_is_drawn():
    text = " ".join([*ELEMENTWISE, *UPDATES, *OF_ARRAYS, *OPTIONS["r"], *OPTIONS["e"]])
    special = (np.ufunc.__call__, np.extract, np.copyto)  # a call, x[mask] and copy_if
    assert not [f.__name__ for f in FUNCTIONS if f.__name__ not in text and f not in special]
