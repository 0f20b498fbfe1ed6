"""Constant-potential electrodes by Ewald summation, in binary64 and in MetalWalls' convention.

Units are atomic. An electrode atom is a Gaussian of density ∝ exp(−η² r²), and the electrolyte is point
charges. Work goes in blocks, so memory grows with the number of atoms and of modes, never with their product.
"""

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.special import erf, erfc

Array = NDArray[np.float64]
Waves = NDArray[np.complex128]

_TILE = 192  # atoms along each side of a block of pairs, which then stays in the processor's cache
_LAYERS_AT_ONCE = 64
_FAR = 6  # from α|z| = 6 on, a sheet of charge has the potential of a plane to the last bit
_ATOMS_KEPT = 4096  # up to here the pair terms are kept between products, in at most 70 MB


class Electrodes:
    """The matrix A of these atoms, and the potential that point charges raise on them.

    `widths` holds each atom's η. The first `periodic_axes` (2 or 3) edges of `box` are periodic.
    """

    def __init__(
        self,
        positions: Array,
        widths: Array,
        *,
        box: tuple[float, float, float],
        periodic_axes: int,
        cutoff: float,
        real_tolerance: float,
        mode_tolerance: float,
    ) -> None:
        self._positions = positions
        self._widths = widths
        self._box = box
        self._periodic_axes = periodic_axes
        self._cutoff = cutoff
        self._alpha = math.sqrt(-math.log(cutoff * real_tolerance)) / cutoff
        self._modes = _ModeSum(box, periodic_axes, self._alpha, mode_tolerance)

    def product(self, charges: Array) -> Array:
        """A·Q: the potential on each atom of these electrode charges, its own included."""
        result = self._modes.potential(self._positions, self._positions, charges)
        blocks = self._kept_blocks if len(charges) <= _ATOMS_KEPT else self._upper_blocks()
        for rows, columns, block in blocks:
            result[rows] += block @ charges[columns]
            if rows != columns:
                result[columns] += charges[rows] @ block
        return result

    def potential(self, positions: Array, charges: Array) -> Array:
        """φ: the potential on each atom of these point charges."""
        result = self._modes.potential(self._positions, positions, charges)
        for rows in _slices(len(result), _TILE):
            for columns in _slices(len(charges), _TILE):
                block = self._pairs(self._positions[rows], positions[columns], self._widths[rows, None])
                result[rows] += block @ charges[columns]
        return result

    @cached_property
    def _kept_blocks(self) -> list[tuple[slice, slice, Array]]:
        return list(self._upper_blocks())

    def _upper_blocks(self) -> Iterator[tuple[slice, slice, Array]]:
        """The pair terms of A, on and above its diagonal."""
        tiles = _slices(len(self._positions), _TILE)
        for index, rows in enumerate(tiles):
            for columns in tiles[index:]:
                widths = 1 / np.sqrt(self._widths[rows, None] ** -2 + self._widths[columns] ** -2)
                yield rows, columns, self._pairs(self._positions[rows], self._positions[columns], widths)

    def _pairs(self, targets: Array, sources: Array, widths: Array) -> Array:
        """The short-range term and, in 2D, the term of zero in-plane wave vector: [targets, sources]."""
        alpha, area = self._alpha, self._box[0] * self._box[1]
        z = sources[:, 2] - targets[:, 2, None]
        if self._periodic_axes == 2 and np.abs(z).min() > max(self._cutoff, _FAR / alpha):
            return -2 * math.pi / area * np.abs(z)

        x, y = (sources[:, axis] - targets[:, axis, None] for axis in range(2))
        for separation, edge in zip((x, y, z), self._box[: self._periodic_axes], strict=False):
            separation -= edge * np.floor(separation / edge + 0.5)
        squared = x * x + y * y + z * z

        near = squared < self._cutoff**2
        r, eta = np.sqrt(squared[near]), np.broadcast_to(widths, near.shape)[near]
        at_zero = 2 * (eta - alpha) / math.sqrt(math.pi)  # for an atom with itself, this is the self term
        terms = np.zeros(near.shape)
        terms[near] = np.divide(erfc(alpha * r) - erfc(eta * r), r, out=at_zero, where=r > 0)

        if self._periodic_axes == 2:
            sheet = math.sqrt(math.pi) / alpha * np.exp(-((alpha * z) ** 2)) + math.pi * z * erf(alpha * z)
            terms -= 2 / area * sheet
        return terms


class _ModeSum:
    """Σ w(k) Σ q cos k·(target − source), over one of each pair ±k.

    The modes fill a box [kx, ky, kz], with weight zero where one is left out. A wave is the product of one
    along each axis, so sums over atoms are matrix products, and atoms at one height share the last factor.
    The many small products use `einsum`: waking BLAS's threads for each takes far longer on a busy machine.
    """

    def __init__(
        self, box: tuple[float, float, float], periodic_axes: int, alpha: float, tolerance: float
    ) -> None:
        limit = -4 * alpha**2 * math.log(tolerance)
        lasts = [math.floor(math.sqrt(limit) * edge / math.tau) for edge in box]
        kx, ky, kz = (math.tau / edge * np.arange(-n, n + 1) for n, edge in zip(lasts, box, strict=True))
        self._kx, self._ky, self._kz = kx[kx >= 0], ky, kz

        kx, ky, kz = np.ix_(self._kx, self._ky, self._kz)
        squared = kx**2 + ky**2 + kz**2
        kept = (squared < limit) & ((kx > 0) | (ky > 0) | ((ky == 0) & (kz > 0) & (periodic_axes == 3)))
        gaussian = 8 * math.pi / math.prod(box) * np.exp(-squared / (4 * alpha**2))
        self._weights = np.divide(gaussian, squared, out=np.zeros_like(squared), where=kept)

    def potential(self, targets: Array, sources: Array, charges: Array) -> Array:
        structure = np.zeros(self._weights.shape, complex)
        for layers, along_z in self._layers(sources):
            sheets = []
            for atoms in layers:
                along_x, along_y = self._in_plane(sources[atoms])
                sheets.append(np.einsum("ax,ay->xy", charges[atoms, None] * along_x, along_y))
            structure += np.tensordot(sheets, along_z, axes=(0, 0))
        amplitudes = self._weights * structure.conj()

        result = np.empty(len(targets))
        for layers, along_z in self._layers(targets):
            for atoms, sheet in zip(layers, np.tensordot(along_z, amplitudes, axes=(1, 2)), strict=True):
                along_x, along_y = self._in_plane(targets[atoms])
                result[atoms] = np.sum(np.einsum("ay,xy->ax", along_y, sheet) * along_x, axis=1).real
        return result

    def _layers(self, positions: Array) -> Iterator[tuple[list[NDArray[np.intp]], Waves]]:
        """Groups of atoms at one height, a few at a time, with their waves along z: [layers, kz]."""
        order = np.argsort(positions[:, 2])
        levels = np.split(order, np.flatnonzero(np.diff(positions[order, 2])) + 1)
        layers = [level[tile] for level in levels for tile in _slices(len(level), _TILE)]
        for batch in _slices(len(layers), _LAYERS_AT_ONCE):
            heights = [positions[atoms[0], 2] for atoms in layers[batch]]
            yield layers[batch], np.exp(1j * np.outer(heights, self._kz))

    def _in_plane(self, positions: Array) -> tuple[Waves, Waves]:
        return np.exp(1j * positions[:, :1] * self._kx), np.exp(1j * positions[:, 1:2] * self._ky)


def _slices(length: int, size: int) -> list[slice]:
    return [slice(start, start + size) for start in range(0, length, size)]
