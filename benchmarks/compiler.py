"""How long Verilog takes to make, and how fast the model runs. Times are CPU seconds."""

import resource
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np

import tailrace as tr
from benchmarks.baselines import slab
from tailrace.hw.hls.library import CORES

FORMATS = ("e8m31", "e10m35", "binary64")
OPERATIONS = (10, 100, 300, 1000)
VALUES = 4_000_000


def chain(operations: int) -> Callable[..., Any]:
    """A kernel of that many sums and products, none of which can be shared."""

    def kernel(x: Any, y: Any) -> Any:
        for _ in range(operations // 2):
            x, y = x * y, x + y
        return x, y

    return kernel


def cold_seconds(function: str, format: str = "e8m31") -> float:
    """From the start of a new Python to the Verilog of that expression of this module."""
    script = f"from {__name__} import *; tr.verilog(tr.compile({function}, format={format!r}))"
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([sys.executable, "-c", script], check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def model_rate(*, raw: bool) -> float:
    """Values of `slab` in a second of one processor core, at best of three."""
    pipe = tr.compile(slab)
    z, q = np.random.default_rng(0).uniform(-6, 6, (2, VALUES))
    if raw:
        z, q = map(tr.Float(8, 31).encode, (z, q))
    seconds = []
    for _ in range(3):
        start = time.process_time()
        pipe.model(z, q, raw=raw)
        seconds.append(time.process_time() - start)
    return VALUES / min(seconds)


def main() -> None:
    print("| Verilog from cold | slowest core | seconds | `slab`, seconds |\n|---|---|--:|--:|")
    for format in FORMATS:
        seconds, name = max((cold_seconds(f"CORES[{name!r}]", format), name) for name in CORES)
        print(f"| {format} | {name} | {seconds:.1f} | {cold_seconds('slab', format):.1f} |", flush=True)

    start_up = cold_seconds("chain(0)")
    print(f"\n| operations | seconds | ms for each, beyond {start_up:.1f} s of start-up |\n|--:|--:|--:|")
    for operations in OPERATIONS:
        seconds = cold_seconds(f"chain({operations})")
        print(
            f"| {operations:,} | {seconds:.1f} | {1000 * (seconds - start_up) / operations:.0f} |", flush=True
        )

    print("\n| model of `slab` | million values a second, on one core |\n|---|--:|")
    for label, raw in (("float64 arrays", False), ("bit patterns", True)):
        print(f"| {label} | {model_rate(raw=raw) / 1e6:.1f} |")
