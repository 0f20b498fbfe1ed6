"""The delays that nextpnr 0.11 leaves out on 7-series parts: all of a DSP48E1's, and those from the clock
to the output of a LUT RAM or a shift register.

The figures are nanoseconds at the slow corner of speed grade 1, from Project X-Ray's database for Artix-7.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

from tailrace.tools.paths import Pin, TimingGraph

LUT_RAM, SHIFT_REGISTER = 1.163, 1.472
_BLOCK_RAM, _BLOCK_RAM_SETUP = 2.454, 0.737


class _Input(NamedTuple):
    """A DSP's input: the setup of its own register and that one's delay, and the way on from either."""

    register: str | None
    setup: float
    launch: float
    to_m: float | None  # the setup of the M register, if the input goes through the multiplier
    to_p: float  # likewise of the P register
    through: float  # to the output P


_A, _B = _Input("AREG", 0.362, 0.168, 1.928, 3.722, 3.841), _Input("BREG", 0.450, 0.157, 1.743, 3.536, 3.656)
_INPUTS = {
    "A": _A,
    "ACIN": _A,
    "B": _B,
    "BCIN": _B,
    "D": _Input("DREG", 0.413, 0.250, 1.798, 3.591, 3.710),
    "INMODE": _Input("INMODEREG", 0.449, 0.188, 2.012, 3.805, 3.923),
    "C": _Input("CREG", 0.233, 0.471, None, 1.701, 1.820),
    "OPMODE": _Input("OPMODEREG", 0.449, 0, None, 2.209, 2.326),
    "ALUMODE": _Input("ALUMODEREG", 0.246, 0, None, 1.978, 2.098),
    "CARRYIN": _Input("CARRYINREG", 0.299, 0.348, None, 1.298, 1.416),
    "PCIN": _Input(None, 0, 0, None, 1.400, 1.518),
}
_PRE_ADDER, _AD_SETUP = 1.360, 1.756
_FROM_M, _FROM_P, _TO_CASCADE = 2.305, 0.434, 0.195
_OPERAND_CASCADE = 0.864  # from A or B, or from its register
_CONTROL_SETUP = 0.543  # of the slowest enable or reset of a data register


def add_missing_delays(graph: TimingGraph, cells: Mapping[str, Any]) -> None:
    """`cells` are those of the routed netlist, as nextpnr's JSON has them.

    Two LUTs in one site share their pins, so this also drops the arcs from inputs that only the other uses.
    """
    for name, cell in cells.items():
        attributes, ports = cell["attributes"], {port for port, bits in cell["connections"].items() if bits}
        outputs = [Pin(name, port) for port in ports & {"O5", "O6"}]
        if cell["type"].startswith("DSP48E1"):
            _add_dsp(graph, name, ports, cell["parameters"])
        elif "X_LUT_AS_SRL" in attributes or "X_LUT_AS_DRAM" in attributes:
            graph.launches |= dict.fromkeys(
                outputs, SHIFT_REGISTER if "X_LUT_AS_SRL" in attributes else LUT_RAM
            )
        elif attributes.get("X_ORIG_TYPE", "").startswith("LUT"):
            for output in outputs:
                arcs = graph.arcs[output].items()
                graph.arcs[output] = {pin: t for pin, t in arcs if f"X_ORIG_PORT_{pin.port}" in attributes}


def add_block_rams(graph: TimingGraph, cells: Mapping[str, Any]) -> None:
    """For a netlist that is only packed. nextpnr times block RAM once it has placed it."""
    for name, cell in cells.items():
        if cell["type"].startswith("RAMB"):
            for port, way in cell["port_directions"].items():
                if way == "output":
                    graph.launches[Pin(name, port)] = _BLOCK_RAM
                else:
                    graph.setups[Pin(name, port)] = _BLOCK_RAM_SETUP


def _add_dsp(graph: TimingGraph, cell: str, ports: set[str], parameters: Mapping[str, str]) -> None:
    """Adds a DSP48E1's timing arcs. All bits of a bus share one pin, named as the bus in lower case."""

    def has(register: str | None) -> bool:
        return register is not None and "1" in parameters.get(register, "1")

    buses = {port: port.rstrip("0123456789") for port in ports}
    result, adds_first = Pin(cell, "p"), parameters.get("USE_DPORT") == "TRUE"
    for name in _INPUTS.keys() & buses.values():
        input, start = _INPUTS[name], Pin(cell, name.lower())
        pins = [Pin(cell, port) for port, bus in buses.items() if bus == name]
        if has(input.register):
            graph.setups |= dict.fromkeys(pins, input.setup)
            graph.launches[start] = input.launch
        else:
            graph.arcs[start] |= dict.fromkeys(pins, 0)
        for port in (port for port, bus in buses.items() if name[0] in "AB" and bus == f"{name[0]}COUT"):
            graph.arcs[Pin(cell, port)][start] = _OPERAND_CASCADE

        before = _PRE_ADDER * (adds_first and name in ("A", "ACIN", "D"))
        if before and has("ADREG"):
            graph.setups[start], start, before = _AD_SETUP, Pin(cell, "ad"), 0
            graph.launches[start] = 0
        if input.to_m and has("MREG"):
            graph.setups[start] = before + input.to_m
        elif has("PREG"):
            graph.setups[start] = before + input.to_p
        else:
            graph.arcs[result][start] = before + input.through
    if has("PREG") or has("MREG"):
        graph.launches[result] = _FROM_P if has("PREG") else _FROM_M
    for port, bus in buses.items():
        if bus in ("P", "PCOUT"):
            graph.arcs[Pin(cell, port)][result] = _TO_CASCADE * (bus == "PCOUT")
        elif bus.startswith(("CE", "RST")):
            graph.setups[Pin(cell, port)] = _CONTROL_SETUP
