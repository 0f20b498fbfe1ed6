"""Copies each flip-flop with very many loads, as vendors' tools do, so that a copy can lie near its own."""

import itertools
import math
from collections import defaultdict
from typing import Any

MOST_LOADS = 128
"""Of a copy. A flip-flop with twice as many is copied."""


def copy_registers(module: dict[str, Any]) -> None:
    """Changes a flat module of Yosys's JSON in place. It computes what it did.

    The loads are shared out in the order of their names, which keeps those of a submodule together.
    """
    cells, loads = module["cells"], defaultdict[int | str, list[tuple[list[int], int]]](list)
    for _, cell in sorted(cells.items()):
        for port, bits in cell["connections"].items():
            if cell.get("port_directions", {}).get(port) == "input":
                for at, bit in enumerate(bits):
                    loads[bit].append((bits, at))
    wires = (*(net["bits"] for net in module["netnames"].values()), *_connections(cells))
    fresh = itertools.count(1 + max(bit for bits in wires for bit in bits if isinstance(bit, int)))

    for name, cell in [each for each in cells.items() if each[1]["type"] in ("FDRE", "FDSE")]:
        own = loads[cell["connections"]["Q"][0]]
        count = math.ceil(len(own) / MOST_LOADS) if len(own) >= 2 * MOST_LOADS else 1
        for k in range(1, count):
            inputs, output = {port: list(bits) for port, bits in cell["connections"].items()}, next(fresh)
            cells[f"{name}$copy{k}"] = cell | {"connections": inputs | {"Q": [output]}}
            for bits, at in own[k * len(own) // count : (k + 1) * len(own) // count]:
                bits[at] = output


def _connections(cells: dict[str, Any]) -> list[list[int | str]]:
    return [bits for cell in cells.values() for bits in cell["connections"].values()]
