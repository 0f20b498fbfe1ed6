"""PolyBench's MEDIUM sizes, seeded arguments for them, and the cycles of the best peer."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from benchmarks.polybench import kernels

BUDGET = {"luts": 598_000, "dsps": 3_680, "brams": 3_000, "urams": 672}
ALPHA, BETA = 1.5, 1.2


class Case(NamedTuple):
    """`shapes` has a word for each argument: an array's axes by their letters, or a name in `_SPECIAL`.

    `work` counts the multiply-adds, or cell updates, from the sizes in their order. `peer` is in cycles.
    """

    function: Callable[..., Any]
    shapes: str
    sizes: dict[str, int]
    work: Callable[..., float]
    peer: int | None = None

    def scaled(self, scale: float) -> dict[str, int]:
        """Each size times that, but not the count of steps."""
        return {name: n if name == "t" else max(round(scale * n), 3) for name, n in self.sizes.items()}

    def arguments(self, scale: float = 1, **sizes: int) -> list[Any]:
        """The same for each call. Keywords set single sizes."""
        rng, sizes = np.random.default_rng(0), self.scaled(scale) | sizes
        return [
            _SPECIAL[word](rng, sizes)
            if word in _SPECIAL
            else rng.standard_normal([sizes[letter] for letter in word], np.float32)
            for word in self.shapes.split()
        ]


def _definite(rng: np.random.Generator, sizes: dict[str, int]) -> Any:
    a = rng.standard_normal((sizes["n"], sizes["n"]))
    return (a @ a.T / len(a) + 4 * np.eye(len(a))).astype(np.float32)


_SPECIAL: dict[str, Callable[[np.random.Generator, dict[str, int]], Any]] = {
    "alpha": lambda *_: ALPHA,
    "beta": lambda *_: BETA,
    "decay": lambda *_: 0.25,
    "steps": lambda _, sizes: sizes["t"],
    "definite": _definite,
    "correlations": lambda _, sizes: 0.5 ** np.arange(1, sizes["n"] + 1, dtype=np.float32) ** 0.5,
    "distances": lambda rng, sizes: rng.random((sizes["n"], sizes["n"]), np.float32),
    "bases": lambda rng, sizes: rng.integers(0, 4, sizes["n"], np.int8),
}


def _sizes(letters: str, *counts: int) -> dict[str, int]:
    return dict(zip(letters, counts, strict=True))


_MN, _N400 = _sizes("mn", 200, 240), _sizes("n", 400)

CASES = {
    "gemm": Case(
        kernels.gemm, "alpha beta ij ik kj", _sizes("ijk", 200, 220, 240), lambda i, j, k: i * j * k, 22_516
    ),
    "2mm": Case(
        kernels.two_mm,
        "alpha beta ik kj jl il",
        _sizes("ijkl", 180, 190, 210, 220),
        lambda i, j, k, n: i * j * (k + n),
        35_064,
    ),
    "3mm": Case(
        kernels.three_mm,
        "ik kj jm ml",
        _sizes("ijklm", 180, 190, 200, 210, 220),
        lambda i, j, k, n, m: j * (i * k + n * m + i * n),
        34_940,
    ),
    "atax": Case(kernels.atax, "mn n", _sizes("mn", 390, 410), lambda m, n: 2 * m * n, 42_346),
    "bicg": Case(kernels.bicg, "nm m n", _sizes("mn", 390, 410), lambda m, n: 2 * m * n, 11_324),
    "mvt": Case(kernels.mvt, "n n n n nn", _N400, lambda n: 2 * n * n, 12_082),
    "gesummv": Case(kernels.gesummv, "alpha beta nn nn n", _sizes("n", 250), lambda n: 2 * n * n, 5_066),
    "gemver": Case(kernels.gemver, "alpha beta nn n n n n n n n n", _N400, lambda n: 4 * n * n, 22_711),
    "symm": Case(kernels.symm, "alpha beta mn mm mn", _MN, lambda m, n: m * m * n, 33_142),
    "syrk": Case(kernels.syrk, "alpha beta nn nm", _MN, lambda m, n: m * n * (n + 1) / 2, 15_954),
    "syr2k": Case(kernels.syr2k, "alpha beta nn nm nm", _MN, lambda m, n: m * n * (n + 1), 40_281),
    "trmm": Case(kernels.trmm, "alpha mm mn", _MN, lambda m, n: m * (m - 1) * n / 2, 13_817),
    "doitgen": Case(
        kernels.doitgen, "rqp pp", _sizes("qrp", 40, 50, 60), lambda q, r, p: q * r * p * p, 66_601
    ),
    "covariance": Case(kernels.covariance, "nm", _sizes("mn", 240, 260), lambda m, n: m * m * n),
    "correlation": Case(kernels.correlation, "nm", _sizes("mn", 240, 260), lambda m, n: m * m * n),
    "cholesky": Case(kernels.cholesky, "definite", _N400, lambda n: n**3 / 6),
    "lu": Case(kernels.lu, "definite", _N400, lambda n: n**3 / 3),
    "ludcmp": Case(kernels.ludcmp, "definite n", _N400, lambda n: n**3 / 3 + n * n),
    "trisolv": Case(kernels.trisolv, "definite n", _N400, lambda n: n * n / 2),
    "durbin": Case(kernels.durbin, "correlations", _N400, lambda n: n * n),
    "gramschmidt": Case(kernels.gramschmidt, "nm", _MN, lambda m, n: m * m * n),
    "jacobi-1d": Case(kernels.jacobi_1d, "steps n n", _sizes("tn", 100, 400), lambda t, n: 2 * t * (n - 2)),
    "jacobi-2d": Case(
        kernels.jacobi_2d, "steps nn nn", _sizes("tn", 100, 250), lambda t, n: 2 * t * (n - 2) ** 2
    ),
    "heat-3d": Case(
        kernels.heat_3d, "steps nnn nnn", _sizes("tn", 100, 40), lambda t, n: 2 * t * (n - 2) ** 3
    ),
    "fdtd-2d": Case(kernels.fdtd_2d, "xy xy xy t", _sizes("txy", 100, 200, 240), lambda t, x, y: t * x * y),
    "seidel-2d": Case(kernels.seidel_2d, "steps nn", _sizes("tn", 100, 400), lambda t, n: t * (n - 2) ** 2),
    "adi": Case(kernels.adi, "steps nn", _sizes("tn", 100, 200), lambda t, n: 2 * t * (n - 2) ** 2),
    "deriche": Case(kernels.deriche, "decay wh", _sizes("wh", 720, 480), lambda w, h: 4 * w * h),
    "floyd-warshall": Case(kernels.floyd_warshall, "distances", _sizes("n", 500), lambda n: n**3),
    "nussinov": Case(kernels.nussinov, "bases", _sizes("n", 500), lambda n: n**3 / 6),
}
CASES |= {
    f"{name}-loops": CASES[name]._replace(function=getattr(kernels, f"{name}_loops"))
    for name in ("symm", "syrk", "syr2k", "trmm")
}


def _dot_of_512(x: Any) -> Any:
    """A product, and the nine levels of a tree of sums."""
    x = x * (x + 1)
    for _ in range(8):
        x = x + 1
    return x


RECURRENCES: dict[str, tuple[Callable[..., int], Callable[..., Any]]] = {
    "cholesky": (lambda n: n, lambda x, a: a / np.sqrt(a - x * x)),
    "lu": (lambda n: n, lambda x, a: a - a / x * a),
    "ludcmp": (lambda n: 3 * n, lambda x, a: (a - a * x) / a),
    "trisolv": (lambda n: n, lambda x, a: (a - a * x) / a),
    "durbin": (lambda n: n, lambda x, a: (a + _dot_of_512(a + x * a)) / a),
    "gramschmidt": (lambda m, n: m, lambda x, a: a - a * _dot_of_512(a / np.sqrt(_dot_of_512(x)))),
    "jacobi-1d": (lambda t, n: 2 * t, lambda x, a: 0.33333 * (x + a + a)),
    "seidel-2d": (lambda t, n: t * (n - 2) ** 2, lambda x, a: (x + a + a + a + a + a + a) / 9),
    "adi": (lambda t, n: 2 * t * (n - 2), lambda x, a: a * (a / (a * x + a)) + a),
    "deriche": (lambda w, h: w + h, lambda x, a: a + a * x + a),
    "floyd-warshall": (lambda n: n, lambda x, a: np.minimum(a, x + a)),
    "nussinov": (lambda n: n * (n - 1) // 2, lambda x, a: np.maximum(a, x + a)),
}
"""How many turns wait for one another, from the sizes, and the longest chain of operations in a turn."""

SHORT_RUNS = {
    "seidel-2d": {"t": 1, "n": 200},
    "adi": {"t": 2},
    "deriche": {"w": 240, "h": 160},
    "nussinov": {"n": 120},
}
"""The sizes at which those are simulated that would take millions of cycles."""
