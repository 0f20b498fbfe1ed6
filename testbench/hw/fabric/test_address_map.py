# amaranth: UnusedElaboratable=no

import pytest

from tailrace.cores.errors import InputError
from tailrace.hw.fabric.address_map import AddressMap, Region
from testbench.hw.fabric.streams import Lookup

MAP = AddressMap.of(Lookup().signature)


def test_parameters_come_first_and_tables_are_aligned():
    assert (MAP.parameters, MAP.tables) == (
        (Region("offset", 0, 40, 8, ()), Region("scale", 8, 9, 4, (2,))),
        (Region("narrow", 32, 12, 4, (8,)), Region("wide", 128, 70, 16, (5,))),
    )


def test_writes():
    writes = MAP.writes({"offset": 0xAB_0000_0001, "scale": [5, 6]}, {"wide": [2**69 + 7, 2**32]})
    assert writes[:4] == [(0, 1), (4, 0xAB), (8, 5), (12, 6)]
    assert writes[4:] == [(128, 7), (132, 0), (136, 32), (144, 0), (148, 1), (152, 0)]


@pytest.mark.parametrize(
    ("parameters", "tables", "message"),
    [
        ({"ofset": 1}, {}, "no parameter ofset; the parameters are: offset, scale"),
        ({"offset": 2**40}, {}, "40 bits"),
        ({"scale": 1}, {}, "shape"),
        ({}, {"wide": [0] * 6}, "holds 5 entries"),
    ],
)
def test_bad_values_are_refused(parameters, tables, message):
    with pytest.raises(InputError, match=message):
        MAP.writes(parameters, tables)
