from collections import Counter

from tailrace.tools.fanout import MOST_LOADS, copy_registers


def flip_flop(d, q, reset="0"):
    return {
        "type": "FDRE",
        "parameters": {"INIT": "1"},
        "port_directions": {"D": "input", "R": "input", "Q": "output"},
        "connections": {"D": [d], "R": [reset], "Q": [q]},
    }


def test_each_submodule_gets_its_own_copy_of_a_reset():
    cells = {"reset": flip_flop(2, 3), "data": flip_flop(2, 4)}
    for k in range(3 * MOST_LOADS):
        cells[f"lane{k % 3}.register{k}"] = flip_flop(4 if k < 2 * MOST_LOADS - 1 else 2, 5 + k, reset=3)
    count = len(cells)
    copy_registers({"cells": cells, "netnames": {"unused": {"bits": [1000]}}})

    drivers = {cell["connections"]["Q"][0]: cell for cell in cells.values()}
    resets = Counter((name[:5], *cell["connections"]["R"]) for name, cell in cells.items() if "lane" in name)
    assert len(drivers) == len(cells) == count + 2 and 1000 not in drivers
    assert list(resets.values()) == [MOST_LOADS] * 3 and len({net for _, net in resets}) == 3
    assert all(drivers[net] == flip_flop(2, net) for _, net in resets)
