"""Python's control flow, functions and containers mean what they do in Python."""

import dataclasses
import functools
import itertools
import math
from typing import NamedTuple

import numpy as np
import pytest

from tailrace.hw.programs.front.translate import translate
from tailrace.hw.programs.ir.rewrite import walk
from tailrace.hw.programs.ir.statements import Check, Loop, Store
from testbench.hw.programs.front.judge import agrees, cases, floats, integers

CASES = {}
case = cases(CASES)
VECTORS = [(floats(n),) for n in (6, 1, 31)]


def positive_definite(n):
    a = floats(n, n)
    return a @ a.T + n * np.eye(n)


@case(*((positive_definite(n), floats(n), 1e-12) for n in (5, 1, 20)), tolerance=1e-9)
def conjugate_gradient(a, b, tolerance):
    x = np.zeros_like(b)
    r = b.copy()
    p = r.copy()
    rr = r @ r
    while rr > tolerance**2:
        ap = a @ p
        alpha = rr / (p @ ap)
        x += alpha * p
        r -= alpha * ap
        rr, old = r @ r, rr
        p = r + rr / old * p
    return x


@case((1, 20, 3), (20, -3, -4), (5, 5, 1), (2, 9, -1))
def ranges(start, stop, step):
    total, i = 0, -1
    for i in range(start, stop, step):
        total += i * i
    return total, i


@case((integers(12), 3), (integers(30), -2), (integers(0), 0), (np.arange(9), 100))
def jumps(a, wanted):
    total = 0
    for i, x in enumerate(a):
        if x < 0:
            continue
        for j in range(i):
            if j > 4:
                break
            if a[j] == wanted:
                return -total, j
            total += j
        else:
            total += 100
        if total > 700:
            break
        total += 1
    return total, -1


@case((27,), (1,), (6,))
def endless(n):
    steps = 0
    while True:
        if n == 1:
            return steps
        n = 3 * n + 1 if n % 2 else n // 2
        steps += 1


@case((floats(6), 3), (np.ones(4), 2), (floats(9), 50))
def while_else(a, limit):
    k = 0
    while k < len(a) and a[k] < 1:
        k += 1
        if k == limit:
            status = "limit"
            break
    else:
        status = None
    return k, status


@case((floats(5, dtype=np.float32),), (floats(1, dtype=np.float32),))
def first_turn_changes_types(a):
    total, scale, rows = 0, 0.1, 0
    for x in a:
        total += x
        scale = scale / 3 + x
        rows = rows + a * x
    return total, scale, rows


@case((floats(3), 0), (floats(3), 2))
def no_turn_keeps_the_type(a, n):
    total = 0
    for _ in range(n):
        total = total + a
    return total


@case(*VECTORS)
def previous_is_none_at_first(a):
    previous, total = None, np.float64(0)
    for x in a:
        if previous is not None:
            total += x * previous
        previous = x
    return total, previous


@case((floats(5), floats(5), 3), (floats(2), floats(2), 4), (floats(3), floats(3), 0))
def swapped_buffers(a, b, steps):
    for _ in range(steps):
        b[1:] = a[:-1] + a[1:]
        a, b = b, a
    return a


@case((floats(9), 3), (floats(40), 5), (floats(2), 0))
def shapes_change(a, steps):
    grown = a[:1]
    for _ in range(steps):
        a = a[a > a[:1].sum()] + 1 if len(a) > 3 else a[::-1]
        grown = np.concatenate([grown, a[:2]])
    return a, grown


def scale_in_place(x, by=2.0, *, shift=0):
    x *= by
    x += shift
    return x[::2]


@case(*VECTORS)
def helpers(a):
    count = 0

    def counted(x):
        nonlocal count
        count += 1
        return x + offset

    offset = a[0]
    twice = lambda f: lambda x: f(f(x))  # noqa: E731
    for i in range(len(a)):
        if a[i] > 0:
            a[i] = twice(counted)(a[i])
    view = scale_in_place(a, shift=count)
    view[0] = first = second = functools.partial(scale_in_place, by=3.0)(a.copy())[0]
    return count, first, second


@case((floats(3), 4), (floats(3), 0))
def lists(v, steps):
    state, names = [v[0], v[1]], {"a": v[2], "b": 1.5}
    for _ in range(steps):
        state[0], state[1] = state[1], state[0] + names["b"]
        names["a"] *= state[0]
    powers = []
    for k in range(3):
        powers.append(v**k)
    x, *rest = v
    weights = [0.5, 0.25, 2.0]
    return state, names, sum(w * p for w, p in zip(weights, powers, strict=True)), x, [2 * y for y in rest]


