"""A user's file of orbitals: which way its functions run, whether one of them is r, and where they end."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.integrate import simpson

from tailrace.cores.errors import InputError
from tailrace.designs.slater import hydrogen
from tailrace.designs.slater.mesh import Array
from tailrace.designs.slater.problem import MOST_SAMPLES, Problem, check_radius, check_size, starts_at_zero
from tailrace.files.arrays import is_numpy, read_array
from tailrace.files.columns import open_table

_MESH = "r|radius|x|mesh|grid"
_ROUNDING = 1.1e-3  # relative, of two numbers with four digits


def read_orbitals(path: Path, radius: float | None, has_mesh: bool | None = None) -> Problem:
    """A function in each row or each column. `has_mesh` says whether the first is r, if the user knows."""
    if radius is not None:
        check_radius(radius)
    if is_numpy(path):
        array = read_array(path, 8 * MOST_SAMPLES)
        check_size(array, str(path))
        table, at = np.array(array, np.float64, ndmin=2), None
    else:
        table, at = _read_text(path)
    functions = table.T if at is not None else _by_function(path, table)
    if has_mesh is not None:
        at = (at or 0) if has_mesh else None
    elif at is None and np.isfinite(functions).all():
        at = _find_mesh(path, functions, radius)
    if at is not None:
        radius, functions = _mesh_radius(path, functions[at], radius), np.delete(functions, at, axis=0)
    problem = Problem.of(functions, hydrogen.RADIUS if radius is None else radius, str(path))
    for row in np.flatnonzero(~starts_at_zero(functions))[:1]:
        raise InputError(
            f"{path}: orbital {row} starts with {functions[row, 0]:g}, but must be zero at r = 0; give "
            "u = r R(r), on an even mesh that starts there"
        )
    for row in np.flatnonzero(_starts_geometrically(functions))[:1]:
        raise InputError(
            f"{path}: orbital {row} grows by a constant factor from its first point, as on a logarithmic "
            "mesh; interpolate the orbitals onto an even mesh from r = 0"
        )
    if radius is None and abs((norm := _norms(functions, hydrogen.RADIUS).max()) - 1) > 1e-4:
        fitting = f", but would be up to {hydrogen.RADIUS / norm:.4g}" if norm else ""
        raise InputError(
            f"{path} does not say where its mesh ends, and its orbitals are not normalised up to the "
            f"default of {hydrogen.RADIUS:g}{fitting}; give --radius"
        )
    return problem


def _read_text(path: Path) -> tuple[Array, int | None]:
    """The table without pandas' index, and the column that is headed as the mesh."""
    with open_table(path, [_MESH]) as table:
        values, lines = table.read(range(table.width), most := MOST_SAMPLES // table.width)
        at = table.find("r") if "r" in table.headings else table.find(_MESH)
    if len(lines) > most:
        raise InputError(f"{path} has more than the limit of {MOST_SAMPLES:,} values")
    for row, column in np.argwhere(~np.isfinite(values))[:1]:
        raise InputError(
            f"{path}, line {lines[row]}: column {column + 1} is {values[row, column]}; it must be finite"
        )
    if table.headings[:1] in ([""], ["i"], ["index"]) and (np.diff(values[:, 0]) == 1).all():
        return values[:, 1:], at and at - 1
    return values, at


def _by_function(path: Path, table: Array) -> Array:
    """Orbitals vanish at r = 0, which tells rows from columns."""
    if 1 in table.shape:
        return table.reshape(1, -1)
    in_rows, in_columns = starts_at_zero(table).all(), starts_at_zero(table.T).all()
    if in_rows and in_columns and not is_numpy(path):
        raise InputError(
            f"the first row and the first column of {path} are both zero, so its functions may run either "
            "way; save it as .npy, with a function in each row"
        )
    if not in_rows and not in_columns:  # it will be refused, and the longer side gives the better message
        in_rows = table.shape[0] <= table.shape[1]
    return table if in_rows else table.T


def _find_mesh(path: Path, functions: Array, radius: float | None) -> int | None:
    """A mesh rises, at least as fast at its end as on average, and is no normalised orbital."""
    if len(functions) < 2 or functions.shape[1] < 3:
        return None
    for at in 0, len(functions) - 1:
        r, tail = functions[at], max(1, functions.shape[1] // 10)
        if r[0] < 0 or r[-1] <= r[0] or (np.diff(r) < 0).any():
            continue
        is_steep = (r[-1] - r[-1 - tail]) / tail > 0.9 * (r[-1] - r[0]) / (len(r) - 1)
        if not is_steep and not (radius and abs(r[-1] / radius - 1) <= _ROUNDING):
            continue
        if abs(_norms(r, radius or hydrogen.RADIUS) - 1) < 1e-2:
            continue
        if (np.abs(simpson(np.delete(functions, at, axis=0) ** 2, x=r) - 1) < 1e-2).any():
            return at
        raise InputError(
            f"the {'last' if at else 'first'} function of {path} looks like the mesh, up to {r[-1]:g}; "
            f"{'move it to the front and ' * bool(at)}give --mesh if it is, and --no-mesh if it is an orbital"
        )
    return None


def _mesh_radius(path: Path, r: Array, radius: float | None) -> float:
    even = np.linspace(0, r[-1], len(r))
    for at in np.flatnonzero(~(np.abs(r - even) <= _ROUNDING * even + r[-1] / len(r) / 20))[:1]:
        raise InputError(
            f"the mesh of {path} is not even from r = 0: its point {at} is at {r[at]:g}, not {even[at]:g}; "
            "interpolate the orbitals onto an even mesh with an odd number of points"
        )
    if radius is not None and abs(r[-1] - radius) > _ROUNDING * radius:
        raise InputError(f"the mesh of {path} ends at {r[-1]:g}, but --radius is {radius:g}; leave that out")
    return float(r[-1]) if radius is None else radius


def _starts_geometrically(functions: Array) -> NDArray[np.bool_]:
    """Flags the rows whose first values grow by a constant ratio, as on a logarithmic mesh."""
    with np.errstate(divide="ignore", invalid="ignore"):
        ratios = functions[:, 1:6] / functions[:, :-1][:, :5]
        return np.asarray((ratios > 1).all(axis=1) & (np.abs(ratios / ratios[:, :1] - 1) < 0.01).all(axis=1))


def _norms(functions: Array, radius: float) -> Array:
    """∫u² dr on an even mesh."""
    with np.errstate(over="ignore", invalid="ignore"):
        return np.asarray(simpson(functions**2, dx=radius / (functions.shape[-1] - 1)))
