"""However a filter is written, it gets the same multipliers, interval and accuracy."""

from collections import deque

import numpy as np
import pytest
from scipy import signal

import tailrace as tr
from benchmarks import streams as designs
from benchmarks.streams import TAPS, A, B
from testbench.hw.streams import generators
from testbench.hw.streams.judge import assert_follows_its_model, assert_same, in_python

ARTIX = {"part": "xc7a100t", "mhz": 100}
NOISE = np.random.default_rng(0).integers(-(2**14), 2**14, 70) / 2**15


def rolled_and_folded(samples):
    window = np.zeros(32)
    for x in samples:
        window = np.roll(window, 1)
        window[0] = x
        yield TAPS[:16] @ (window[:16] + window[:15:-1])


def filling(samples):
    window = deque(maxlen=32)
    for x in samples:
        window.appendleft(x)
        yield sum(h * v for h, v in zip(TAPS, window, strict=False))


def ring(samples):
    window = np.zeros(32)
    for n, x in enumerate(samples):
        window[n % 32], y = x, 0.0
        for k in range(32):
            y += TAPS[k] * window[(n - k) % 32]
        yield y


def transposed_fir(samples):
    sums = np.zeros(32)
    for x in samples:
        sums = np.append(sums[1:], 0) + TAPS * x
        yield sums[0]


def by_scipy(samples):
    return signal.lfilter(TAPS, 1, samples)


@pytest.mark.parametrize(
    "function", [designs.fir, rolled_and_folded, filling, ring, transposed_fir, by_scipy]
)
def test_a_symmetric_filter_is_within_a_last_place_on_the_fewest_multipliers(function):
    fast, slow = (tr.stream(function, format="q1.15", interval=n, **ARTIX) for n in (1, 16))
    assert (fast.area.dsps, slow.area.dsps) == (16, 1)
    assert max(fast.area.luts, slow.area.luts) < 300
    assert_same(fast.model(NOISE), in_python(function, NOISE), 2**-16)


def after_a_decimator(samples):
    """With a centre tap that has no partner, and taps that are zero."""
    return signal.lfilter(signal.firwin(27, 0.5).round(4), 1, samples[::2])


@pytest.mark.parametrize(
    ("function", "interval"), [(designs.fir, 1), (designs.fir, 3), (designs.fir, 16), (after_a_decimator, 8)]
)
def test_a_filters_logic_follows_its_model(function, interval):
    assert_follows_its_model(tr.stream(function, format="q1.15", interval=interval, **ARTIX), NOISE)


def direct_form_2(samples):
    w1 = w2 = 0.0
    for x in samples:
        w = x / 16 - A[1] * w1 - A[2] * w2
        yield 16 * (B[0] * w + B[1] * w1 + B[2] * w2)
        w1, w2 = w, w1


def transposed_biquad(samples, *, a=(A[1], A[2])):
    s1 = s2 = 0.0
    for x in samples:
        y = B[0] * x + s1
        s1 = B[1] * x - a[0] * y + s2
        s2 = B[2] * x - a[1] * y
        yield y


def two_channels(samples):
    for a, b in zip(designs.by_lfilter(samples), generators.smooth(samples), strict=False):
        yield a - b


@pytest.mark.parametrize("function", [designs.biquad, direct_form_2, transposed_biquad, two_channels])
def test_a_recursive_filter_takes_an_input_a_cycle(function):
    stream = tr.stream(function, format="q2.16", **ARTIX)
    assert stream.interval == 1
    assert_same(stream.model(NOISE), in_python(function, NOISE), 2e-4)
    assert_follows_its_model(stream, NOISE)


def test_a_partial_sum_that_has_a_format_rounds_to_it():
    stream = tr.stream(transposed_biquad, format={"samples": "q2.16", "a": "q2.16", "s2": "q2.2"}, **ARTIX)
    assert np.abs(stream.model(NOISE) - list(transposed_biquad(NOISE))).max() > 0.01


def crc32(data):
    register = 0xFFFFFFFF
    for byte in data:
        register ^= int(byte)
        for _ in range(8):
            register = register >> 1 ^ 0xEDB88320 & -(register & 1)
        yield register ^ 0xFFFFFFFF


def clamped(samples):
    total = 0
    for x in samples:
        total = max(-300, min(300, total + int(x) - 128))
        yield total


@pytest.mark.parametrize("function", [generators.crc, crc32, clamped])
def test_a_recurrence_of_integers_takes_an_input_a_cycle(function):
    stream = tr.stream(function, format="uint8", **ARTIX)
    assert stream.interval == 1
    assert_follows_its_model(stream, np.random.default_rng(0).integers(0, 256, 50, np.uint8))
