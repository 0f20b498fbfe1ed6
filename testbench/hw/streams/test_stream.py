import runpy
from collections import deque
from pathlib import Path

import numpy as np
import pytest
from amaranth.sim import Simulator

import tailrace as tr
from benchmarks import streams as designs
from tailrace.hw.fabric.axi_lite import OKAY
from testbench.hw.fabric.test_axi import run
from testbench.hw.streams import generators
from testbench.hw.streams.judge import assert_follows_its_model, assert_same, in_python

ARTIX = {"part": "xc7a100t", "mhz": 100}
NOISE = np.random.default_rng(0).integers(-(2**14), 2**14, 70) / 2**15


def test_too_short_an_interval_is_refused_with_the_variable_and_the_least():
    least = tr.stream(generators.smooth, format="e5m6").interval
    with pytest.raises(tr.InputError, match=rf"at least {least}, not 2: y takes"):
        tr.stream(generators.smooth, format="e5m6", interval=2)


def test_a_budget_sets_the_interval():
    fir = tr.stream(designs.fir, format="q1.15", budget={"luts": 500, "dsps": 2}, **ARTIX)
    assert fir.area.dsps <= 2 and 1 < fir.interval <= 8


def grows(samples):
    seen = []
    for x in samples:
        seen.append(x)
        yield sum(seen)


def centres(samples):
    for x in samples:
        yield x - np.mean(samples)


def changes_what_it_gave(samples):
    pair = np.zeros(2)
    for x in samples:
        pair[0] += x
        yield pair


def unbounded(samples):
    seen = deque()
    for x in samples:
        seen.append(x)
        yield seen[0]


def emptied_by_a_count(samples):
    block = []
    for n, x in enumerate(samples):
        block.append(x)
        if n % 16 == 15:
            yield max(block)
            block = []


def drifts(samples):
    yield from (a + b for a, b in zip(samples, generators.decimate(samples, 2), strict=False))


@pytest.mark.parametrize(
    "function",
    [
        grows,
        centres,
        changes_what_it_gave,
        unbounded,
        emptied_by_a_count,
        pytest.param(drifts, marks=pytest.mark.slow),
    ],
)
def test_what_no_stream_can_do_is_refused_with_its_line(function):
    with pytest.raises(tr.InputError, match=r"test_stream\.py"):
        tr.stream(function)


def test_an_argument_may_be_a_truth_value():
    def edges(levels):
        before = False
        for level in levels:
            yield level and not before
            before = level

    stream = tr.stream(edges, format="bool", **ARTIX)
    assert stream.model(NOISE > 0).tolist() == list(edges(NOISE > 0))
    assert_follows_its_model(stream, NOISE > 0)


def test_a_turn_may_decide_late_whether_the_next_takes_an_input():
    stream = tr.stream(generators.before_and_after, format="q8.16", interval=2, **ARTIX)
    assert stream.timeline.schedule.stops > 0
    assert_follows_its_model(stream, NOISE[:8])


def test_a_histogram_that_is_cleared_stays_in_ram():
    stream = tr.stream(generators.spectra, format="int16", **ARTIX)
    assert stream.area.ffs < 64 * 32
    assert_follows_its_model(stream, (NOISE * 2**15).astype(np.int16))


def test_parameters_change_together_and_flags_stick_until_cleared():
    def affine(samples, *, gain=1.0, offset=0.0):
        total = 0.0
        for x in samples:
            total += x
            yield gain * x + offset, total

    async def program(host):
        async def result(x):
            return await host.compute(x) & 0xFF

        gain, offset, defer, flags = range(0, 16, 4)
        assert await host.write(defer, 1) == await host.write(gain, 0x20) == OKAY
        assert await result(0x30) == 0x30
        await host.write(offset, 0x01)
        assert await result(0x30) == 0x30
        await host.write(defer, 0)
        assert await host.read(flags) == (OKAY, 0)
        assert await result(0x30) == 0x61
        assert await host.read(flags) == (OKAY, total)
        await host.write(flags, total)
        assert await host.read(flags) == (OKAY, 0)

    stream = tr.stream(affine, format="q4.4", **ARTIX)
    core = stream.core()
    total = 1 << core.flags.shape()["total"].offset
    assert stream.saturated([3, 3, 3]) == ("total",)
    run(core, program)


