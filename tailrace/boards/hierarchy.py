"""Joins Verilog modules, whichever generator wrote them, by the names of their ports."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from tailrace.netlist import Verilog


class Pin(NamedTuple):
    """A port. Its `direction` is Verilog's word for it."""

    name: str
    direction: str
    width: int


class Unit(NamedTuple):
    """A module, in a `text` that also has those below it."""

    name: str
    pins: tuple[Pin, ...]
    text: str

    @classmethod
    def of(cls, verilog: Verilog) -> "Unit":
        pins = tuple(Pin(port.name, port.direction, port.width) for port in verilog.ports)
        return cls(verilog.top, pins, verilog.text)


def join(name: str, units: Sequence[Unit]) -> Unit:
    """A module with one instance of each. Its text has only itself.

    A name that is an output of one unit and an input of another is a wire. Every other name is a port.
    """
    nets: dict[str, list[Pin]] = defaultdict(list)
    for unit in units:
        for pin in unit.pins:
            nets[pin.name].append(pin)
    assert all(len({pin.width for pin in ends}) == 1 for ends in nets.values())
    ports = {net: ends[0] for net, ends in nets.items() if len({pin.direction for pin in ends}) == 1}
    lines = [
        f"module {name} (",
        ",\n".join(f"  {pin.direction} wire [{pin.width - 1}:0] {net}" for net, pin in ports.items()),
        ");",
        *(f"  wire [{ends[0].width - 1}:0] {net};" for net, ends in nets.items() if net not in ports),
    ]
    for unit in units:
        connections = ",\n".join(f"    .{pin.name}({pin.name})" for pin in unit.pins)
        lines += [f"  {unit.name} {unit.name} (", connections, "  );"]
    return Unit(name, tuple(ports.values()), "\n".join([*lines, "endmodule", ""]))
