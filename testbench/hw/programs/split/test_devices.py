"""Programs on several devices in RTL: the router, the strips of the stencil coprocessor, and the host."""

import functools

import numpy as np
import pytest

import tailrace as tr
from tailrace.cores.errors import CycleLimitError, InputError
from tailrace.export import build
from tailrace.sim import cluster
from tailrace.sim.memory_mapped import Conditions
from tailrace.sim.network import Network
from testbench.hw.programs.judge import assert_same, outcome
from testbench.hw.programs.split import cases

SMALL = {"luts": 42_000}


def assert_like_numpy(program, arguments, **options):
    simulate, file = functools.partial(tr.simulate, program, **options), cases.__file__
    expected = outcome(program.function, arguments, file)
    assert_same(outcome(simulate, arguments, file), expected, "the RTL")
    assert_same(outcome(program.model, arguments, file), expected, "the model")


@pytest.fixture(scope="module")
def walk():
    return tr.program(cases.walk, *cases.CASES[cases.walk](64), devices=(2, 2), budget={"luts": 22_000})


def test_halos_and_gathers_survive_stalls_and_noise(walk):
    rough = {"conditions": Conditions(stalls=0.2), "cable": tr.Cable(microseconds=0.1, bit_error_rate=2e-5)}
    for size in 37, 4, 3:
        assert_like_numpy(walk, cases.CASES[cases.walk](size), **rough)


def test_an_error_on_one_device_ends_the_run(walk):
    x, indices, steps = cases.CASES[cases.walk](20)
    indices[12] = 20
    with pytest.raises(IndexError, match=r"cases\.py:\d+: index"):
        tr.simulate(walk, x, indices, steps)
    with pytest.raises(CycleLimitError, match="max_cycles=500"):
        tr.simulate(walk, *cases.CASES[cases.walk](20), max_cycles=500)


def test_any_host_can_launch_all_devices_or_one(walk):
    arguments = cases.CASES[cases.walk](21)
    job, verilog, plan = walk.launch(*arguments), build(walk).verilog, walk.design.memory
    each = cluster.run_all(
        verilog,
        plan,
        job.devices,
        links=walk.links,
        network=lambda: Network(walk.topology, walk.links, walk.mhz),
    )
    alone = cluster.run(verilog, plan, job.banks, job.registers, links=walk.links)
    np.testing.assert_array_equal(job.gather([own.banks for own in each]), cases.walk(*arguments))
    np.testing.assert_array_equal(job.result(alone.banks), cases.walk(*arguments))
    with pytest.raises(InputError, match="there are 4"):
        job.gather(alone.banks)
    assert len(build(walk).manifest()["links"]["cables"]) == 4


def test_a_long_cable_shows_in_the_profile(walk):
    arguments = cases.CASES[cases.walk](64)
    near, far = (tr.profile(walk, *arguments, cable=tr.Cable(microseconds=x)) for x in (0.5, 2))
    hops = arguments[-1] * 3 - 2
    assert far.cycles - near.cycles == pytest.approx(hops * 450, rel=0.2)
    assert "links" in [line.limit for line in far.lines]
    assert walk.forecast(*arguments).cycles == pytest.approx(near.cycles, rel=0.2)


def test_what_cannot_be_split_is_replicated_with_a_warning():
    def halved(x):
        return x / 2

    with pytest.warns(UserWarning, match="each device does all the work"):
        assert tr.program(halved, 3.0, devices=2).model(5.0) == 2.5
    for devices in 0, 65, 1.5, "many":
        with pytest.raises(InputError, match="devices"):
            tr.program(halved, 3.0, devices=devices)


@pytest.mark.slow
def test_reproducible_sums_have_the_same_bits_on_any_devices():
    def spread(a, x):
        y = a @ x
        return y @ y, (a * y).sum(), a @ a

    rng = np.random.default_rng(0)
    a, x = rng.normal(size=(40, 40)).astype(np.float32), rng.normal(size=40).astype(np.float32)
    one, three = (tr.program(spread, a, x, reproducible=True, devices=n) for n in (1, 3))
    assert three.linked.partition
    assert_same(list(three.model(a, x)), list(one.model(a, x)))


@pytest.mark.slow
@pytest.mark.parametrize(("function", "devices"), [(cases.drift, 2), (cases.forced, 3), (cases.swapped, 4)])
def test_strips_of_the_stencil_coprocessor(function, devices):
    *example, steps = cases.CASES[function](300)
    long = np.resize(steps, 24) if np.ndim(steps) else 24
    program = tr.program(function, *example, long, devices=devices, budget=SMALL)
    assert {each.name for each in program.design.coprocessors} == {"router", "stencil"}
    for size in 61, 13, 5, 1:
        *arguments, steps = cases.CASES[function](size)
        for count in steps, long:
            assert_like_numpy(program, (*arguments, count), conditions=Conditions(stalls=0.1))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("function", "part"),
    [(cases.sparse_powers, "ecp5-85k"), (cases.products, "xcvu9p"), (cases.probe, "xcvu9p")],
)
def test_products_and_single_rows(function, part):
    program = tr.program(function, *cases.CASES[function](300), devices=5, part=part)
    for size in 33, 5, 2:
        assert_like_numpy(program, cases.CASES[function](size))


@pytest.mark.slow
def test_a_strip_of_lanes_whose_steps_the_device_counts():
    program = tr.program(cases.timed, cases.whole(9000), 10.0, devices=2, budget={"luts": 34_000})
    assert {each.name for each in program.design.coprocessors} == {"router", "stencil"}
    for size, duration in (301, 10.0), (50, 0.25), (9, 3.0), (9, 0.0):
        assert_like_numpy(program, (cases.whole(size), duration))
