"""Ordinary ways to write a generator. `FLOATS` take two streams of floats or one, and `INTEGERS` of int16."""

import bisect
import cmath
import collections
import enum
import itertools
import math
import statistics
from collections import deque

import numpy as np
from scipy import signal

FLOATS, INTEGERS, ROUNDED = [], [], []
TAPS = signal.firwin(8, 0.3)
SOS = signal.butter(4, 0.2, output="sos")
B, A = signal.butter(3, 0.25)


def among(group):
    return lambda function: group.append(function) or function


@among(FLOATS)
def smooth(samples, *, alpha=0.25):
    y = 0
    for x in samples:
        y += alpha * (x - y)
        yield y


@among(FLOATS)
def primed(samples):
    it = iter(samples)
    before = next(it)
    for x in it:
        yield x - before
        before = x


@among(FLOATS)
def none_at_first(samples):
    before = None
    for x in samples:
        if before is not None and before < 0 <= x:
            yield x
        before = x


@among(FLOATS)
def starts_from_its_first(samples, *, gain=0.5):
    y, scale = samples[0], 1 - gain
    for x in samples:
        y = scale * y + gain * x
        yield y


@among(FLOATS)
def starts_from_a_parameter(samples, *, start=3.0):
    total = 2 * start
    for x in samples:
        total += x
        yield total


@among(FLOATS)
def catches(samples):
    it, total = iter(samples), 0.0
    while True:
        try:
            a = next(it)
            b = next(it)
        except StopIteration:
            break
        total += a
        yield a * b
    yield total


@among(FLOATS)
def with_a_default(samples):
    it = iter(samples)
    while (x := next(it, None)) is not None:
        yield 2 * x


@among(FLOATS)
def blocks(samples):
    it = iter(samples)
    try:
        while True:
            total = 0.0
            for _ in range(5):
                total += next(it)
            yield total / 5
    except StopIteration:
        return


@among(FLOATS)
def before_and_after(samples):
    yield 1
    yield 2.5
    peak = -np.inf
    for x in samples:
        peak = max(peak, x)
        yield peak
    for k in range(3):
        yield peak * k


@among(FLOATS)
def two_arguments(a, b):
    for n, (x, y) in enumerate(zip(a, b, strict=True), 1):
        if n % 3:
            continue
        yield x + y, x > y, n


@among(FLOATS)
def upsample(samples):
    before = 0.0
    for x in samples:
        for k in range(1, 4):
            yield before + (x - before) * (k / 3)
        before = x


@among(FLOATS)
def stops_early(samples):
    for n, x in enumerate(samples):
        if n > 10 and x > 0.5:
            return
        yield x


@among(FLOATS)
def newton(samples):
    for x in samples:
        root, target = 1.0, abs(x) + 1
        while abs(root * root - target) > 1e-9:
            root = (root + target / root) / 2
        yield root


@among(FLOATS)
def full_deque(samples):
    window = deque([0.0] * 8, maxlen=8)
    for x in samples:
        window.appendleft(x)
        yield sum(h * v for h, v in zip(TAPS, window, strict=True))


@among(FLOATS)
def filling_deque(samples):
    window = collections.deque(maxlen=4)
    for x in samples:
        window.append(x)
        yield sum(window) / len(window), max(window), window[0]


@among(FLOATS)
def median(samples):
    window = deque(maxlen=5)
    for x in samples:
        window.append(x)
        if len(window) == window.maxlen:
            yield np.median(window), sorted(window)[1]


@among(FLOATS)
def echo(samples):
    line = deque(np.zeros(60), maxlen=60)
    for x in samples:
        y = x + 0.5 * line[0]
        line.append(y)
        yield y


@among(FLOATS)
def ring(samples):
    history, i = np.zeros(8), 0
    for x in samples:
        history[i] = x
        total = 0.0
        for k in range(8):
            total += TAPS[k] * history[(i - k) % 8]
        i += 1
        if i == 8:
            i = 0
        yield total


@among(FLOATS)
def variable_delay(samples, *, lag=7):
    history = np.zeros(64)
    for n, x in enumerate(samples):
        history[n % 64] = x
        yield history[(n - lag) % 64]


@among(FLOATS)
def lists(samples):
    line, block = [0.0] * 50, []
    for x in samples:
        line = [x] + line[:-1]  # noqa: RUF005
        block.append(line[-1] + line[3])
        if len(block) == 3:
            yield block
            block = []


@among(FLOATS)
def popping(samples):
    line = [0] * 10
    for x in samples:
        line.append(x)
        yield line.pop(0)


def decimate(samples, factor):
    for n, x in enumerate(samples):
        if n % factor == factor - 1:
            yield x


def ramp(step):
    phase = 0.0
    while True:
        yield phase
        phase = (phase + step) % 1


@among(FLOATS)
def stages(samples, *, alpha=0.125):
    for x in upsample(decimate(smooth(samples, alpha=alpha), 4)):
        yield -x


@among(FLOATS)
def branches_of_one_input(samples, *, step=0.3):
    for x, slow, phase, sign in zip(
        samples, smooth(samples), ramp(step), itertools.cycle([1, -1, 0]), strict=False
    ):
        yield (x - slow) * phase * sign


@among(FLOATS)
def delegates(samples):
    def both(x):
        yield x
        if x > 0:
            yield -x

    yield from (0.0, 1.0)
    for x in (2 * x for x in samples if x < 0.5):
        yield from both(x)
        yield sum(both(x))


@among(FLOATS)
def neighbours(samples):
    for (a, b), c in zip(itertools.pairwise(samples), samples[2:], strict=False):
        yield a - 2 * b + c


