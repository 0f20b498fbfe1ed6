import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tailrace import InputError
from tailrace.hw.fabric.chunks.items import Items
from tailrace.hw.fabric.chunks.plan import PortPlan
from tailrace.hw.fabric.dram import Dram
from tailrace.hw.hardware.settings import read_bytes

PLAN = PortPlan(dram=Dram(banks=3, word_bytes=16), chunk=2, slots=64, ahead=4)


@given(st.lists(st.integers(0, 40), max_size=8), st.integers(1, 64))
def test_runs_come_back_whole(counts, width):
    items = Items(PLAN, {"x": width})
    values = np.arange(sum(counts), dtype=np.uint64) % min(1 << width, 251)
    chunks = items.to_chunks({"x": values}, lengths := items.lengths(counts))
    assert len(chunks) == items.pieces(counts).sum()
    assert all(0 < len(chunk.data) <= PLAN.chunk_bytes for chunk in chunks)
    patterns, found = items.from_chunks(chunks)
    assert np.array_equal(patterns["x"], values) and np.array_equal(found, lengths)


@pytest.mark.parametrize("slots", [4, 5, 7, 8, 100, 10**6])
def test_regions_lie_apart_within_the_capacity(slots):
    used = [slot for base, count in PLAN.regions(32 * slots).values() for slot in range(base, base + count)]
    assert used == list(range(len(used)))
    assert min(slots, 96) / 2 <= len(used) <= slots


@pytest.mark.parametrize(
    ("typed", "count"),
    [
        (4096, 4096),
        (1e6, 10**6),
        ("64k", 65536),
        (" 4 MiB ", 4 << 20),
        ("1.5MB", 1_500_000),
        ("2gib", 2 << 30),
        ("9 B", 9),
    ],
)
def test_sizes_as_people_type_them(typed, count):
    assert read_bytes("memory", typed) == count


@pytest.mark.parametrize("typed", ["", "-1", "1,5 MB", "lots", None])
def test_other_sizes_are_refused(typed):
    with pytest.raises(InputError, match="memory is a number of bytes"):
        read_bytes("memory", typed)
