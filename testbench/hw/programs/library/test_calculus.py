import numpy as np

from testbench.hw.programs.library.judge import agree, cases, normal

A, X = normal(4, 5), np.cumsum(np.abs(normal(5)))
MODES = ("full", "same", "valid")


@cases(
    *[(lambda a, b, n: np.linspace(a, b, n, retstep=True), 0.1, 7, n) for n in (-1, 0, 1, 13)],
    (lambda a, b: (np.linspace(a, b, 9, False), np.linspace(a, b, 9, dtype=np.int32)), np.float32(-3.3), 7),
    (lambda a, b: np.linspace(a, b, 7), 0.0, 1e-323),
    (lambda a: np.linspace(a[0], a[1], 3, axis=-1), A),
    (lambda a: (np.diff(a), np.diff(a, 2, axis=0), np.diff(a > 0), np.diff(a, prepend=0, append=a)), A),
    (lambda a, h: (np.gradient(a), np.gradient(a, h, axis=0, edge_order=2)), A, 0.3),
    (lambda a, x: (np.gradient(a, 2, x), np.gradient(a, x, axis=1, edge_order=2)), A, X),
    (lambda a: np.gradient(a), X[:1]),
    (lambda p, a: (np.polyval(p, a), np.polyval([1, 2], a[0, 0])), X, A),
    (
        lambda a: (
            np.isclose(a, a[::-1]),
            np.allclose(a, a, equal_nan=True),
            np.array_equal(a, a),
            np.array_equal(a, a[1:]),
            np.nan_to_num(a, neginf=-1),
        ),
        np.float32([1, np.inf, np.nan, -np.inf, 1.000001]),
    ),
)
def test_bit_for_bit(engine, function, args):
    agree(engine, function, args)


@cases(
    (lambda a, x: (np.trapezoid(a), np.trapezoid(a, x), np.trapezoid(a, dx=0.1, axis=0)), A, X),
    *[
        (lambda a, v: [np.convolve(a, v, mode) for mode in MODES], normal(m), normal(n))
        for m, n in ((7, 4), (4, 7), (3, 6), (1, 1), (0, 2))
    ],
    *[
        (lambda a, v: [np.correlate(a, v, mode) for mode in MODES], normal(m), normal(n, dtype=complex))
        for m, n in ((7, 4), (4, 7), (3, 6), (4, 4))
    ],
    (lambda a: np.convolve(a, a), np.int8([100, 7, -3])),
    (lambda x: (np.sinc(x - x[0]), np.logspace(0, x[0], 4)), X),
)
def test_to_rounding(engine, function, args):
    agree(engine, function, args, ulps=16)
