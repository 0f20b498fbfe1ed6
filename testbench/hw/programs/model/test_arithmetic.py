"""The processor's arithmetic gives the bits of the hardware's word graphs."""

import itertools
import operator

import numpy as np
import pytest

from tailrace.cores.formats import Fixed, parse_format
from tailrace.cores.graph.model import Model
from tailrace.hw.hls.rules import fma
from tailrace.hw.programs.ir.operations import Operation, apply, cast
from tailrace.hw.programs.ir.values import INT64, Integer, bits, maximum, minimum, postorder, symbol, wrap
from tailrace.hw.programs.model import run
from testbench.hw.programs.routines import BINARY32, BINARY64, elementwise, routine, vector

UINT64, INT8 = Integer.of(64, signed=False), Integer.of(8, signed=True)


def modelled(functions, types, operands):
    first = vector("a", types[0])
    arrays = [first, *(vector("b", type, first.shape[0]) for type in types[1:])]
    body, results = [], []
    for function in functions:
        type = function(*(symbol("x", type) for type in types)).type
        results.append(vector("r", type, first.shape[0]))
        body += elementwise(results[-1], lambda _, *xs, f=function: f(*xs), *arrays)
    return run(routine(arrays, body, results), operands)


def by_word_graph(function, types, operands):
    symbols = [symbol("x", type) for type in types]
    known, root = dict(zip(symbols, operands, strict=True)), function(*symbols)
    for value in postorder([root], known):
        if value.operands:
            given = [known[x] for x in value.operands if x.constant is None]
            inputs = {f"x{k}": x[np.newaxis] for k, x in enumerate(given)}
            known[value] = Model(Operation.of(value).circuit())(inputs)["result"]
    return known[root]


def pairs(values):
    return [np.array(column, values.dtype) for column in zip(*itertools.product(values, values), strict=True)]


def test_floats():
    functions = [np.add, np.subtract, np.multiply, np.divide, np.less, np.less_equal, np.equal, np.copysign]
    functions = [lambda a, b, f=f: apply(f, a, b) for f in [*functions, np.fmod, np.remainder]]
    functions += [
        lambda a, _, f=f: apply(f, a)
        for f in (np.sqrt, np.rint, np.floor, np.isinf, np.isnan, np.abs, np.exp)
    ]
    functions += [
        lambda a, b: apply(fma, a, b, a),
        lambda a, b: bits(apply(np.multiply, a, b), Integer.of(32, signed=False)),
        lambda a, b: apply(np.copysign, a, apply(np.subtract, b, b)),
        lambda a, _: cast(a, BINARY64),
        lambda a, _: cast(a, Fixed(8, 0, rounding="trunc")),
        lambda a, _: cast(a, Fixed(64, 0, signed=False)),
        lambda a, _: cast(a, parse_format("e5m10")),
        lambda a, _: cast(bits(a, Integer.of(32, signed=True)), BINARY32),
    ]
    special = [0, 1e-45, 1e-38, 0.5, 1, 1.5, 2.5, np.pi, 127.5, 2**64, 3e38, np.inf]
    values = np.array([*special, *(-np.array(special)), np.nan], np.float32).view(np.uint32)
    types, operands = [BINARY32] * 2, pairs(values)
    for k, found in enumerate(modelled(functions, types, operands)):
        np.testing.assert_array_equal(found, by_word_graph(functions[k], types, operands), err_msg=str(k))


@pytest.mark.parametrize("types", [(INT64, INT64), (UINT64, UINT64), (UINT64, INT8), (INT8, UINT64)], ids=str)
def test_integers(types):
    cases = [(f, f) for f in (operator.add, operator.mul, operator.and_, operator.xor, operator.lt)]
    cases += [
        (operator.floordiv, lambda a, b: a // b if b else 0),
        (operator.mod, lambda a, b: a % b if b else 0),
        (lambda a, b: (a * b) // (b - 2), lambda a, b: a * b // (b - 2) if b != 2 else 0),
        (minimum, min),
        (maximum, max),
        (lambda a, b: a.equals(b), operator.eq),
        (lambda a, b: a >> (b & 127),) * 2,
        (lambda a, b: a << (b & 63),) * 2,
    ]
    corners = [-(2**63), -128, -7, -1, 0, 1, 2, 7, 64, 127, 2**63 - 1, 2**63, 2**64 - 1]
    columns = list(
        zip(*itertools.product(*([x for x in corners if t.holds(Integer(x, x))] for t in types)), strict=True)
    )
    operands = [np.array(column, str(type)) for column, type in zip(columns, types, strict=True)]
    for shift in (0, 64):
        functions = [lambda a, b, f=f, s=shift: wrap(f(a, b) >> s, INT64) + 0 * a for f, _ in cases]
        functions = [lambda a, b, f=f: bits(f(a, b), UINT64) for f in functions]
        for (_, python), found in zip(cases, modelled(functions, types, operands), strict=True):
            assert found.tolist() == [
                (int(python(a, b)) >> shift) % 2**64 for a, b in zip(*columns, strict=True)
            ]


def test_formats_wider_than_a_limb():
    wide = parse_format("e15m112")
    x = np.array([1, 3, np.nan])
    (found,) = modelled([lambda a: apply(np.square, cast(a, wide))], [BINARY64], [x.view(np.uint64)])
    assert [int.from_bytes(item, "little") for item in found.tolist()] == wide.encode(x * x).tolist()
