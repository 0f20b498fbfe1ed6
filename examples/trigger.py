"""A pulse trigger for a 16-bit digitizer: it yields the time, height and area of each pulse."""

from collections import deque

import numpy as np

import tailrace as tr


def trigger(samples, *, threshold=200):
    recent = deque([0] * 4, maxlen=4)
    is_in_pulse, start, height, area = False, 0, 0, 0
    for n, sample in enumerate(samples):
        recent.append(int(sample))
        level = sum(recent) >> 2
        if is_in_pulse:
            height, area = max(height, level), (area + level) & 0xFFFFFF
            if level < threshold // 2:
                is_in_pulse = False
                yield start, height, area
        elif level > threshold:
            is_in_pulse, start, height, area = True, n & 0xFFFFFFFF, level, level & 0xFFFFFF


def arguments(count=1200):
    """Pulses of random heights, with exponential tails, in noise."""
    rng, hits = np.random.default_rng(1), np.zeros(count)
    times = np.arange(40, count - 100, 150)
    hits[times + rng.integers(0, 60, len(times))] = rng.uniform(500, 2500, len(times))
    shape = np.exp(-np.arange(100) / 14) - np.exp(-np.arange(100) / 2)
    return ((np.convolve(hits, shape)[:count] + rng.normal(0, 50, count)).astype(np.int16),)


def compiled():
    return tr.stream(trigger, format="int16", part="xc7a100t", mhz=100)


if __name__ == "__main__":
    print(detector := compiled())
    found = np.transpose(detector.model(*arguments()))
    print(f"{len(found)} pulses; the same as Python's:", np.array_equal(found, list(trigger(*arguments()))))
