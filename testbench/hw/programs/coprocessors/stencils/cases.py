"""Stencils as users spell them. Each takes the number of steps first."""

from typing import NamedTuple

import numpy as np

from testbench.hw.programs import judge


def jacobi(steps, a, b):
    for _ in range(steps):
        b[1:-1, 1:-1] = 0.2 * (a[1:-1, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:] + a[2:, 1:-1] + a[:-2, 1:-1])
        a[1:-1, 1:-1] = 0.2 * (b[1:-1, 1:-1] + b[1:-1, :-2] + b[1:-1, 2:] + b[2:, 1:-1] + b[:-2, 1:-1])


def yee(steps, ex, ey, hz, source):
    for t in range(steps):
        ey[0, :] = source[t]
        ey[1:, :] -= hz[1:, :] - hz[:-1, :]
        ex[:, 1:] -= hz[:, 1:] - hz[:, :-1]
        hz[:-1, :-1] -= ex[:-1, 1:] - ex[:-1, :-1] + ey[1:, :-1] - ey[:-1, :-1]


def staggered(steps, u, h):
    for _ in range(steps):
        u[:, 1:-1] -= h[:, 1:] - h[:, :-1]
        h -= u[:, 1:] - u[:, :-1]


def walls(steps, u, k, rate):
    for t in range(steps):
        u[1:-1, 1:-1] += rate * k[1:-1, 1:-1] * (u[2:, 1:-1] + u[:-2, 1:-1] - u[1:-1, 2:] - u[1:-1, :-2])
        u[0] = u[1]
        u[:, -1] = u[:, -2]
        u[-1] = 3 * t
        u[2, 1] += 1
    return u


def swapped(steps, u, v):
    for _ in range(steps):
        v[2:-1] = u[3:] - u[:-3]
        v[0] = v[2]
        u, v = v, u
    return u


def leapfrog(steps, u, old):
    for _ in range(steps):
        new = np.zeros_like(u)
        new[1:-1, 1:-1] = u[2:, 2:] + u[:-2, :-2] - old[1:-1, 1:-1]
        old, u = u, new
    return u, old


def driven(steps, start, wavelet):
    u, old = start.copy(), np.zeros_like(start)
    for t in range(steps):
        u[1] += wavelet[t]
        old, u = u, u + np.roll(u, 1) - old
    return u, old


def until(steps, a, b):
    time, (rows, columns) = 0.0, a.shape
    while time < steps / 4:
        b[1:-1, 1:-1] = (
            sum(a[1 + i : rows - 1 + i, 1 + j : columns - 1 + j] for i, j in ((-1, 1), (1, 0))) + time
        )
        a, b = b, a
        time += 0.25
    return a, time


def padded(steps, u):
    for _ in range(steps):
        edge, zero = np.pad(u, 1, mode="edge"), np.pad(u, 1)
        u = edge[2:, 1:-1] - edge[1:-1, :-2] + zero[:-2, 2:]
    return u


def torus(steps, u):
    for _ in range(steps):
        u = u + np.roll(u, 1, 0) - np.roll(u, (-1, -1), (0, 1)) + np.roll(u, 2, 1)
    return u


def ghosts(steps, u):
    for _ in range(steps):
        u[1:-1] += u[2:] - u[:-2]
        u[0] = u[-2]
        u[-1] = u[1]


def block(steps, u):
    for _ in range(steps):
        inside = u[1:-1, 1:-1, 1:-1]
        inside += u[2:, 1:-1, 1:-1] - u[:-2, 1:-1, 2:] + u[1:-1, 2:, :-2] - u[1:-1, :-2, 1:-1]


def profiles(steps, u, down, across):
    clock = 0
    for _ in range(steps):
        clock += 2
        u[1:, 1:] = down[1:, None] * u[:-1, 1:] + across[:-1] * u[1:, :-1] + np.arange(u.shape[1] - 1) + clock
        u[1:, 0] = down[:-1]
    return clock


def indexed(steps, a, b):
    rows, columns = a.shape
    for _ in range(steps):
        for i in range(1, rows - 1):
            for j in range(1, columns - 1):
                b[i, j] = a[i - 1, j] + a[i, j + 1] - a[i + 1, j - 1]
        for i in range(1, rows - 1):
            a[i, 1:-1] = b[i, 1:-1]


def red_black(steps, u):
    for _ in range(steps):
        u[1:-1:2] = u[:-2:2] + u[2::2]
        u[2:-1:2] = u[1:-2:2] - u[3::2]


def planes(steps, f, solid):
    for _ in range(steps):
        total = f[0] + f[1]
        after = np.empty_like(f)
        after[0] = np.roll(np.where(solid, f[1], total - f[0]), 1, axis=1)
        after[1] = np.roll(np.where(solid, f[0], total + f[1]), -1, axis=0)
        f = after
    return f[0], f[1]


