import pytest

from tailrace.cores.parts import PARTS, parse_part
from tailrace.hw.fabric.dram import Dram

GIB = 1 << 30


@pytest.mark.parametrize(
    ("name", "gibibytes", "gigabytes_a_second"),
    [("U200", 64, 77), ("U250", 64, 77), ("U280", 8, 461), ("U55C", 16, 461), ("F2", 16, 461)],
)
def test_a_card_has_its_data_sheets_memory_and_less_logic_than_its_chip(name, gibibytes, gigabytes_a_second):
    part = parse_part(name)
    assert part.memory.banks * part.memory.bank_bytes == gibibytes * GIB
    assert round(part.memory.banks * part.memory.bytes_per_second / 1e9) == gigabytes_a_second
    assert len(part.card.dies) == part.dies and 0.8 * part.luts < part.free.luts < 0.9 * part.luts
    assert all(free <= getattr(part, name) for name, free in part.free._asdict().items())


def test_a_banks_rate_follows_from_its_bandwidth_and_the_clock():
    assert Dram.of(PARTS["xcvu9p"], 300, banks=4) == Dram()
    assert [Dram.of(PARTS["xcu280"], mhz, banks=1).rate for mhz in (200, 300, 450)] == [1, 0.75, 0.5]
