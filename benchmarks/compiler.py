"""How long Verilog takes to make, and how fast the model runs. Times are CPU seconds."""

import multiprocessing
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

import numpy as np

import tailrace as tr
from benchmarks.baselines import slab
from benchmarks.support import heading, row

FORMATS, CORES = ("e8m31", "binary64"), ("add", "mul", "div", "exp", "erf", "pow", "ndtr")
OPERATIONS = (10, 100, 250, 300, 1000)
VALUES = 4_000_000


def chain(operations: int) -> Callable[..., Any]:
    """A kernel of that many sums and products, none of which can be shared."""

    def kernel(x: Any, y: Any) -> Any:
        for _ in range(operations // 2):
            x, y = x * y, x + y
        return x, y

    return kernel


def command_seconds(core: str, format: str) -> float:
    """All of `tailrace verilog`, from the start of a new Python."""
    before = _children_seconds()
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "tailrace", "verilog", core, "--format", format, "-o", folder]
        subprocess.run(command, check=True, capture_output=True)
    return _children_seconds() - before


def cold_seconds(function: Callable[..., Any], **options: Any) -> float:
    """From the function to its Verilog, in a fork of this process, which must have compiled nothing."""
    compile, verilog = tr.compile, tr.verilog  # the imports do not count
    before = _children_seconds()
    child = multiprocessing.get_context("fork").Process(target=lambda: verilog(compile(function, **options)))
    child.start()
    child.join()
    if child.exitcode:
        raise RuntimeError(f"{function} did not compile with {options}")
    return _children_seconds() - before


def _children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def model_rate(*, raw: bool) -> float:
    """Values of `slab` in a second of one processor core, at best of three."""
    pipe = tr.compile(slab, format="e8m31")
    z, q = np.random.default_rng(0).uniform(-6, 6, (2, VALUES))
    if raw:
        z, q = map(tr.Float(8, 31).encode, (z, q))
    seconds = []
    for _ in range(3):
        start = time.process_time()
        pipe.model(z, q, raw=raw)
        seconds.append(time.process_time() - start)
    return VALUES / min(seconds)


def runge_kutta(y: Any, *, h: Any = 0.01) -> Any:
    """A classical fourth-order step of a body's position and velocity in a central field."""

    def slope(y: Any) -> Any:
        return np.concatenate([y[3:], -y[:3] / np.linalg.norm(y[:3]) ** 3])

    k1 = slope(y)
    k2 = slope(y + h / 2 * k1)
    k3 = slope(y + h / 2 * k2)
    return y + h / 6 * (k1 + 2 * k2 + 2 * k3 + slope(y + h * k3))


def first_model_seconds(format: str) -> float:
    """The first call of a large kernel's model, which compiles it."""
    pipe, start = tr.compile(runge_kutta, shapes={"y": 6}, format=format), time.process_time()
    pipe.model(np.ones((1000, 6)))
    return time.process_time() - start


def report() -> None:
    heading("`tailrace verilog`, seconds", CORES)
    for format in FORMATS:
        row(format, *(f"{command_seconds(core, format):.1f}" for core in CORES))

    heading("kernel", ["operations", "seconds"])
    for operations in OPERATIONS:
        row("a chain", operations, f"{cold_seconds(chain(operations), format='e8m31'):.1f}")

    print("\n| model of `slab` | million values a second, on one core |\n|---|--:|")
    for label, raw in (("float64 arrays", False), ("bit patterns", True)):
        print(f"| {label} | {model_rate(raw=raw) / 1e6:.1f} |")

    print("\n| first call of the model of a Runge-Kutta step | seconds |\n|---|--:|")
    for format in "e11m31", "binary64":
        print(f"| {format} | {first_model_seconds(format):.1f} |")


def main() -> None:
    """Reports from a new Python, since this one may remember tables from another benchmark."""
    subprocess.run([sys.executable, "-c", f"from {__name__} import report; report()"], check=True)
