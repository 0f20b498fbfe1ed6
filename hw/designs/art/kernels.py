"""The transfer equation over one segment, in three kernels.

A ray's next step waits only for `transport`, which is therefore as short as it can be.
"""

from functools import cache, cached_property
from typing import Any

import numpy as np

from tailrace.cores.formats import Fixed, Float
from tailrace.cores.graph.model import Model
from tailrace.cores.graph.timing import Timing
from tailrace.hw.hls.lower import to_circuit
from tailrace.hw.hls.pipeline import Pipeline
from tailrace.hw.hls.tabulate import tabulate
from tailrace.hw.hls.trace import Formats, Function, trace
from tailrace.hw.hls.tracer import cast

TOTAL = Fixed(0, 64, signed=False, rounding="trunc", overflow="wrap")
"""A cell's mean intensity. Its sum is exact, so no order of directions or devices changes a bit."""
TABLE_BITS = 36
"""The most that the tables of `optics` are good for."""


@cache
def optics(format: Float) -> Function:
    """How far the intensity moves towards the source function: by the segment's end, and on average.

    That is w = 1 - exp(-τ), and 1 - w/τ. Both vanish with τ, so each is a table times min(τ, 1), which keeps
    their relative accuracy down to the vacuum.
    """
    bits = min(format.fraction_bits, TABLE_BITS)
    at_end = tabulate(lambda t: -np.expm1(-t) / np.minimum(t, 1), domain=(0, 32), error=2.0**-bits)
    on_average = tabulate(
        lambda t: (1 + np.expm1(-t) / t) / np.minimum(t, 1), domain=(0, 2.0 ** (bits + 2)), error=2.0**-bits
    )

    def optics(kappa: Any, length: Any) -> tuple[Any, Any]:
        tau = abs(kappa * length)
        thin = np.minimum(tau, 1)
        return thin * at_end(tau), thin * on_average(tau)

    return optics


def transport(intensity: Any, source: Any, at_end: Any, on_average: Any) -> tuple[Any, Any]:
    """The intensity at the segment's end, and its mean. No input is negative, and `abs` says so for free."""
    intensity, source, at_end, on_average = map(abs, (intensity, source, at_end, on_average))
    gap = source - intensity
    return abs(intensity + gap * at_end), abs(intensity + gap * on_average)


def gather(total: Any, mean: Any, weight: Any) -> Any:
    """A cell's total with one more segment."""
    return total + cast(abs(mean * weight), TOTAL)


class Kernels:
    """The three, in one format for one part."""

    def __init__(self, format: Float, timing: Timing) -> None:
        self.format, self._timing = format, timing
        self.bits = min(format.fraction_bits, TABLE_BITS)  # that a step is good for

    @cached_property
    def pipelines(self) -> tuple[Pipeline, ...]:
        """`optics`, `transport` and `gather`."""
        formats: Formats = {"total": TOTAL, "mean": self.format, "weight": self.format}
        kernels = (
            *(trace(f, format=self.format) for f in (optics(self.format), transport)),
            trace(gather, format=formats),
        )
        return tuple(Pipeline(kernel, self._timing) for kernel in kernels)

    @property
    def model(self) -> Model:
        """A whole step, to the intensity `result_0` and the total `result_1`."""
        return _model(self.format)


@cache
def _model(format: Float) -> Model:
    def step(
        kappa: Any, source: Any, length: Any, weight: Any, intensity: Any, total: Any
    ) -> tuple[Any, Any]:
        onward, mean = transport(intensity, source, *optics(format)(kappa, length))
        return onward, gather(total, mean, weight)

    formats = dict.fromkeys(("kappa", "source", "length", "weight", "intensity"), format)
    return Model(to_circuit(trace(step, format=formats | {"total": TOTAL})))
