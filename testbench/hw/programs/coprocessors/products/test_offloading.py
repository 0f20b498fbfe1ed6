"""The pass against NumPy, in the model. Small whole numbers make every order of a sum exact."""

import functools
import random

import numpy as np
import pytest

from tailrace.hw.programs.coprocessors.products import offload_products
from tailrace.hw.programs.coprocessors.products.product import product_of
from tailrace.hw.programs.ir.offload import Offload
from tailrace.hw.programs.ir.rewrite import walk
from tailrace.hw.programs.ir.statements import Fold, Nest
from tailrace.hw.programs.ir.verify import verify
from tailrace.hw.programs.passes import optimize
from testbench.hw.programs.judge import assert_same, function_of, model_of, outcome, translated

EXAMPLE = {"m": 9, "n": 11, "k": 13, "b": 6}
SIZES = [
    EXAMPLE,
    *(dict(zip("mnkb", x, strict=True)) for x in [(1, 1, 1, 1), (3, 20, 2, 2), (5, 4, 0, 3), (0, 3, 4, 1)]),
]

# Each has the axes of the arguments a, b and c, the body, and how many products and other nests it leaves.
SPELLINGS = {
    "gemm": ("mk kn mn", "c[:] = 2 * a @ b + 3 * c", 1, 0),
    "transposes": ("km nk nm", "return (a.T @ b.T).T + c", 1, 0),
    "slices": ("mk kn mn", "c[1:, :-1] -= a[:-1, 1:] @ b[:-1, 1:]", 1, 0),
    "layer": ("mk kn n", "h = a @ b + c\nreturn h, np.maximum(h, 0)", 1, 0),
    "scaled rows": ("mk kn m", "return (a - c[:, None]) @ b * c[:, None]", 1, 0),
    "chain": ("mk kn nb", "return a @ b @ c", 2, 0),
    "batch": ("bmk bkn", "return a @ b", 1, 0),
    "shared right": ("bmk kn", "return np.einsum('bik,kj->bij', a, b)", 1, 0),
    "two summed axes": ("mbk bkn", "return np.tensordot(a, b)", 1, 0),
    "over itself": ("bmn nn", "a[:] = a @ b", 3, 0),
    "rows over themselves": ("mn nn", "for i in range(len(a)):\n a[i] = a[i] @ b", 3, 0),
    "columns over themselves": ("mn mm", "a[:] = b @ a", 1, 1),
    "mirrored": ("mm mn", "return (np.tril(a) + np.tril(a, -1).T) @ b", 1, 0),
    "triangle": ("mk mk mm", "c[:] = np.tril(a @ b.T + b @ a.T) + np.triu(c, 1)", 1, 0),
    "sum of a product": ("mk kn", "return np.sum((a @ b) ** 2)", 1, 1),
    "strided result": ("mk kn mn", "return (a @ b) * c[:, ::-1]", 1, 1),
    "strided operand": ("mk kn", "return a[::2, ::2] @ b[::2]", 1, 1),
    "distances": ("mk nk", "return ((a[:, None] - b) ** 2).sum(axis=2)", 1, 0),
    "shortest paths": ("mk kn", "return (a[:, :, None] + b).min(axis=1, initial=9)", 1, 0),
    "three loops": (
        "mk kn mn",
        "for i in range(len(a)):\n for j in range(b.shape[1]):\n  c[i, j] *= 2\n"
        "  for k in range(len(b)):\n   c[i, j] += a[i, k] * b[k, j]",
        1,
        0,
    ),
    "outer products": ("mk kn mn", "for k in range(len(b)):\n c -= np.outer(a[:, k], b[k])", 1, 0),
    "rank-k update": (
        "mk mk mm",
        "for i in range(len(a)):\n c[i, : i + 1] *= 3\n for k in range(a.shape[1]):\n"
        "  c[i, : i + 1] += 2 * a[i, k] * b[: i + 1, k]",
        1,
        0,
    ),
    "symmetric": (
        "mm mn mn",
        "for i in range(len(c)):\n for j in range(c.shape[1]):\n  c[:i, j] += b[i, j] * a[i, :i]\n"
        "  c[i, j] += b[i, j] * a[i, i] + b[:i, j] @ a[i, :i]",
        2,
        0,
    ),
    "triangular in place": ("mm mn", "for i in range(len(b)):\n b[i] += a[i + 1 :, i] @ b[i + 1 :]", 1, 0),
    "both halves": ("km mm", "for i in range(len(b)):\n b[i:, i] = b[i, i:] = a[:, i] @ a[:, i:]", 2, 0),
    "substitution": ("mm mn", "for i in range(len(b)):\n b[i] -= a[i, :i] @ b[:i]", 0, None),
    "powers": ("mm mn", "for _ in range(len(a) % 3):\n b = a @ b\nreturn b", 1, None),
}