class Integrator:
    def __init__(self, leak):
        self.leak, self.level = leak, 0.0

    def step(self, x):
        self.level = self.leak * self.level + x
        return self.level


@among(FLOATS)
def objects(samples):
    first, second = Integrator(0.5), Integrator(0.25)
    for x in samples:
        yield second.step(first.step(x))


@among(FLOATS)
def filters(samples):
    yield from signal.lfilter(B, A, signal.sosfilt(SOS, samples))


@among(ROUNDED)
def lock_in(samples, *, step=0.01, alpha=0.001):
    phase, y = 0.0, 0j
    for n, x in enumerate(samples):
        phase = (phase + step) % 1
        y += alpha * (x * np.exp(-2j * np.pi * phase) - y)
        if n % 16 == 15:
            yield y


@among(ROUNDED)
def kalman(measurements, *, noise=0.5):
    f, h = np.array([[1, 0.1], [0, 1]]), np.array([[1.0, 0]])
    x, p = np.zeros(2), np.eye(2)
    for z in measurements:
        x, p = f @ x, f @ p @ f.T + 0.01 * np.eye(2)
        gain = p @ h.T @ np.linalg.inv(h @ p @ h.T + noise)
        x = x + gain @ (z - h @ x)
        p = (np.eye(2) - gain @ h) @ p
        yield x


@among(ROUNDED)
def adaptive(inputs, wanted, *, rate=0.1):
    weights, history = np.zeros(4), np.zeros(4)
    for x, d in zip(inputs, wanted, strict=True):
        history = np.roll(history, 1)
        history[0] = x
        error = d - weights @ history
        weights += rate * error * history
        yield error, weights.copy()


@among(ROUNDED)
def tone(samples, *, taps=(0.5, 0.25)):
    table, turn = np.sin(2 * np.pi * np.arange(32) / 32), cmath.exp(0.3j)
    z, window = 1 + 0j, deque(maxlen=3)
    for n, x in enumerate(samples):
        z *= turn
        window.append(x)
        yield taps[0] * table[3 * n & 31] + taps[1] * z.real + math.sqrt(abs(x)) + np.mean(window)


@among(INTEGERS)
def crc(data):
    register = 0xFFFF
    for word in data:
        register ^= (int(word) & 0xFF) << 8
        for _ in range(8):
            register = (register << 1 ^ 0x1021 if register & 0x8000 else register << 1) & 0xFFFF
        yield register


@among(INTEGERS)
def histogram(samples):
    counts = np.zeros(64, np.int32)
    for x in samples:
        counts[x & 3 | x >> 9 & 32] += 1
        yield counts[x & 3 | x >> 9 & 32]


@among(INTEGERS)
def run_lengths(values, counts):
    for value, count in zip(values, counts, strict=True):
        for _ in range(count & 3):
            yield value


@among(INTEGERS)
def wraps(samples, *, shift=2):
    total, state = 0, "idle"
    for x in samples:
        total += x >> shift
        if state == "idle" and x > 1000:
            state = "armed"
        elif state == "armed" and x < 0:
            state = "idle"
            yield total


@among(INTEGERS)
def frames(samples):
    buffer, filled = np.zeros(20, np.int16), 0
    for x in samples:
        buffer[filled] = x
        filled += 1
        if filled == len(buffer):
            yield from buffer[::-1]
            filled = 0


@among(FLOATS)
def trimmed_lists(samples, *, length=5):
    recent, block = [], []
    for x in samples:
        recent.append(x)
        recent = recent[-3:]
        block.append(x)
        if len(block) > length:
            del block[0]
        yield max(recent), statistics.median(block), bisect.bisect([-0.5, 0, 0.5], x)


@among(FLOATS)
def whole_arrays(i, q, *, leak=0.5):
    yield from 2 * signal.lfilter([1 - leak], [1, -leak], np.abs(i) - q)[1::3]


@among(FLOATS)
def warms_up(samples):
    it = iter(samples)
    window = deque(itertools.islice(it, 2), maxlen=3)
    for x in it:
        window.append(x)
        yield sum(h * v for h, v in zip([0.5, 0.25, 0.125], window, strict=False)), np.median(window)


@among(FLOATS)
def swaps_its_lists(samples):
    block = [0.0]
    for x in samples:
        block, before = [0.0], block
        yield before[0]
        block = [x]


class State(enum.Enum):
    IDLE, ARMED, FIRED = range(3)


@among(INTEGERS)
def named_states(samples):
    state, following = (
        State.IDLE,
        {State.IDLE: State.ARMED, State.ARMED: State.FIRED, State.FIRED: State.IDLE},
    )
    for x in samples:
        match state, bool(x > 0):
            case State.IDLE | State.FIRED, True:
                state = following[state]
            case State.ARMED, is_high if not is_high:
                state = State.FIRED
        if state is not State.IDLE and state != State.ARMED:
            yield state.value, {0: 7, 3: -1}.get(int(x) & 3, 0)


@among(INTEGERS)
def runs(samples):
    before, length = None, 0
    for x in samples:
        if x & 1 == before:
            length += 1
        else:
            if before is not None:
                yield before, length
            before, length = x & 1, 1


@among(INTEGERS)
def chunks(samples):
    it = iter(samples)
    while block := list(itertools.islice(it, 2)):
        yield block.index(max(block)), int(block[0]).bit_count()


@among(INTEGERS)
def spectra(samples):
    counts, coarse = np.zeros(64, np.int32), [0] * 4
    for n, x in enumerate(samples):
        counts[x & 3 | x >> 9 & 32] += 1
        coarse[x & 3] += 1
        yield counts[x & 3] + coarse[0]
        if n % 20 == 19:
            counts[:] = 0
            coarse = [0] * 4
    yield counts[1]
