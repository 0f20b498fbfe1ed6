"""The design `spgemm`: its hardware with its host program."""

from functools import partial
from typing import Any

import numpy as np

from tailrace.designs import Check
from tailrace.designs.spgemm.accelerator import multiply
from tailrace.designs.spgemm.factors import Factors
from tailrace.designs.spgemm.hardware import SpgemmHardware
from tailrace.designs.spgemm.matrices import Entries, Matrix, as_matrix
from tailrace.designs.spgemm.presets import PRESETS, configure
from tailrace.designs.spgemm.scaling import BINARY64, in_range
from tailrace.golden import spgemm as golden
from tailrace.hw.hardware import Host

__all__ = ["PRESETS", "Spgemm", "build", "check", "product"]


class Spgemm(SpgemmHardware):
    """Multiplies sparse or dense matrices A and B, and returns CSR. B defaults to A, or to A's transpose."""

    def compute(self, host: Host, /, a: Any = None, b: Any = None) -> Matrix:
        return product(host, Factors.of(a, b)).tocsr()


def product(host: Host | None, factors: Factors) -> Entries:
    """Multiplies the factors on the host's hardware or, without a host, with SciPy in binary64."""
    factors.check_size()
    if host is None:
        return factors.restore(in_range(golden.product, factors, BINARY64))
    assert isinstance(host.hardware, SpgemmHardware)
    return factors.restore(in_range(partial(multiply, host), factors, host.hardware.format))


def build(preset: str = "small", **options: Any) -> Spgemm:
    """The preset's hardware, as `configure` changes it."""
    return Spgemm(configure(preset, **options))


def check(host: Host) -> list[Check]:
    """A few random rows, some of them empty, and one that takes two chunks."""
    hardware, rng = host.hardware, np.random.default_rng(0)
    assert isinstance(hardware, Spgemm)
    shapes = (7, 6), (6, hardware.plan.entries.per_chunk + 5)
    a, b = (
        rng.uniform(0.5, 1, shape) * (rng.random(shape) < share)
        for shape, share in zip(shapes, (0.5, 0.08), strict=True)
    )
    a[1], a[2, 0], b[0], b[3] = 0, 1, 0.5, 0
    a, b = as_matrix(a, "A"), as_matrix(b, "B")
    bound = 8 * 2.0 ** -min(hardware.format.precision, 52)
    return [Check("product", golden.error(multiply(host, a, b), a, b), bound)]
