"""Gives each bit of a 7-series carry chain LUTs of its own, as Vivado does.

A bit's inputs S and DI come from the two halves of the LUT beside it, which share five pins. nextpnr moves a
LUT there only if nothing else reads it. Otherwise it adds one that passes the signal on, for 0.6 ns more.
"""

import itertools
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple, TypeAlias

Bit: TypeAlias = int | str
"""A net's number, or a constant such as "0"."""

_SHARED_PINS = 5


class _Function(NamedTuple):
    """A LUT's inputs, and its INIT, whose last character is for all zeros."""

    inputs: list[Bit]
    table: str


def copy_carry_luts(module: dict[str, Any]) -> None:
    """Changes a flat module of Yosys's JSON in place. It computes what it did."""
    cells = module["cells"]
    drivers = {cell["connections"]["O"][0]: name for name, cell in cells.items() if _function(cell)}
    readers = Counter(bit for cell in cells.values() for bit in _inputs(cell))
    readers.update(bit for port in module["ports"].values() for bit in port["bits"])
    named = (bit for net in module["netnames"].values() for bit in net["bits"])
    fresh = itertools.count(1 + max(bit for bit in (*named, *readers) if isinstance(bit, int)))

    def driver(bit: Bit) -> _Function | None:
        return _function(cells[drivers[bit]]) if bit in drivers else None

    def drive(pins: list[Bit], at: int, function: _Function) -> None:
        readers.update(function.inputs)
        readers[old := pins[at]] -= 1
        if not readers[old] and old in drivers:
            readers.subtract(_inputs(cells.pop(drivers.pop(old))))
        pins[at] = next(fresh)
        cells[f"$carry_lut${pins[at]}"] = _lut(function, pins[at])

    for carry in [cell["connections"] for cell in cells.values() if cell["type"] == "CARRY4"]:
        for at, (select, direct) in enumerate(zip(carry["S"], carry["DI"], strict=True)):
            if not (propagate := driver(select)):
                continue
            passed = _Function([direct], "10")
            if isinstance(direct, str):
                passed = _Function(propagate.inputs[:1], "11" if direct == "1" else "00")
            choices = (x for x in (driver(direct), passed) if x)
            if generate := next((x for x in choices if _fit(x, propagate)), None):
                drive(carry["S"], at, propagate)
                drive(carry["DI"], at, generate)


def _fit(a: _Function, b: _Function) -> bool:
    return len({*a.inputs, *b.inputs}) <= _SHARED_PINS


def _function(cell: dict[str, Any]) -> _Function | None:
    if cell["type"] == "INV":
        return _Function(cell["connections"]["I"], "01")
    if not cell["type"].startswith("LUT"):
        return None
    inputs = [cell["connections"][f"I{k}"][0] for k in range(int(cell["type"].removeprefix("LUT")))]
    return _Function(inputs, cell["parameters"]["INIT"])


def _inputs(cell: dict[str, Any]) -> Iterator[Bit]:
    directions = cell.get("port_directions", {})
    return (
        bit for port, bits in cell["connections"].items() if directions.get(port) != "output" for bit in bits
    )


def _lut(function: _Function, output: Bit) -> dict[str, Any]:
    inputs = {f"I{k}": [bit] for k, bit in enumerate(function.inputs)}
    return {
        "type": f"LUT{len(inputs)}",
        "parameters": {"INIT": function.table},
        "attributes": {},
        "port_directions": dict.fromkeys(inputs, "input") | {"O": "output"},
        "connections": inputs | {"O": [output]},
    }
