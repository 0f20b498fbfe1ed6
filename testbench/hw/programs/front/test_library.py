"""The library's short functions compile, and agree with NumPy, SciPy and Python."""

import math

import numpy as np
import scipy.special

from testbench.hw.programs.front.judge import agrees, floats


def test_editing():
    def edits(a, m, k):
        np.putmask(m, m > 1, 0)
        moved = np.insert(a, k, [7, 8]), np.delete(a, k), np.delete(m, [0], 1), np.rot90(m, -1)
        pieces = np.piecewise(a, [a < 0], [-1, lambda x: 2 * x]), np.choose(a > 0, [a, -a]), np.isin(a, a[:1])
        return (
            np.apply_along_axis(lambda x: x[::-1] * x[0], 0, m),
            np.apply_along_axis(np.max, 1, m),
            moved,
            pieces,
            np.block([[m, m], [-m, m]]),
            m[np.triu_indices(len(m), 1)],
            m[np.diag_indices_from(m)],
        )

    agrees(edits, (floats(4), floats(3, 3), 1), (floats(2), floats(1, 1), -2))


def test_pythons_numbers():
    def whole(n, x):
        return math.gcd(n, -12), math.isqrt(n), math.factorial(n % 21), n.bit_length(), math.isclose(x, n)

    agrees(whole, (18, 18 + 1e-9), (0, 1.0), (2**63 - 1, math.inf), (24, math.nan))


def test_reductions_without_nan_and_powers():
    def reduced(a, n):
        return np.nansum(a), np.nanmean(a, 0), np.nanstd(a), np.linalg.matrix_power(np.nan_to_num(a), n)

    holed = np.where(np.eye(3), np.nan, floats(3, 3))
    agrees(reduced, (holed, 5), (floats(2, 2), 0), tolerance=1e-13)


def test_windows_and_softmax():
    def formulas(a):
        windows = np.hanning(len(a)), np.hamming(len(a)), np.blackman(len(a))
        return windows, scipy.special.softmax(a, 1), scipy.special.logsumexp(a), scipy.special.logsumexp(a, 0)

    agrees(formulas, (floats(5, 2),), (floats(1, 1),), tolerance=1e-13)
