"""The product A·Q on the device: the charges go to both fixed-point engines at once, and their sums return.

Vectors have the pair engine's order, with its padding. The Fourier engine's script gathers and scatters.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tailrace.designs.supercap.solver import TINY
from tailrace.designs.supercap.system import Array, Integers
from tailrace.designs.supercap.tabulated import CHARGE
from tailrace.kit.chains import Script, Transform

_LARGEST_CHARGE = 2.0**CHARGE.fraction_bits - 1
_LARGEST_TOTAL = 2.0 ** (Transform.charge_bits - 1) * (1 - 2.0**-16)


class EngineWork(NamedTuple):
    """One engine's part of a potential. A sum times `scale`, and times the charges' unit, is a potential.

    The script writes an atom's sum in parts, to as many `planes`.
    """

    script: Script
    planes: int
    scale: float


class EwaldSum(NamedTuple):
    """The pairs within the cutoff, the modes, and each atom's own term, for that many `sources`.

    A call of the engines takes a predicted `first_cycles`, and later ones `later_cycles`.
    """

    near: EngineWork
    far: EngineWork
    self_terms: Array
    sources: int
    first_cycles: int
    later_cycles: int


class Quantised(NamedTuple):
    """Charges as multiples of a unit."""

    integers: Integers
    unit: Any


def quantise(charges: Array, largest: Any, count: int) -> tuple[Quantised, Quantised]:
    """For the pair engine, which bounds each of that many; and the Fourier engine, which bounds their sum."""
    inverse = 1 / largest
    near = np.rint(charges * (inverse * _LARGEST_CHARGE)).astype(np.int64)
    far = np.rint(charges * (inverse * (_LARGEST_TOTAL / count))).astype(np.int64)
    near_unit, far_unit = largest * (1 / _LARGEST_CHARGE), largest * (count / _LARGEST_TOTAL)
    return Quantised(near, near_unit), Quantised(far, far_unit)


class Multiplier:
    """From Q and its largest magnitude to A·Q and its own. Only its first call loads the engines.

    `busy` has the cycles for which each of them has worked.
    """

    def __init__(self, chains: Callable[..., Any], matrix: EwaldSum) -> None:
        self.chains, self.matrix, self.is_loaded, self.busy = chains, matrix, False, (0, 0)
        self.near_sums = np.zeros((matrix.near.planes, len(matrix.self_terms)), np.int64)
        self.far_sums = np.zeros((matrix.far.planes, len(matrix.self_terms)), np.int64)

    def __call__(self, charges: Array, largest: Any) -> tuple[Array, Any]:
        matrix = self.matrix
        near, far = quantise(charges, largest, matrix.sources)
        self.busy = self.chains(
            *self._script(matrix.near.script), near.integers, self.near_sums,
            *self._script(matrix.far.script), far.integers, self.far_sums,
            matrix.later_cycles if self.is_loaded else matrix.first_cycles,
        )  # fmt: skip
        self.is_loaded = True
        pairs = _merged(self.near_sums) * (matrix.near.scale * near.unit)
        modes = _merged(self.far_sums) * (matrix.far.scale * far.unit)
        image = pairs + modes + matrix.self_terms * charges
        return image, np.abs(image).max(initial=TINY)

    def _script(self, script: Script) -> tuple[Any, ...]:
        return script.words, script.resume if self.is_loaded else 0, len(script.words)


def _merged(sums: Integers) -> Integers:
    """The planes, added up in the first."""
    for plane in range(1, len(sums)):
        sums[0] += sums[plane]
    return np.asarray(sums[0])