def source(shapes, body):
    lines = "".join(f"\n    {line}" for line in body.splitlines())
    return f"def f({', '.join('abc'[: len(shapes.split())])}):{lines}\n"


def arguments(shapes, sizes):
    rng = np.random.default_rng(0)
    return [rng.integers(-3, 4, [sizes[x] for x in word]).astype(np.float32) for word in shapes.split()]


@functools.cache
def compiled(shapes, body):
    function = function_of(source(shapes, body))
    translation = translated(function, *arguments(shapes, EXAMPLE))
    routine = verify(offload_products(optimize(translation.routine)))
    return function, routine, model_of(translation, routine)


def agree(function, model, values):
    """A sum that NumPy starts from its first term may give the other zero."""
    outcomes = [outcome(call, values, function.__code__.co_filename) for call in (model, function)]
    assert_same(*(x if isinstance(x, str) else [y if y is None else y + 0 for y in x] for x in outcomes))


def calls(routine):
    return [statement for statement in walk(routine.body) if isinstance(statement, Offload)]


@pytest.mark.parametrize("name", SPELLINGS)
def test_a_spelling_is_offloaded_and_right_at_any_size(name):
    shapes, body, products, nests = SPELLINGS[name]
    function, routine, model = compiled(shapes, body)
    assert len(calls(routine)) == products
    assert nests in (None, sum(isinstance(statement, Nest | Fold) for statement in routine.body))
    for sizes in SIZES:
        agree(function, model, arguments(shapes, sizes))


def test_loops_keep_their_order_and_sums_are_free():
    for name, is_ordered in [("gemm", False), ("three loops", True), ("rank-k update", True)]:
        (call,) = calls(compiled(*SPELLINGS[name][:2])[1])
        assert product_of(call).recurrence.is_ordered == is_ordered


@pytest.mark.parametrize("name", ["rank-k update", "symmetric", "triangular in place", "three loops"])
def test_arrays_that_are_too_small_or_too_large_behave_as_in_numpy(name):
    shapes, body, *_ = SPELLINGS[name]
    function, _, model = compiled(shapes, body)
    rng = np.random.default_rng(1)
    for _ in range(40):
        values = [
            x[tuple(slice(n - (rng.random() < 0.3)) for n in x.shape)] for x in arguments(shapes, EXAMPLE)
        ]
        if not isinstance(expected := outcome(function, values, function.__code__.co_filename), str):
            agree(function, model, values)
        else:
            assert isinstance(outcome(model, values, function.__code__.co_filename), str), expected


def random_loops(seed):
    """Updates of triangles and rectangles, in which any array may be read while it is written."""
    rng = random.Random(seed)

    def element(first, second):
        return f"{rng.choice('aabbc')}[{', '.join(rng.sample([first, second], 2))}]"

    def span(name, others):
        other = rng.choice(["", *others])
        ends = rng.choice([other, f"{other} + 1", f"{other}, n", f"{other} + 1, n"]) if other else "n"
        return f"for {name} in range({ends}):"

    order = rng.sample("ijk", 3)
    lines = ["n = len(a)", *(" " * at + span(name, order[:at]) for at, name in enumerate(order))]
    lines.append(f"   c[i, j] {rng.choice('+-')}= {element('i', 'k')} * {element('k', 'j')}")
    extra = f"  {rng.choice('bcc')}[{', '.join(rng.sample(order[:2], 2))}] *= -1"
    lines.insert(rng.choice([3, 5]), extra if rng.random() < 0.6 else "")
    return "\n".join(lines)


def test_random_loops_are_offloaded_only_where_that_changes_nothing():
    offloaded = 0
    for seed in range(24):
        function, routine, model = compiled("mm mm mm", random_loops(seed))
        offloaded += bool(calls(routine))
        for size in (1, 7) if calls(routine) else ():
            agree(function, model, arguments("mm mm mm", {"m": size}))
    assert 4 <= offloaded <= 20
