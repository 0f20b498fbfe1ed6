import numpy as np
import pytest
from amaranth.lib.data import StructLayout

from tailrace.hw.fabric.packing import pack, unpack
from tailrace.hw.fabric.switch import Switch, split, tag, tagged
from testbench.hw.fabric.streams import PACES, Increment, exchange

ROUTES = np.random.default_rng(0).integers(4, size=150).tolist()


def three_cores():
    return Switch(
        {"a": Increment(8, latency=0), "b": Increment(20, latency=9), "c": Increment(12, latency=4)}
    )


@pytest.mark.parametrize("pace", PACES[2:])
def test_each_word_meets_its_core_and_strays_are_dropped(pace):
    words = [(core | x << 2, x % 3 == 0) for x, core in enumerate(ROUTES)]
    received = exchange(three_cores(), words, len(ROUTES) - ROUTES.count(3), **pace).received
    for core in range(3):
        expected = [(bits + (1 << 2), last) for bits, last in words if bits & 3 == core]
        assert [word for word in received if word[0] & 3 == core] == expected


def test_one_core_alone_gets_every_cycle():
    trace = exchange(three_cores(), [(1 | x << 2, 0) for x in range(60)], 60)
    assert trace.received_at[-1] - trace.received_at[0] == 59


def test_cores_with_words_waiting_take_turns():
    switch = Switch({name: Increment(latency=20) for name in "abc"})
    words = [(core, 0) for core in range(3) for _ in range(20)]
    order = [bits & 3 for bits, _ in exchange(switch, words, 60, stalls=0.9).received]
    assert all(set(order[k : k + 3]) == {0, 1, 2} for k in range(15, 40))


def test_the_host_tags_and_splits():
    layouts = [StructLayout({"x": width}) for width in (8, 20, 12)]
    layout = tagged(layouts)
    words = np.vstack(
        [
            tag(layout, 2, pack(layouts[2], {"x": [0x123, 0x456]})),
            tag(layout, 0, pack(layouts[0], {"x": [7]})),
        ]
    )
    assert words.tolist() == [[2, 0x23, 1, 0], [2, 0x56, 4, 0], [0, 7, 0, 0]]
    parts = split(words, 3)
    assert [len(part) for part in parts] == [1, 0, 2]
    assert unpack(layouts[2], parts[2])["x"].tolist() == [0x123, 0x456]
