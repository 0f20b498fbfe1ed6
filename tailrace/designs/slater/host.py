"""From tuples to each device's arguments, and from its results to integrals.

The host sorts, makes the tables and scales. It multiplies no samples and adds nothing up.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tailrace import InputError
from tailrace.designs.slater import hydrogen
from tailrace.designs.slater.factored import PLACES
from tailrace.designs.slater.mesh import TUPLE, Array, Basis, Indices
from tailrace.designs.slater.presets import Preset
from tailrace.designs.slater.problem import COLUMNS, Inspector, Problem
from tailrace.designs.slater.schedule import in_order, schedule
from tailrace.designs.slater.tables import FIELDS, Table
from tailrace.kit import real_array

EXAMPLE = np.array(
    [(0, 0, 0, 0, 0), (0, 1, 1, 0, 0), (0, 20, 20, 0, 1), (20, 20, 20, 20, 2), (4, 45, 69, 22, 3)]
)
"""Tuples of the built-in basis: F0(1s,1s), G0(1s,2s), G1(1s,2p), F2(2p,2p), and one of four orbitals."""
_ROW_BYTES = 12
"""Of a column in a row of work: its number and its result. The density takes no more."""


class Share(NamedTuple):
    """Which tuples a device has, and where each one's result is."""

    tuples: Indices
    places: Indices


class Placement(NamedTuple):
    """Each integral is its result times a scale and a power of two."""

    shape: tuple[int, ...]
    shares: list[Share]
    scales: Array
    exponents: Indices


def prepare(
    preset: Preset,
    /,
    tuples: ArrayLike = EXAMPLE,
    *,
    orbitals: ArrayLike | None = None,
    radius: float = hydrogen.RADIUS,
    angular: ArrayLike | None = None,
    devices: int,
) -> tuple[list[tuple[Any, ...]], Placement]:
    """The Slater integral of each row (i1, i2, i3, i4, λ), by default over the built-in basis."""
    problem = Problem.built_in(radius) if orbitals is None else Problem.of(real_array(orbitals), radius)
    if angular is not None:
        problem = problem.with_angular(real_array(angular), lambda row: f"angular[{row}]")
    given, basis, inspect = real_array(tuples), problem.basis, Inspector(problem, preset.format)
    if given.shape[-1:] != (len(COLUMNS),):
        raise InputError(f"a tuple is {', '.join(COLUMNS)}, but the tuples have the shape {given.shape}")
    rows = inspect(given.reshape(-1, len(COLUMNS)), lambda row: f"tuples[{row}]")
    for pair in slice(0, 3, 2), slice(1, 4, 2):
        rows[:, pair].sort(axis=1)  # u1 u3 = u3 u1, and u2 u4 = u4 u2

    arguments, shares = [], []
    for own in np.array_split(in_order(rows, preset.held(basis.points)), devices):
        call, places = _call(preset, basis, inspect.tables, rows[own])
        arguments.append(call)
        shares.append(Share(own, places))
    orders, which = np.unique(rows[:, TUPLE], return_inverse=True)
    scales = np.array([inspect.tables[order].scale for order in orders])[which]
    return arguments, Placement(
        given.shape[:-1], shares, scales, basis.exponents[rows[:, :TUPLE]].sum(axis=1)
    )


def finish(results: Sequence[NDArray[Any]], placement: Placement) -> Array:
    """The integrals, in the order of the tuples."""
    values = np.empty(len(placement.scales))
    for own, share in zip(results, placement.shares, strict=True):
        values[share.tuples] = own.ravel()[share.places]
    return np.ldexp(values * placement.scales, placement.exponents).reshape(placement.shape)


def runs(preset: Preset, tuples: Indices, points: int) -> list[Indices]:
    """The numbers of the tuples, in parts whose Ys and results each fit the preset's share of memory."""
    ranking = np.lexsort((*np.sort(tuples[:, 1:TUPLE:2], axis=1).T, tuples[:, TUPLE]))
    keys = np.column_stack([np.sort(tuples[ranking, 1:TUPLE:2], axis=1), tuples[ranking, TUPLE]])
    is_new = np.diff(keys, axis=0, prepend=-1).any(axis=1) & (preset.format is None)
    sizes = _ROW_BYTES * (1 + preset.sweeps) + 8 * preset.width(points) * is_new
    return np.split(ranking, np.flatnonzero(np.diff(sizes.cumsum() // preset.run_bytes)) + 1)


def _call(
    preset: Preset, basis: Basis, tables: dict[int, Table], tuples: Indices
) -> tuple[tuple[Any, ...], Indices]:
    """A program's arguments, with only the orbitals and the tables that these tuples need."""
    (used, numbers), (orders, table) = (np.unique(x, return_inverse=True) for x in np.hsplit(tuples, [TUPLE]))
    rows = np.column_stack([numbers.reshape(-1, TUPLE), table.ravel()])
    width = preset.width(basis.points)
    u = np.pad(basis.scaled[used], [(0, 0), (1, width - 1 - basis.points)])
    records = np.reshape([tables[order].padded(width) for order in orders], (-1, 2, width - 1, FIELDS))
    records = records.swapaxes(0, 1)
    if preset.format:
        return (u, records, rows.astype(np.uint16)), np.arange(len(rows))
    inner, outer, offsets, places = schedule(rows, preset.sweeps, basis.points, preset.held(basis.points))
    both = np.roll([u, u[:, ::-1]], -1, axis=2)
    whole = np.rint(np.ldexp(both, PLACES)).astype(np.int32), records.astype(np.int32)
    work = inner.astype(np.uint16), outer.astype(np.uint32), offsets.astype(np.uint8)
    return (*whole, *work, basis.points), places
