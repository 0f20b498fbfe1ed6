import random

import pytest
from amaranth.hdl import Module, Mux, Signal
from amaranth.lib import data, wiring

from tailrace.hw.fabric.core import core_members
from tailrace.hw.fabric.elastic import SHALLOW, ResultQueue
from testbench.hw.fabric.streams import PACES, Increment, exchange

WORDS = [(x, random.Random(x).getrandbits(1)) for x in range(120)]


@pytest.mark.parametrize("pace", PACES[1:])
@pytest.mark.parametrize("latency", [0, 1, 17, SHALLOW + 5])
def test_nothing_is_lost(latency, pace):
    trace = exchange(Increment(latency=latency), WORDS, len(WORDS), **pace)
    assert trace.received == [(x + 1, last) for x, last in WORDS]


@pytest.mark.parametrize("latency", [0, 1, 6, 17, SHALLOW + 5])
def test_takes_a_word_each_cycle_at_the_stated_latency(latency):
    trace = exchange(Increment(latency=latency), WORDS, len(WORDS))
    assert trace.accepted_at == list(range(len(WORDS)))
    assert trace.received_at == [cycle + latency + 1 for cycle in trace.accepted_at]


@pytest.mark.parametrize("pace", PACES)
def test_only_some_words_yield(pace):
    expected = [(x + 1, 1) for x, last in WORDS if last]
    trace = exchange(Increment(latency=9, only_last=True, spacing=4), WORDS, len(expected), **pace)
    assert trace.received == expected


@pytest.mark.parametrize(("spacing", "full_rate"), [(4, True), (5, False)])
def test_the_queue_is_just_deep_enough(spacing, full_rate):
    words = [(x, x % 4 == 3) for x in range(80)]
    trace = exchange(Increment(latency=9, only_last=True, spacing=spacing), words, 20)
    assert (trace.accepted_at[-1] == len(words) - 1) == full_rate


class CountDown(wiring.Component):
    """Answers n with n, n - 1, ..., 1, for n up to 7."""

    def __init__(self):
        super().__init__(core_members(data.StructLayout({"n": 3}), data.StructLayout({"n": 3})))

    def elaborate(self, platform):
        m = Module()
        m.submodules.queue = queue = ResultQueue(self.o.payload.shape(), depth=10, burst=7)
        wiring.connect(m, queue.o, wiring.flipped(self.o))
        left = Signal(3)
        m.d.comb += [
            self.i.ready.eq(queue.room & (left == 0)),
            queue.reserve.eq(Mux(self.i.valid & self.i.ready, self.i.payload.data.n, 0)),
            queue.i.valid.eq(left != 0),
            queue.i.payload.data.n.eq(left),
        ]
        m.d.sync += left.eq(Mux(left, left - 1, queue.reserve))
        return m


@pytest.mark.parametrize("pace", PACES)
def test_bursts_are_reserved_whole(pace):
    sizes = random.Random(2).choices(range(8), k=40)
    expected = [(k, 0) for n in sizes for k in range(n, 0, -1)]
    assert exchange(CountDown(), [(n, 0) for n in sizes], len(expected), **pace).received == expected
