"""The flux of point sources as a direct sum, and the exact answers that it is checked against.

Cell [i, j, k] has its centre at (i + 0.5, j + 0.5, k + 0.5) dx, and outside the mesh is vacuum.
"""

import functools
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.integrate import dblquad

Reals: TypeAlias = NDArray[np.float64]


def point_flux(kappa: Reals, dx: float, positions: Reals, luminosities: Reals) -> Reals:
    """The sum of L exp(-tau) / (4 pi d²) at the cells' centres, indexed like `kappa` by [x, y, z, frequency].

    Positions are [source, axis], and luminosities [source, frequency].
    """
    flux = np.zeros(kappa.shape)
    for position, spectrum in zip(positions, luminosities, strict=True):
        for plane, centres in zip(flux, _centres(kappa.shape[:3]), strict=True):
            depths = _depths(kappa, centres.reshape(-1, 3), position / dx).reshape(plane.shape) * dx
            plane += spectrum * np.exp(-depths) * _dilution(centres, position / dx)[..., None] / dx**2
    return flux


def uniform(shape: tuple[int, ...], kappa: float, position: ArrayLike) -> Reals:
    """The flux of a unit source inside a uniform gas, with dx = 1."""
    centres, source = _centres(shape), np.asarray(position, np.float64)
    flux: Reals = np.exp(-kappa * np.linalg.norm(centres - source, axis=-1)) * _dilution(centres, source)
    return flux


def chords(shape: tuple[int, ...], position: ArrayLike, low: ArrayLike, high: ArrayLike) -> Reals:
    """How much of the way from each cell's centre to the source lies in the box between two corners."""
    centres = _centres(shape)
    ways = np.asarray(position) - centres
    with np.errstate(divide="ignore"):
        faces = np.array([(np.asarray(corner) - centres) / ways for corner in (low, high)])
    enter, leave = faces.min(axis=0).max(axis=-1).clip(0, 1), faces.max(axis=0).min(axis=-1).clip(0, 1)
    lengths: Reals = np.maximum(leave - enter, 0) * np.linalg.norm(ways, axis=-1)
    return lengths


def stromgren_front(time: float, photons: float, density: float, recombination: float) -> float:
    """The radius of a sharp ionisation front in uniform hydrogen, around a source of `photons` a second."""
    volume = photons / (recombination * density**2) * -np.expm1(-time * recombination * density)
    return float(np.cbrt(3 * volume / (4 * np.pi)))


def _centres(shape: tuple[int, ...]) -> Reals:
    return np.moveaxis(np.indices(shape) + 0.5, 0, -1).astype(np.float64)


def _dilution(centres: Reals, source: Reals) -> Reals:
    """1 / (4 pi d²), but no more than its mean over a cell with the source at its centre."""
    squares = ((centres - source) ** 2).sum(axis=-1)
    dilution: Reals = 1 / (4 * np.pi * np.maximum(squares, 1 / _mean_inverse_square()))
    return dilution


@functools.cache
def _mean_inverse_square() -> float:
    """Over the unit cube, from its centre: six pyramids, each integrated along its rays."""
    return float(3 * dblquad(lambda y, x: 1 / (x * x + y * y + 0.25), -0.5, 0.5, -0.5, 0.5, epsabs=1e-13)[0])


def _depths(kappa: Reals, starts: Reals, source: Reals) -> Reals:
    """Cuts each ray at every plane of the mesh, and looks up the cell around the middle of each piece."""
    shape, ways = kappa.shape[:3], source - starts
    with np.errstate(divide="ignore", over="ignore"):
        planes = [
            (np.arange(size + 1) - starts[:, [axis]]) / ways[:, [axis]] for axis, size in enumerate(shape)
        ]
    cuts = np.sort(np.hstack([*planes, np.tile([0, 1], (len(starts), 1))]).clip(0, 1))
    middles = starts[:, None] + (cuts[:, 1:] + cuts[:, :-1])[..., None] / 2 * ways[:, None]
    inside = ((middles >= 0) & (middles < shape)).all(axis=-1)
    x, y, z = np.moveaxis(np.where(inside[..., None], middles, 0).astype(np.int64), -1, 0)
    lengths = inside * np.diff(cuts) * np.linalg.norm(ways, axis=-1, keepdims=True)
    depths: Reals = (kappa[x, y, z] * lengths[..., None]).sum(axis=1)
    return depths
