"""Random numbers and state would be frozen into constants, so they are refused."""

import collections
import functools
import itertools
import random
import time

import numpy as np
import pytest

from testbench.hw.hls.kernels import model, refusal

GENERATOR = np.random.default_rng(0)
calls = 0


@pytest.mark.parametrize(
    "function",
    [
        lambda x: 4.0 * (np.random.rand() ** 2 + np.random.rand() ** 2 < 1),
        lambda x: x + GENERATOR.standard_normal(),
        lambda x: x * (GENERATOR.random() < 0.999),
        lambda x: x * (random.random() < 0.999),
        lambda x: x * (np.random.default_rng().random() < 0.999),
        lambda x: x * (np.random.RandomState().rand() < 0.999),
        lambda x: x * (np.random.Generator(np.random.PCG64()).random() < 0.999),
        lambda x: x + random.Random().random(),
        lambda x: x + time.perf_counter_ns(),
    ],
)
def test_random_numbers(function):
    before = GENERATOR.bit_generator.state
    assert "random numbers" in refusal(function)
    assert GENERATOR.bit_generator.state == before


class Filter:
    def __init__(self):
        self.y = 0.0

    def __call__(self, x):
        change = 0.1 * (x - self.y)
        self.y += change
        return self.y


def test_the_line_that_keeps_state_is_named_and_the_state_put_back():
    smooth = Filter()
    message = refusal(smooth)
    assert "changes self.y from call to call" in message and message.endswith("self.y += change")
    assert smooth.y == 0


def counts(x):
    global calls
    calls += 1
    return x if calls < 100 else 0


def remembering():
    line, total, taps = collections.deque([0.0] * 4, maxlen=4), np.zeros(2), itertools.cycle([1, 1, 1, 0])
    previous = None

    def delay(x):
        line.append(x)
        return line[0]

    def difference(x):
        nonlocal previous
        step, previous = x - (x if previous is None else previous), x
        return step

    def tick(x):
        total[0] += 1
        return x * (total[0] > 9)

    def default(x, *, gain=1.0):
        return gain * helper(x)

    def helper(x, seen=[]):  # noqa: B006
        seen.append(1)
        return x * (len(seen) < 9)

    return [delay, difference, tick, default, lambda x: x * next(taps), counts, Filter().__call__]


@pytest.mark.parametrize("function", remembering())
def test_state(function):
    assert "a kernel has no memory" in refusal(function)


def test_caches_and_seeded_constants_are_no_state():
    cache = {}

    @functools.cache
    def scale():
        return np.random.default_rng(1).integers(2, 9)

    def kernel(x):
        return x * scale() + cache.setdefault("offset", 1.5)

    assert model(kernel, [2.0])[0] == 2 * scale() + 1.5
