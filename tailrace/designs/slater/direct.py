"""The published architectures, in which each integral is taken from start to end.

An integral is linear in the two parts of Y, so each sweep adds its own terms as it goes, and Y is never
stored. `u` has the orbitals with zeros at both ends, and `tables` a record for each direction, λ and step.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

import tailrace as tr
from tailrace.designs.slater.mesh import Array, Indices
from tailrace.kit import Format

OUTWARD, INWARD = 0, 1


def direct(numbers: Format, sums: Format, *, is_side_by_side: bool) -> Callable[..., Array]:
    """The program, with products in the format of `numbers` and running sums in that of `sums`.

    In fixed point the sums are scaled down as the powers of r grow, by each record's `keep`.
    """
    is_scaled = isinstance(numbers, tr.Fixed)

    def step(orbitals: Any, record: Array, k: int, state: Any) -> tuple[Any, Any]:
        """A sweep's term of the outer sum at k. Its sums at even and at odd points take turns."""
        (u1, u2, u3, u4), (w0, w1, w2, w3, outer, keep), (b0, b1, b2, older, old) = orbitals, record, state
        b3 = tr.cast(u2[k + 1] * u4[k + 1], numbers)
        gain = (w0 * b0 + w1 * b1) + (w2 * b2 + w3 * b3)
        total = tr.cast((keep * older if is_scaled else older) + gain, sums)
        y = outer * (total if is_scaled else tr.cast(total, numbers))
        return u1[k] * u3[k] * y, (b1, b2, b3, old, total)

    def sweeps(u: Array, tables: Array, row: Indices, directions: list[int], integral: Any) -> Any:
        """Adds the terms of those directions, side by side."""
        orbitals, table = [u[i] for i in row[:4]], tables[:, row[4]]
        ahead = {OUTWARD: orbitals, INWARD: [x[::-1] for x in orbitals]}
        states = [(tr.cast(0.0, numbers),) * 3 + (tr.cast(0.0, sums),) * 2 for _ in directions]
        for k in range(u.shape[1] - 1):
            steps = [
                step(ahead[x], table[x, k], k, state) for x, state in zip(directions, states, strict=True)
            ]
            states = [state for _, state in steps]
            integral += steps[0][0] + steps[1][0] if is_side_by_side else steps[0][0]
        return integral

    def slater(u: Array, tables: Array, tuples: Indices) -> Array:
        """A row of `tuples` is i1, i2, i3, i4 and the number of a table."""
        assert len(tables) == 2 and tables.shape[2] == u.shape[1] - 1
        results = np.zeros(len(tuples))
        for directions in [[OUTWARD, INWARD]] if is_side_by_side else [[OUTWARD], [INWARD]]:
            for t, row in enumerate(tuples):
                results[t] = sweeps(u, tables, row, directions, results[t])
        return results

    return slater
