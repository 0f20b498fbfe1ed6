import random

import numpy as np
import pytest
from amaranth.sim import Simulator

import tailrace as tr
from tailrace.hw.hls.pipeline import CHUNK

HALF = tr.Float(5, 10, subnormals=True)


def kernel(v, x, *, gain=2.0, offset):
    return v * gain + offset, x < v[0]


@pytest.fixture(scope="module")
def pipe():
    return tr.compile(kernel, format=HALF, shapes={"v": (2,)})


def exchange(component, payloads, *, gaps=0.0, stalls=0.0, prepare=None):
    """Each result with its cycle, and the cycle in which each payload was taken. Gaps carry junk."""
    rng, taken, given = random.Random(0), [], []
    i, o = component.i, component.o

    async def bench(ctx):
        if prepare:
            await prepare(ctx)
        is_offered = False
        for cycle in range(10 * len(payloads) + 50):
            is_offered = is_offered or (len(taken) < len(payloads) and rng.random() >= gaps)
            ctx.set(i.valid, is_offered)
            if is_offered:
                ctx.set(i.payload, payloads[len(taken)])
            else:
                ctx.set(i.payload.as_value(), rng.getrandbits(i.payload.shape().size))
            ctx.set(o.ready, rng.random() >= stalls)
            if is_offered and ctx.get(i.ready):
                taken.append(cycle)
                is_offered = False
            if ctx.get(o.valid & o.ready):
                given.append((cycle, ctx.get(o.payload)))
            await ctx.tick()

    simulator = Simulator(component)
    simulator.add_clock(1e-6)
    simulator.add_testbench(bench)
    simulator.run()
    assert len(given) == len(payloads)
    return taken, given


@pytest.mark.parametrize(("gaps", "stalls"), [(0, 0), (0.5, 0), (0, 0.8), (0.5, 0.5)])
def test_component(gaps, stalls):
    pipe, format = tr.compile(kernel, format="q3.3", shapes={"v": (2,)}, mhz=500), tr.Fixed(3, 3)
    rng = np.random.default_rng(0)
    v, x = format.encode(rng.normal(size=(30, 2))), format.encode(rng.normal(size=30))
    component, offset = pipe.component(), int(format.encode(0.25))

    async def prepare(ctx):
        ctx.set(component.parameters.offset, offset)

    payloads = [{"v": a, "x": b} for a, b in zip(v.tolist(), x.tolist(), strict=True)]
    taken, given = exchange(component, payloads, gaps=gaps, stalls=stalls, prepare=prepare)
    scaled, is_less = pipe.model(v, x, offset=offset, raw=True)
    assert [list(payload.result_0) for _, payload in given] == scaled.tolist()
    assert [payload.result_1 for _, payload in given] == is_less.tolist()
    if not stalls:
        assert [cycle - pipe.latency for cycle, _ in given] == taken
    if not stalls and not gaps:
        assert taken == list(range(30))


def test_a_component_loads_its_table():
    table = tr.tabulate(np.sin, domain=(0, 1), error=0.01, clamp=True, loadable=True)
    pipe = tr.compile(table, format="uq1.8")
    component = pipe.component()

    async def prepare(ctx):
        port = component.tables.table
        for address, entry in enumerate(pipe.entries(np.cos)):
            for signal, value in ((port.addr, address), (port.data, entry), (port.en, 1)):
                ctx.set(signal, value)
            await ctx.tick()
        ctx.set(port.en, 0)

    x = range(0, 300, 23)
    _, given = exchange(component, [{"x": each} for each in x], prepare=prepare)
    assert [payload.result for _, payload in given] == pipe.model(x, table=np.cos, raw=True).tolist()


def test_the_model_rounds_as_numpy_does_in_that_format(pipe):
    rng = np.random.default_rng(0)
    v, x = rng.normal(size=(2 * CHUNK + 1, 2)), rng.normal(size=2 * CHUNK + 1)
    scaled, is_less = pipe.model(v, x, gain=0.3, offset=1)
    np.testing.assert_equal(scaled, v.astype(np.float16) * np.float16(0.3) + np.float16(1))
    np.testing.assert_equal(is_less, x.astype(np.float16) < v[:, 0].astype(np.float16))


def test_arguments_broadcast_and_may_be_named(pipe):
    scaled, is_less = pipe.model(x=np.arange(3)[:, np.newaxis], v=[[0, 1], [2, 3]], offset=0)
    assert scaled.tolist() == [[[0, 2], [4, 6]]] * 3
    assert is_less.tolist() == [[False, True], [False, True], [False, False]]
    scaled, is_less = pipe.model([1, 2], 0, offset=0)
    assert (scaled.tolist(), is_less.shape) == ([2, 4], ())


def test_raw_patterns_keep_bits_that_binary64_lacks():
    pipe = tr.compile(np.add, format="uq70.0")
    assert pipe.model([2**69 + 1, 2**63], 1, raw=True).tolist() == [2**69 + 2, 2**63 + 1]


def test_simulation_equals_the_model(pipe):
    v, x = np.random.default_rng(0).normal(size=(2, 5, 2)), [0, 1, -np.inf, np.nan, 1e-7]
    np.testing.assert_equal(tr.simulate(pipe, v, x, offset=3, simulator="icarus"), pipe.model(v, x, offset=3))


@pytest.mark.parametrize("run", [tr.Pipeline.model, tr.simulate])
def test_an_empty_batch(pipe, run):
    assert [result.shape for result in run(pipe, np.zeros((0, 2)), [], offset=0)] == [(0, 2), (0,)]


def test_the_latency_can_be_pinned():
    natural = tr.compile(np.add, format=HALF).latency
    assert tr.compile(np.add, format=HALF, latency=natural + 3).latency == natural + 3
    with pytest.raises(tr.InputError, match="latency"):
        tr.compile(np.add, format=HALF, latency=1)


@pytest.mark.parametrize(
    ("args", "kwargs", "message"),
    [
        (([1, 2], 3), {}, "kernel takes v, x, gain=, offset=, but got no offset"),
        (([1, 2],), {"offset": 0}, "got no x"),
        (([1, 2], 3, 4), {"offset": 0}, "got 3 positional"),
        (([1, 2], 3), {"offset": 0, "x": 1}, "a second x"),
        (([1, 2], 3), {"offset": 0, "gian": 1}, "the unknown gian"),
        (([1, 2, 3], 3), {"offset": 0}, r"must end in \(2,\)"),
        (([[1, 2]] * 2, [1, 2, 3]), {"offset": 0}, "differ in length"),
        (([1, 2], 3), {"offset": [0, 1]}, "the parameter offset has the shape"),
        (([1, 2], 1j), {"offset": 0}, "x: expected an array of real numbers"),
        (([1, 2], 0.5), {"offset": 0, "raw": True}, "x: bit patterns are integers"),
        (([1, 2], 1 << 16), {"offset": 0, "raw": True}, "x: bit patterns of binary16 lie between"),
    ],
)
def test_bad_calls(pipe, args, kwargs, message):
    with pytest.raises(tr.InputError, match=message):
        pipe.model(*args, **kwargs)


def test_the_default_format_has_the_range_of_binary64():
    pipe = tr.compile(lambda m, big_m, r: 6.674e-11 * m * big_m / r**2)
    assert pipe.model(5.972e24, 1.989e30, 1.496e11) == pytest.approx(3.5422e22, rel=1e-4)