def test_the_component_runs_in_amaranths_simulator():
    component, found = tr.stream(generators.crc, format="uint8", **ARTIX).component(), []

    async def bench(ctx):
        ctx.set(component.o.ready, 1)
        for byte in b"123456789":
            ctx.set(component.i.payload.data, byte)
            ctx.set(component.i.valid, 1)
            await ctx.tick().until(component.i.ready)
            ctx.set(component.i.valid, 0)
            found.extend(await ctx.tick().sample(component.o.payload.result).until(component.o.valid))

    simulator = Simulator(component)
    simulator.add_clock(1e-8)
    simulator.add_testbench(bench)
    simulator.run()
    assert found[-1] == 0x29B1


@pytest.mark.one_in(2)
@pytest.mark.parametrize("format", ["e5m4", "q6.6"])
def test_an_interval_changes_no_bit_of_a_kernel(format):
    def pull(d, *, gain=0.5):
        return gain * np.dot(d, d) + np.sqrt(abs(d[0])), d * d[::-1] - d, d[0] > d[1]

    d = np.random.default_rng(0).uniform(-2, 2, (20, 5))
    kernel = tr.compile(pull, format=format, shapes={"d": (5,)}, interval=3, **ARTIX)
    assert kernel.interval == 3
    assert_same(kernel.model(d), tr.compile(pull, format=format, shapes={"d": (5,)}).model(d))
    assert_follows_its_model(kernel, d)


def test_values_that_wait_for_many_turns_keep_in_step_with_them():
    kernel = tr.compile(
        lambda d: np.sum(d[:8] * d[8:]), format="e4m3", shapes={"d": (16,)}, interval=2, **ARTIX
    )
    assert kernel.area.brams == 0
    assert_follows_its_model(kernel, np.random.default_rng(0).uniform(-2, 2, (20, 16)))


@pytest.mark.parametrize(("name", "error"), [("lock_in", 1e-4), ("pid", 2e-3), ("trigger", 0)])
def test_an_example_gives_its_pythons_words(name, error):
    example = runpy.run_path(str(Path(designs.FOLDER, f"{name}.py")))
    arguments = example["arguments"](1200)
    assert_same(example["compiled"]().model(*arguments), in_python(example[name], *arguments), error)


@pytest.mark.slow
@pytest.mark.parametrize(
    "function",
    [x for x in generators.FLOATS + generators.ROUNDED + generators.INTEGERS if x is not generators.newton],
    ids=lambda x: x.__name__,
)
def test_the_verilog_of_an_ordinary_generator_gives_the_models_words(function):
    """But for `newton`, whose tolerance is below this format's last place."""
    is_integer = function in generators.INTEGERS
    stream = tr.stream(function, format="int16" if is_integer else "q8.16", **ARTIX)
    inputs = [(NOISE * 2**15).astype(np.int16) if is_integer else NOISE] * len(stream.behaviour.arguments)
    assert_same(tr.simulate(stream, *inputs, simulator="icarus"), stream.model(*inputs))


@pytest.mark.slow
@pytest.mark.parametrize(("name", "shape"), [("kalman", (12,)), ("network", (12, 16))])
def test_a_design_with_shared_operators_keeps_its_interval_in_verilog(name, shape):
    stream = designs.DESIGNS[name]()
    inputs = np.random.default_rng(0).integers(-128, 128, shape, np.int8)
    profile = tr.profile(stream, inputs, simulator="icarus")
    assert_same(profile.result, stream.model(inputs))
    assert_same(profile.result, in_python(stream.behaviour.function, inputs), 1e-3)
    assert profile.cycles <= 11 * stream.interval + stream.latency + 1
