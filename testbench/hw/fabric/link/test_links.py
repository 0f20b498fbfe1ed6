"""The links' RTL, on the devices of a cluster."""

import random

import pytest
from amaranth.hdl import Module
from amaranth.sim import Simulator

from tailrace.hw.fabric.link.links import Links
from tailrace.hw.fabric.link.plan import Channel, LinkPlan
from tailrace.sim.cable import Cable
from testbench.hw.fabric.link.lines import chatter, elements, run, transfer
from testbench.hw.fabric.link.traffic import Message, Transfer

NOISY = Cable(bit_error_rate=1e-4)


@pytest.mark.one_in(3)
@pytest.mark.parametrize(
    "conditions",
    [
        {},
        {"stalls": 0.6},
        {"cable": Cable(bit_error_rate=1e-5), "stalls": 0.1},
        {"cable": Cable(microseconds=0.05, bit_error_rate=1e-4)},
        {"cable": Cable(microseconds=3, gbps=20, bit_error_rate=1e-5)},
    ],
)
def test_nothing_is_lost_repeated_or_reordered(conditions):
    transfers, expected = chatter(3, messages=12)
    traffic = run(3, transfers, **conditions)
    assert traffic.received == expected
    assert (traffic.rejected_frames > 0) == ("cable" in conditions)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(40))
def test_nothing_is_lost_under_any_conditions(seed):
    rng = random.Random(seed)
    cable = Cable(
        microseconds=10 ** rng.uniform(-2, 0.4),
        gbps=rng.choice([30, 100]),
        bit_error_rate=10 ** rng.uniform(-6, -3.6),
    )
    transfers, expected = chatter(4, messages=30, seed=seed)
    assert run(4, transfers, cable=cable, stalls=rng.choice([0, 0.1, 0.7]), seed=seed)[0] == expected


@pytest.mark.parametrize(("channel", "words", "hops"), [("whole", 1, 1), ("wide", 2, -1)])
def test_payload_fills_92_percent_of_a_cable(channel, words, hops):
    short, long = (run(2, transfer(channel, count // words, hops)).cycles for count in (1000, 3000))
    assert 0.92 <= 2000 / (long - short) < 1


def test_a_channel_that_is_not_read_holds_up_no_other():
    unread, other = elements("whole", 512 - 32), elements("narrow", 600)
    transfers = {
        0: Transfer([Message("whole", unread), Message("narrow", other)]),
        1: Transfer(receives={"narrow": len(other), "whole": len(unread)}, postponed="whole"),
    }
    received = run(2, transfers, cable=NOISY).received[1]
    assert (received["narrow"][0], received["whole"][0]) == (other, unread)


def test_a_word_that_is_partly_filled_leaves_without_last():
    sent = elements("narrow", 8)
    transfers = {0: Transfer([Message("narrow", sent, last=False)]), 1: Transfer(receives={"narrow": 8})}
    assert run(2, transfers).received[1] == {"narrow": (sent, [0] * 8)}


def test_each_hop_adds_the_cable_and_the_same_few_cycles():
    one, two, three = (run(4, transfer("far", 1, hops)).cycles for hops in (1, 2, 3))
    assert 150 < two - one == three - two < 190


def test_an_idle_link_is_silent():
    soon, late = (run(2, transfer("whole", 100, rests=rests)).link_words for rests in (2000, 9000))
    assert soon == late > 100


def test_a_ring_of_one_hears_itself():
    sent = elements("far", 5)
    traffic = run(1, {0: Transfer([Message("far", sent, 2)], {"far": 5})}, periodic=True)
    assert traffic.received == [{"far": (sent, [0, 0, 0, 0, 1])}]


@pytest.mark.parametrize(("far", "miswired"), [("west", False), ("east", True)])
def test_a_port_ignores_a_peer_with_other_channels(far, miswired):
    out, back = (
        Channel("out", 256, send="east", receive="west"),
        Channel("back", 256, send="west", receive="east"),
    )
    m = Module()
    m.submodules.links = links = Links(LinkPlan((out, back), window=64))
    tx, rx = links.ports.cable_east.tx, getattr(links.ports, f"cable_{far}").rx
    m.d.comb += [rx.valid.eq(tx.valid), rx.payload.eq(tx.payload), tx.ready.eq(1), links.send_out.valid.eq(1)]

    async def bench(ctx):
        await ctx.tick().repeat(70)
        assert ctx.get(links.ports.status.ports[far].miswired) == miswired
        assert (ctx.get(links.receive_out.valid), ctx.get(links.receive_back.valid)) == (not miswired, 0)

    simulator = Simulator(m)
    simulator.add_clock(1e-6)
    simulator.add_testbench(bench)
    simulator.run()