def ensemble(steps, x, y):
    for _ in range(steps):
        x, y = x + y, y - x
    return x, y


class Case(NamedTuple):
    """`shapes` gives those of the arrays, from a grid's and the steps. None stands for a scalar."""

    function: object
    rank: int
    shapes: object

    def arguments(self, grid, steps, dtype=np.int16, seed=0):
        random = np.random.default_rng(seed)
        arrays = [
            dtype(3) if shape is None else (random.uniform(-9, 9, shape)).astype(dtype)
            for shape in self.shapes(tuple(grid[-self.rank :]), steps)
        ]
        return [steps, *arrays]

    def compare(self, call, grid, steps, dtype=np.int16):
        """With NumPy: the results, the arguments afterwards, and any exception with its line."""
        arguments, file = self.arguments(grid, steps, dtype), self.function.__code__.co_filename
        found, expected = (judge.outcome(each, arguments, file) for each in (call, self.function))
        judge.assert_same(found, expected, f"{steps} steps on {grid}")


SMALL_RUNS = [
    ((6, 9, 11), 5),
    ((4, 7, 8), 2),
    ((3, 3, 3), 1),
    ((2, 2, 2), 3),
    ((1, 1, 1), 2),
    ((5, 5, 5), 0),
    ((0, 0, 0), 2),
]
"""Grids, of which a case takes the last axes, and steps."""


def _alike(count):
    return lambda grid, steps: [grid] * count


CASES = {
    case.function.__name__: case
    for case in (
        Case(jacobi, 2, _alike(2)),
        Case(yee, 2, lambda grid, steps: [grid, grid, grid, steps]),
        Case(staggered, 2, lambda grid, steps: [(grid[0], grid[1] + 1), grid]),
        Case(walls, 2, lambda grid, steps: [grid, grid, None]),
        Case(swapped, 1, _alike(2)),
        Case(leapfrog, 2, _alike(2)),
        Case(driven, 1, lambda grid, steps: [grid, steps]),
        Case(until, 2, _alike(2)),
        Case(padded, 2, _alike(1)),
        Case(torus, 2, _alike(1)),
        Case(ghosts, 1, _alike(1)),
        Case(block, 3, _alike(1)),
        Case(profiles, 2, lambda grid, steps: [grid, *grid]),
        Case(indexed, 2, _alike(2)),
        Case(red_black, 1, _alike(1)),
        Case(planes, 2, lambda grid, steps: [(2, *grid), grid]),
        Case(ensemble, 1, _alike(2)),
    )
}


def random_case(seed):
    """A few sweeps over random boxes, in place or into new arrays, with edges that are set or copied."""
    random = np.random.default_rng(seed)
    rank, names = int(random.integers(1, 4)), ["u", "v", "k"]
    written = names[: random.integers(1, 3)]
    renews = random.random() < 0.3

    def box(margins, shifts):
        ends = [
            (before + shift, shift - after) for (before, after), shift in zip(margins, shifts, strict=True)
        ]
        return ", ".join(f"{start}:{stop or ''}" for start, stop in ends)

    def total(term):
        return " ".join(f"{random.choice(['+', '-'])} {term()}" for _ in range(random.integers(2, 5)))

    def sweep(name):
        margins = random.integers(0, 3, (rank, 2))
        formula = total(
            lambda: (
                f"{random.choice(names)}[{box(margins, [random.integers(-a, b + 1) for a, b in margins])}]"
            )
        )
        return f"{name}[{box(margins, [0] * rank)}] {random.choice(['=', '+='])} {formula} + t"

    def edge(name):
        outer, (at, beside) = ":, " * random.integers(rank), random.choice([(0, 1), (-1, -2), (0, -1)])
        return f"{name}[{outer}{at}] = " + random.choice([f"{name}[{outer}{beside}]", "s", "s * t"])

    def rolled():
        return f"np.roll({random.choice(names)}, {random.integers(-2, 3)}, {random.integers(rank)})"

    lines = []
    for name in written:
        if renews:
            start = random.choice([f"{name}.copy()", f"{name} {total(rolled)}"])
            lines += [f"new = {start}", sweep("new"), edge("new"), f"{name} = new"]
        else:
            lines += [sweep(name), random.choice([edge, sweep])(name)]
    if len(written) == 2 and not renews and random.random() < 0.5:
        lines.append("u, v = v, u")
    body = "".join(f"        {line}\n" for line in lines)
    source = f"def f(steps, u, v, k, s):\n    for t in range(steps):\n{body}    return u, v\n"
    return Case(judge.function_of(source), rank, lambda grid, steps: [grid, grid, grid, None])