@case((floats(7), 1), (floats(1), -1), (floats(20), 2))
def comprehensions_of_any_length(a, k):
    squares = [x * x for x in a]
    table = (1.5, 2.5, 4.0)
    return (
        np.array(squares),
        squares[-1],
        sum(x for x in a if x > -3),
        max(abs(x) for x in a),
        any(x > 1 for x in a),
        all(a[i] < a[i - 1] for i in reversed(range(1, len(a)))),
        table[k],
    )


@case((floats(4), 5), (floats(2), 1), (floats(4), 70))
def lists_grow(a, steps):
    sums, states = [], [a.copy()]
    while len(sums) < steps:
        a = a * 0.5 + 1
        sums.append(a[0] + a[-1])
        if a[0] > 1:
            states.append(a)
    return np.array(sums), sums, np.array(states), len(states), states[-1]


@case((floats(9), 4), (floats(1), 1), (floats(30), 20))
def lists_in_memory(a, n):
    stack, counts, halves = [(0, len(a))], [0] * 3, [0] * (n + 1)
    while stack:
        low, high = stack.pop()
        counts[(high - low) % 3] += 1
        if high - low > 1:
            stack += [(low, (low + high) // 2), ((low + high) // 2, high)]
    for k in range(n):
        halves[k + 1] = halves[k] + 0.5 * 2**-k
    return counts, halves[1:], [x for x in a if x > 0], a[range(0, len(a), 2)], a.tolist()


@case((floats(3), floats(4)), (floats(1), floats(70)))
def lists_of_lists(a, b):
    table, pairs = [[0] * len(b) for _ in a], [[0, 1] for _ in a]
    for i in range(len(a)):
        pairs[i][i % 2] += i
        for j in range(len(b)):
            table[i][j] = table[i - 1][j - 1] + j
    return table, pairs, np.array([[x * y for x in a] for y in b])


@case((5, 3), (6, 0))
def comprehensions_change_state(seed, n):
    generator = np.random.default_rng(seed)
    return [generator.random() for _ in range(n)], generator.random()


def halved(a):
    return a[0] if len(a) == 1 else halved(a[::2]) - halved(a[1::2])


@case((floats(5),))
def recursion_on_a_length(a):
    return halved(a)


@case((floats(3, 4),), (floats(1, 2),))
def other_iterators(a):
    for i, j in np.ndindex(a.shape):
        a[i, j] += i - j
    for i, j in itertools.product(range(len(a)), range(1, a.shape[1])):
        a[i, j] *= a[i, j - 1]
    for row, factor in zip(a, itertools.count(2), strict=False):
        row *= factor


class Point(NamedTuple):
    x: float
    y: float


@dataclasses.dataclass
class Spring:
    stiffness: float
    position: np.ndarray
    steps: int = 0

    def step(self):
        self.position = self.position * self.stiffness
        self.steps += 1


class Damped(Spring):
    def step(self):
        self.stiffness /= 2
        super().step()


@case((Spring(0.5, floats(3)), Point(1.0, 2.0), 3), (Spring(2.0, floats(8), 4), Point(0.0, 1.0), 0))
def objects(spring, point, steps):
    own = Damped(point.y, spring.position + 1)
    for _ in range(steps):
        spring.step()
        own.step()
        point = Point(point.y, point.x + point.y)
    return own, point


WEIGHTS, SETTINGS = np.array([[1.0, 2.0], [3.0, 5.0]]), {"order": 2, "axes": [0]}


@case((floats(2), "left", np.sqrt, False))
def constants_and_fixed_arguments(a, side, function, verbose):
    if verbose:
        print(a)
    product = WEIGHTS[0] * a if side == "left" else None
    return function(abs(product)) ** SETTINGS["order"] + WEIGHTS[1, 1] * math.pi, side


@pytest.mark.parametrize("name", CASES)
def test_agrees_with_python(name):
    function, calls, tolerance = CASES[name]
    agrees(function, *calls, tolerance=tolerance)


def count(function, args, kind):
    return sum(isinstance(x, kind) for x in walk(translate(function, args, {}).routine.body))


def test_a_sum_from_zero_needs_no_turn_of_its_own():
    def total(a):
        result = 0
        for i in range(a.shape[0]):
            for j in range(a.shape[1]):
                result += a[i, j]
                a[i, j] = result

    assert [count(total, (floats(3, 3),), kind) for kind in (Loop, Store, Check)] == [2, 1, 0]


def test_arrays_that_are_rebound_carry_only_their_address():
    body = translate(conjugate_gradient, CASES["conjugate_gradient"][1][0], {}).routine.body
    (loop,) = (x for x in walk(body) if isinstance(x, Loop))
    assert sorted(x.current.detail for x in loop.carried) == ["p", "rr"]
    assert not any(isinstance(x, Check) for x in walk(loop.body))
    assert {x.origin.file for x in walk(body)} == {__file__}
