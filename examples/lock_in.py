"""A lock-in amplifier: an oscillator, a mixer and a decimating filter find a weak tone in noise."""

import numpy as np

import tailrace as tr

DECIMATION = 64


def oscillator(step):
    phase = 0.0
    while True:
        yield np.exp(-2j * np.pi * phase)
        phase = (phase + step) % 1


def block_means(samples):
    total = 0j
    for n, x in enumerate(samples):
        total += x
        if n % DECIMATION == DECIMATION - 1:
            yield total / DECIMATION
            total = 0j


def lock_in(samples, *, step=0.125, alpha=0.0625):
    """The tone's complex amplitude. `step` is its frequency, in cycles a sample."""
    mixed = (x * reference for x, reference in zip(samples, oscillator(step), strict=False))
    amplitude = 0j
    for mean in block_means(mixed):
        amplitude += alpha * (2 * mean - amplitude)
        yield amplitude


def arguments(count=32_768):
    """A tone that steps from 0.02 to 0.06, under noise of 0.15 RMS."""
    n = np.arange(count)
    tone = np.where(n < count // 2, 0.02, 0.06) * np.cos(2 * np.pi * 0.125 * n + 0.5)
    return (tone + np.random.default_rng(0).normal(0, 0.15, count),)


def compiled():
    formats = {"samples": "q1.15", "alpha": "q1.15", "step": "q1.23", "phase": "q1.23"}
    formats |= {"total": "q7.17", "amplitude": "q2.22"}
    return tr.stream(lock_in, format=formats, part="xc7a100t", mhz=100)


if __name__ == "__main__":
    print(amplifier := compiled())
    found, exact = amplifier.model(*arguments()), np.array(list(lock_in(*arguments())))
    print(f"the amplitude is {abs(found[-1]):.3f}, within {np.abs(found - exact).max():.0e} of Python's")
