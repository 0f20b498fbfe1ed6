import numpy as np

from testbench.hw.programs.library.judge import agree, cases, normal

TIES = np.array([2, np.nan, -0.0, 0, np.inf, 2, -0.0, np.nan, -np.inf, 0, 1])
XP = np.array([-1, 0, 0, 0.5, 2, 3, 4])


@cases(
    *[(lambda a: (np.sort(a), np.argsort(a)), normal(n)) for n in (0, 1, 2, 16, 37)],
    (lambda a: (np.sort(a, kind="stable"), np.argsort(a, stable=True)), TIES),
    (
        lambda a: (np.sort(a, 0), np.sort(a, None), np.argsort(a > 0, 1, "stable")),
        (9 * normal(5, 6)).astype(np.int8),
    ),
    (lambda a: np.unique(a, return_counts=True), TIES + 1),
    *[
        (
            lambda a, v: (np.searchsorted(a, v), np.searchsorted(a, v, "right"), np.searchsorted(a, v[0])),
            np.sort(TIES[:n]),
            TIES,
        )
        for n in (0, 1, 8, 11)
    ],
    *[
        (
            lambda x, xp, fp: (np.interp(x, xp, fp), np.interp(x[0], xp, fp, -5, 5)),
            np.r_[TIES, 4, 2 * normal(20)],
            XP[:n],
            np.r_[normal(5), np.inf, np.inf][:n],
        )
        for n in (0, 1, 4, 7)
    ],
)
def test_as_in_numpy(engine, function, args):
    agree(engine, function, args)
