# amaranth: UnusedElaboratable=no

import numpy as np
import pytest
from amaranth.sim import Simulator

import tailrace as tr
from tailrace.hw.hls.bare import Bare

CYCLES = 60


@pytest.mark.parametrize("enable", [False, True])
def test_results_follow_by_the_latency_in_enabled_cycles(enable):
    table = tr.tabulate(np.sqrt, domain=(0, 4), error=0.01)
    pipe = tr.compile(lambda v, *, k: (k * table(v[0]), v[::-1]), format="e5m10", shapes={"v": (2,)})
    bare, rng = Bare(pipe, enable=enable), np.random.default_rng(0)
    format = tr.Float(5, 10)
    v, k = format.encode(rng.uniform(0, 4, (CYCLES, 2))), int(format.encode(1.5))
    is_enabled, seen = rng.random(CYCLES) < (0.6 if enable else 1), []

    async def bench(ctx):
        ctx.set(bare.k, k)
        for (low, high), moves in zip(v.tolist(), is_enabled.tolist(), strict=True):
            ctx.set(bare.v, high << 16 | low)
            if enable:
                ctx.set(bare.ce, moves)
            if moves:
                seen.append((ctx.get(bare.result_0), ctx.get(bare.result_1)))
            ctx.set(bare.clk, 1)
            ctx.set(bare.clk, 0)

    simulator = Simulator(bare)
    simulator.add_testbench(bench)
    simulator.run()
    roots, pairs = pipe.model(v[is_enabled], k=k, raw=True)
    wanted = list(zip(roots.tolist(), (pairs[:, 1] << 16 | pairs[:, 0]).tolist(), strict=True))
    assert set(bare.signature.members) == {"clk", "v", "k", "result_0", "result_1", *["ce"] * enable}
    assert len(seen) > 2 * pipe.latency
    assert seen[pipe.latency :] == wanted[: -pipe.latency]


@pytest.mark.parametrize("kernel", [lambda clk: clk, lambda ce: ce, lambda result: result])
def test_an_argument_cannot_take_the_name_of_another_port(kernel):
    with pytest.raises(tr.InputError, match="cannot have an argument called"):
        Bare(tr.compile(kernel), enable=True)


def test_a_loadable_table_is_refused():
    with pytest.raises(tr.InputError, match="needs the AXI4-Lite port"):
        Bare(tr.compile(tr.tabulate(np.sin, domain=(0, 1), error=0.01, loadable=True)))


def test_a_port_needs_an_ascii_name():
    with pytest.raises(tr.InputError, match="σ cannot name a Verilog port"):
        Bare(tr.compile(lambda σ: σ))
