import numpy as np

from testbench.hw.programs.library.judge import agree, cases, normal

ON_EDGES = np.r_[np.linspace(0.1, 0.8, 50), np.nextafter(np.linspace(0.1, 0.8, 50), 0), np.nan]
COUNTS = np.array([3, 0, 3, 7])


@cases(
    (lambda a: (np.histogram(a, 49, (0.1, 0.8)), np.histogram(a[:50], 7)), ON_EDGES),
    (lambda a: (np.histogram(a, 49, (0.1, 0.8)), np.histogram(a[:50], 7)), ON_EDGES.astype(np.float32)),
    *[
        (lambda a, n: np.histogram(a, n), a, n)
        for a, n in ((COUNTS, 7), (COUNTS[:1], 2), (COUNTS[:0], 2), (COUNTS, 0), (ON_EDGES, 3))
    ],
    (
        lambda a, edges: (np.histogram(a, edges), np.digitize(a, edges), np.digitize(a, edges[::-1], True)),
        ON_EDGES,
        np.array([0.2, 0.3, 0.3, 0.8]),
    ),
    *[(lambda x: (np.bincount(x), np.bincount(x, minlength=9)), x) for x in (COUNTS, COUNTS[:0], -COUNTS)],
)
def test_bit_for_bit(engine, function, args):
    agree(engine, function, args)


@cases(
    (lambda a, w: np.histogram(a, 5, weights=w), normal(6, 7), normal(6, 7, dtype=np.float32)),
    (lambda a, x: (np.histogram(a, 4, density=True), np.bincount(x, a[:4])), normal(30), COUNTS),
)
def test_to_rounding(engine, function, args):
    agree(engine, function, args, ulps=8)
