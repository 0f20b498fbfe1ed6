"""The potential of a few charges in a grounded box: conjugate gradient on a sparse Poisson matrix."""

import numpy as np
import scipy.sparse

import tailrace as tr


def conjugate_gradient(a, b, tolerance):
    x = np.zeros_like(b)
    r = b.copy()
    p = r.copy()
    rr = r @ r
    iterations = 0
    while rr > tolerance**2:
        ap = a @ p
        alpha = rr / (p @ ap)
        x += alpha * p
        r -= alpha * ap
        rr, old = r @ r, rr
        p = r + rr / old * p
        iterations += 1
    return x, iterations


def arguments(side=128):
    line = scipy.sparse.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(side, side))
    charge = np.zeros((side, side))
    charge[side // 3, side // 4] = charge[2 * side // 3, 3 * side // 4] = 1
    charge[2 * side // 3, side // 3] = -1
    return scipy.sparse.kronsum(line, line, format="csr"), charge.ravel(), 1e-9


if __name__ == "__main__":
    a, b, tolerance = arguments()
    solver = tr.program(conjugate_gradient, a, b, tolerance)
    x, iterations = solver.model(a, b, tolerance)
    print(f"{len(b):,} unknowns, {iterations} iterations, residual {np.linalg.norm(a @ x - b):.1e}")
