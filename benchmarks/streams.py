"""Streams: their area and clock on an Artix-7, what a longer interval saves, and the examples' pictures."""

import functools
import runpy
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from scipy import signal

import tailrace as tr
from benchmarks.plots import GUIDE, picture
from benchmarks.support import heading, row, run_parts

PART = "xc7a100t"
FOLDER = Path(__file__).parents[1] / "examples"
TAPS = np.round(signal.firwin(32, 0.27) * 2**15) / 2**15
B, A = signal.butter(2, 0.1)
_RNG, _WIDTHS = np.random.default_rng(0), (16, 64, 32, 32, 5)
LAYERS = [
    (_RNG.integers(-127, 128, (m, n), np.int8), _RNG.integers(-2000, 2000, m, np.int32))
    for n, m in pairwise(_WIDTHS)
]


def fir(samples: Iterable[float]) -> Iterator[float]:
    window = deque([0.0] * len(TAPS), maxlen=len(TAPS))
    for x in samples:
        window.appendleft(x)
        yield np.dot(TAPS, window)


def biquad(samples: Iterable[float]) -> Iterator[float]:
    x1 = x2 = y1 = y2 = 0.0
    for x in samples:
        y = B[0] * x + B[1] * x1 + B[2] * x2 - A[1] * y1 - A[2] * y2
        x1, x2, y1, y2 = x, x1, y, y1
        yield y


def by_lfilter(samples: Iterable[float]) -> Iterator[float]:
    yield from signal.lfilter(B, A, samples)


def kalman(measurements: Iterable[float], *, q: float = 0.01, r: float = 0.5) -> Iterator[Any]:
    f, h = np.array([[1, 0.1], [0, 1]]), np.array([1.0, 0])
    x, p = np.zeros(2), np.eye(2)
    for z in measurements:
        x, p = f @ x, f @ p @ f.T + q * np.eye(2)
        gain = p @ h / (h @ p @ h + r)
        x = x + gain * (z - h @ x)
        p = p - np.outer(gain, h @ p)
        yield x


def network(x: Any) -> Any:
    for weights, biases in LAYERS[:-1]:
        x = np.clip((weights.astype(np.int32) @ x + biases) >> 8, 0, 127).astype(np.int8)
    return LAYERS[-1][0].astype(np.int32) @ x + LAYERS[-1][1]


def classifier(inputs: Iterable[Any]) -> Iterator[Any]:
    for x in inputs:
        yield network(x)


def dot(a: Any, b: Any) -> Any:
    return a @ b


_stream = functools.partial(tr.stream, part=PART)
DESIGNS: dict[str, Callable[[], Any]] = {
    "fir": lambda: _stream(fir, format="q1.15", mhz=125),
    "slow_fir": lambda: _stream(fir, format="q1.15", mhz=125, interval=16),
    "biquad": lambda: _stream(biquad, format="q2.16", mhz=100),
    "kalman": lambda: _stream(kalman, format="binary32", mhz=100, interval=200),
    "network": lambda: _stream(classifier, format="int8", shapes={"inputs": (16,)}, mhz=125, interval=16),
}


def targets() -> None:
    """Yosys's counts, and the clock after routing."""
    heading("stream", ["interval", "latency", "LUTs", "flip-flops", "DSPs", "asked MHz", "routed MHz"])
    for name, make in DESIGNS.items():
        own = make()
        used = tr.synthesize(own, route=True)
        row(name, own.interval, own.latency, used.luts, used.ffs, used.dsps, own.mhz, f"{used.mhz:.0f}")


def sharing() -> None:
    """Yosys's counts of a dot product of 16 terms at each interval."""
    heading("format, interval", ["latency", "LUTs", "flip-flops", "DSPs", "BRAM18"])
    for format in ("binary32", "q4.14"):
        for interval in (1, 2, 4, 8):
            shapes = {"a": (16,), "b": (16,)}
            kernel = tr.compile(dot, format=format, shapes=shapes, part=PART, interval=interval)
            used = tr.synthesize(kernel)
            row(f"{format}, {interval}", kernel.latency, used.luts, used.ffs, used.dsps, used.brams)


def _example(name: str) -> tuple[Any, Any]:
    example = runpy.run_path(str(FOLDER / f"{name}.py"))
    arguments = example["arguments"]()
    return arguments, example["compiled"]().model(*arguments)


def pictures() -> None:
    """Draw what each example's model gives."""
    (samples,), amplitudes = _example("lock_in")
    with picture("lock-in") as axes:
        times = np.linspace(0, len(samples), len(amplitudes))
        axes.plot(times, np.where(times < len(samples) / 2, 0.02, 0.06), **GUIDE, label="the tone")
        axes.plot(times, np.abs(amplitudes), marker="", label="found in noise of 0.15 RMS")
        axes.set(xlabel="sample", ylabel="amplitude", ylim=(0, 0.095), xticks=[0, 10_000, 20_000, 30_000])
        axes.legend(loc="upper left")
    (setpoints, measurements), drives = _example("pid")
    with picture("pid") as axes:
        axes.plot(setpoints, **GUIDE, label="setpoint")
        axes.plot(measurements, marker="", label="temperature")
        axes.plot(drives, marker="", linewidth=0.8, label="drive")
        axes.set(xlabel="sample")
        axes.legend(loc="lower right")
    (samples,), (starts, heights, _) = _example("trigger")
    with picture("trigger") as axes:
        axes.plot(samples, marker="", color="0.6", linewidth=0.6, label="samples")
        axes.plot(starts, heights, "o", label="a word's time and height")
        axes.set(xlabel="sample", ylabel="counts", ylim=(-200, 2200))
        axes.legend(loc="upper center", ncols=2, columnspacing=1)


def main(*names: str) -> None:
    run_parts(names, targets, sharing, pictures)


if __name__ == "__main__":
    main(*sys.argv[1:])
