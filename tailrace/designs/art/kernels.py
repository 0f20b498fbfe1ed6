"""The transfer equation over one segment, in three kernels.

A ray's next step waits only for `transport`, which is therefore as short as it can be.
"""

import math
from dataclasses import replace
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
"""The greatest precision of the tables of `optics`, in bits."""
THICKEST = 2.0**32
"""The largest optical depth of a cell."""
RANGE_BITS = 100
"""A segment lets through at least 2**-RANGE_BITS of a ray, and above that its share is accurate."""
_BLOCK_RAM_DISCOUNT = 6


@cache
def optics(format: Float) -> Function:
    """The weights of S - I in the intensity at the segment's end, and in its mean.

    A thin segment starts from I, and adds the shares w = 1 - exp(-τ) and 1 - w/τ. A thick one starts from S,
    and takes off exp(-τ) and w/τ, so its weights are negative. Either way nothing cancels, and the results
    keep their relative accuracy however bright the ray. The thin weights vanish with τ, so each is a table
    times min(τ, 1).
    """

    def table(thin: Function, thick: Function, largest: float) -> Function:
        error = 2.0 ** -min(format.fraction_bits, TABLE_BITS)
        return tabulate(
            lambda t: np.where(t < 1, thin(t) / t, thick(t)),
            domain=(0, largest),
            error=error,
            relative=True,
            clamp=True,
        )

    at_end = table(lambda t: -np.expm1(-t), lambda t: np.exp(-t), math.ceil(RANGE_BITS * math.log(2)))
    on_average = table(lambda t: 1 + np.expm1(-t) / t, lambda t: -np.expm1(-t) / t, 2 * THICKEST)

    def optics(kappa: Any, length: Any) -> tuple[Any, Any]:
        tau = abs(kappa * length)
        factor = np.where(tau < 1, tau, -1)
        return factor * at_end(tau), factor * on_average(tau)

    return optics


def transport(intensity: Any, source: Any, at_end: Any, on_average: Any) -> tuple[Any, Any]:
    """The intensity at the segment's end, and its mean. None is negative, and `abs` says so for free."""
    intensity, source = abs(intensity), abs(source)
    start, gap = np.where(np.signbit(at_end), source, intensity), source - intensity
    return abs(start + gap * at_end), abs(start + gap * on_average)


def gather(total: Any, mean: Any, weight: Any) -> Any:
    """A cell's total with one more segment."""
    return total + cast(abs(mean * weight), TOTAL)


class Kernels:
    """The three kernels, in one format for one part."""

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
        # The design runs out of LUTs long before block RAM, so its tables take that at a lower price.
        part, family = self._timing.part, self._timing.family
        part = replace(part, family=replace(family, bram_area=family.bram_area // _BLOCK_RAM_DISCOUNT))
        return tuple(Pipeline(kernel, replace(self._timing, part=part)) for kernel in kernels)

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
