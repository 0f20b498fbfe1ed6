"""Kernels and patterns inside programs, against their own models."""

import numpy as np
import pytest

import tailrace as tr

RNG = np.random.default_rng(0)
X, Y = RNG.uniform(-1, 1, (2, 3, 40))


def same(function, *args, run=None):
    program = tr.program(function, *args)
    found = run(program, *args) if run else program.model(*args)
    for ours, theirs in zip(found, function(*args), strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)
    return program


def test_a_kernel_rounds_and_refuses_as_its_model_does():
    blend = tr.compile(lambda a, b, *, gain=0.5: (a * gain + b, a < b), format="q2.10")
    byte = tr.compile(lambda n: n * n, format="uint8")
    program = same(lambda x, y: (*blend(x, y[0], gain=0.3), byte.model(np.arange(len(x)) * 99)), X, Y)
    with pytest.raises(tr.InputError, match=r"a lies outside its format q2\.10"):
        program.model(X * 5, Y)


def test_a_fixed_point_table_outside_its_domain_stops_the_run():
    table = tr.tabulate(np.exp, domain=(-1, 1), error=1e-2)
    kernel = tr.compile(lambda x: table(x), format="q4.8")
    for program in same(lambda x: (kernel(x),), X), tr.program(lambda x: table(x), X, format="q4.8"):
        with pytest.raises(tr.InputError, match="outside its domain"):
            program.model(X * 3)


@pytest.mark.parametrize("run", [None, pytest.param(tr.simulate, marks=pytest.mark.slow)])
def test_reduce_and_scan_keep_their_exact_sums(run):
    dot = tr.reduce(lambda a, b: a * b, format="binary32")
    running = tr.scan(lambda a: a, format="q4.8", stride=2)
    large = X * np.resize([1e8, 1, -1e8], 40)
    program = same(lambda x, y: (dot(x, y), dot(x[0], 2.0), running(y)), large, Y, run=run)
    with pytest.raises(tr.InputError, match="window"):
        program.model(np.array([[1e30, 1e-30, -1e30]]), np.ones((1, 3)))


@pytest.mark.slow
def test_all_pairs_gives_its_sums():
    def pull(target, source, *, softening):
        d = source.position - target.position
        return source.mass * d / (np.dot(d, d) + softening)

    def spring(target, source):
        force = tr.cast(source.position - target.position, "q8.16")
        return force, -force

    gravity = tr.all_pairs(pull, shapes={"position": (2,), "mass": ()}, format="binary32")
    springs = tr.all_pairs(spring, shapes={"position": ()}, format="binary32", symmetric=True, cutoff=0.5)
    same(lambda r, m: (gravity(position=r, mass=m, softening=0.1), springs(m)), X[:2].T, Y[0])


@pytest.mark.parametrize(
    ("lanes", "run"), [(8, None), *(pytest.param(x, tr.simulate, marks=pytest.mark.slow) for x in (2, 9, 8))]
)
def test_a_symmetric_all_pairs_has_its_engine(lanes, run):
    table = tr.tabulate(np.square, domain=(-2, 2), error=1e-2)

    def spring(target, source, *, k):
        force = k * table(source.x - target.x) * source.m
        return force, -force

    springs = tr.all_pairs(
        spring, shapes={"x": (2,), "m": ()}, format="q4.6", symmetric=True, lanes=lanes, capacity=39
    )
    x, m = X[:2].T, Y[0]
    program = same(
        lambda x, m, k: (springs(x=x, m=m, k=k), springs(x=x[:5], m=m[:5], k=1)), x[:35], m[:35], 0.5, run=run
    )
    assert [each.name for each in program.design.coprocessors] == ["spring_pairs"]
    for count in 0, 1, 40:  # the last is beyond the capacity
        assert np.array_equal(
            program.model(x[:count], m[:count], 0.25)[0], springs(x=x[:count], m=m[:count], k=0.25)
        )
    with pytest.raises(tr.InputError, match="outside its domain"):
        (run or type(program).model)(program, 3 * x[:35], m[:35], 0.5)


@pytest.mark.slow
def test_a_stencil_steps_with_its_edges():
    def heat(u, k, *, rate):
        return u[0, 0] + rate * k[0, 0] * (u[-1, 0] + u[1, 0] + u[0, -1] + u[0, 1] - 4 * u[0, 0]), k[0, 0]

    engine = tr.stencil(heat, edges=("fixed", "periodic"), format="e8m15")
    same(lambda u, steps: engine(u, 0.5, rate=0.25, steps=steps), X.reshape(10, 12), 3)
