"""What a design costs on a part, from Yosys, and on ECP5 and Artix-7 how fast it runs, from nextpnr."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from tailrace.cores.errors import InputError
from tailrace.cores.parts import Part
from tailrace.netlist import Verilog
from tailrace.netlist.names import escaped
from tailrace.tools import artix, artix_netlist, nextpnr, toolchain, yosys

_CLOCKS = ("aclk", "clk")
_WRAPPER = "registered$ports"  # no design's module has a dollar in its name
_SERIAL_WRAPPER = "serial$ports"


@dataclass(frozen=True, kw_only=True)
class Counts:
    """`luts` includes inverters, shift registers and RAM in LUTs. `brams` is in blocks of 18 kb."""

    luts: int
    ffs: int
    dsps: int
    brams: int
    urams: int
    cells: Mapping[str, int] = field(repr=False, hash=False)  # by Yosys's type, counted above or not


@dataclass(frozen=True, kw_only=True)
class SharedResources(Counts):
    """The resources of one instance of a shared module, including its submodules."""

    name: str
    instances: int


@dataclass(frozen=True, kw_only=True)
class Resources(Counts):
    """A whole design. `mhz` and `critical_path` are None unless it was routed."""

    shared: tuple[SharedResources, ...]
    tools: Mapping[str, str] = field(hash=False)  # their versions, by name
    command: str  # after which Yosys's `stat` lists `cells`
    caveat: str | None = None
    mhz: float | None = None
    critical_path: str | None = field(default=None, repr=False)


def measure(verilog: Verilog, part: Part, *, route_mhz: float | None = None) -> Resources:
    """Synthesizes, and with `route_mhz` also places and routes for that clock. Results are cached.

    Each module is mapped once, unflattened, so nothing is optimised across a shared module's ports. Routing
    takes the flattened design with a register on every port; the counts leave those registers out.
    """
    if route_mhz is None:
        return _count(verilog, part)
    if not 0 < route_mhz < math.inf:
        raise InputError(f"cannot route for a clock of {route_mhz} MHz; ask for a positive number")
    version, resources = _router(part).tool.version, _count(verilog, part)
    needs = {
        "LUTs": (resources.luts, part.luts),
        "flip-flops": (resources.ffs, part.ffs),
        "multipliers": (resources.dsps, part.dsps),
        "block RAMs": (resources.brams, part.brams),
    }
    nextpnr.check_fit(part, needs)
    timing, tools = route(verilog, part, route_mhz), {**resources.tools, "nextpnr": version}
    return replace(resources, mhz=timing.mhz, critical_path=timing.critical_path, tools=tools)


def route(verilog: Verilog, part: Part, mhz: float) -> nextpnr.Timing:
    """Places and routes for that clock, with a register on every port."""
    router, text = _router(part), verilog.text + _wrapper(verilog)
    if isinstance(router, artix.Router):
        files = {"design.v": text + _serial_wrapper(verilog)}
        shared = {module.name: module.instances for module in verilog.shared}
        netlist = artix_netlist.map_netlist(files, _SERIAL_WRAPPER, shared=shared)
    else:
        netlist = yosys.map_netlist(text, _WRAPPER, part.family)
    return router.route(netlist, mhz)


def _router(part: Part) -> artix.Router | nextpnr.Router:
    return artix.router(part) if part.name in nextpnr.ARTIX_DEVICES else nextpnr.router(part)


def _count(verilog: Verilog, part: Part) -> Resources:
    tools = {"yosys": toolchain.require("yosys").version}
    flow = yosys.flow(part.family)
    # Mapping follows the order of Yosys's internal names. Only one run on the whole text, as a user would
    # make it, gives the user's counts.
    own = yosys.count_cells(verilog.text, verilog.top, part.family)

    def cells(name: str) -> dict[str, int]:
        total = Counter[str]()
        for kind, count in own[name].items():
            inside = cells(kind) if kind in own else {kind: 1}
            total.update({cell: count * each for cell, each in inside.items()})
        return dict(sorted(total.items()))

    shared = tuple(
        SharedResources(
            name=module.name,
            instances=module.instances,
            cells=cells(module.name),
            **flow.resources(cells(module.name)),
        )
        for module in verilog.shared
        if module.name in own  # Yosys drops a module whose outputs nothing reads
    )
    whole = cells(verilog.top)
    counts: dict[str, Any] = flow.resources(whole)
    command = flow.synthesis(verilog.top, flatten=False)
    return Resources(shared=shared, tools=tools, command=command, caveat=flow.caveat, cells=whole, **counts)


def _wrapper(verilog: Verilog) -> str:
    """A module around the design that registers every port, so that all its logic counts toward the clock."""
    ports, body, connections = ["input clock"], [], []
    for port in verilog.ports:
        inner, outer, size = f"inner_{port.name}", f"outer_{port.name}", f"[{port.width - 1}:0]"
        if port.name in _CLOCKS:
            inner = "clock"
        elif port.direction == "input":
            ports.append(f"input {size} {outer}")
            body.append(f"reg {size} {inner}; always @(posedge clock) {inner} <= {outer};")
        else:
            ports.append(f"output reg {size} {outer}")
            body.append(f"wire {size} {inner}; always @(posedge clock) {outer} <= {inner};")
        connections.append(f".{escaped(port.name)}({inner})")
    header, instance = (
        f"module {_WRAPPER} ({', '.join(ports)});",
        f"{verilog.top} unit ({', '.join(connections)});",
    )
    return "\n".join([header, *body, instance, "endmodule\n"])


def _serial_wrapper(verilog: Verilog) -> str:
    """Around that one, for a router that wants a pin for each port: two shift registers and three pins."""
    ends, connections = {"input": 0, "output": 0}, [".clock(clock)"]
    for port in (port for port in verilog.ports if port.name not in _CLOCKS):
        connections.append(f".outer_{port.name}({port.direction}s[{ends[port.direction]}+:{port.width}])")
        ends[port.direction] += port.width
    return f"""\
module {_SERIAL_WRAPPER} (input clock, serial_in, output serial_out);
  reg [{ends["input"]}:0] inputs;
  reg [{ends["output"]}:0] gathered;
  wire [{ends["output"] - 1}:0] outputs;
  always @(posedge clock) inputs <= inputs << 1 | serial_in;
  always @(posedge clock) gathered <= gathered >> 1 ^ outputs;
  assign serial_out = gathered[0];
  {_WRAPPER} ports ({", ".join(connections)});
endmodule
"""
