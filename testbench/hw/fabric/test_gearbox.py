import random

import numpy as np
import pytest

from tailrace.hw.fabric.gearbox import Gear, Gearbox
from tailrace.hw.fabric.packing import pack
from testbench.hw.fabric.streams import PACES, Increment, exchange, to_pairs


@pytest.mark.parametrize("pace", [PACES[0], PACES[-1]])
@pytest.mark.parametrize(("limit", "beats"), [(512, 1), (64, 2), (32, 3), (8, 10)])
def test_wide_words_cross_in_beats(limit, beats, pace):
    core = Increment(75)
    gearbox = Gearbox(core, limit=limit)
    x = [random.Random(seed).getrandbits(74) for seed in range(20)]
    last = np.arange(20) % 3 == 1
    sent = to_pairs(*gearbox.gear_in.to_beats(pack(core.layout, {"x": x}), last))
    expected = to_pairs(*gearbox.gear_out.to_beats(pack(core.layout, {"x": [v + 1 for v in x]}), last))
    trace = exchange(gearbox, sent, 20 * beats, **pace)
    assert trace.received == expected
    if not pace:
        assert trace.accepted_at[-1] == trace.received_at[-1] - trace.received_at[0] == 20 * beats - 1


def test_the_host_cuts_and_joins_words():
    gear = Gear(word_bytes=5, beats=2)
    words, last = np.arange(1, 11, dtype=np.uint8).reshape(2, 5), np.array([True, False])
    beats, flags = gear.to_beats(words, last)
    assert beats.tolist() == [[1, 2, 3], [4, 5, 0], [6, 7, 8], [9, 10, 0]]
    assert flags.tolist() == [False, True, False, False]
    assert [part.tolist() for part in gear.to_words(beats, flags)] == [words.tolist(), last.tolist()]
