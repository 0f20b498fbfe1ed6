"""From an Amaranth component to self-contained Verilog-2005.

Amaranth's own back end is not used. It works bit by bit, needs a Yosys whose first start takes longer than
all the rest, and writes Verilog that Verilator warns about and that can stay X under Icarus.
"""

import gc
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal

from amaranth import hdl
from amaranth.lib import memory, wiring

from tailrace.cores.parts import Family
from tailrace.hw.fabric.shared import Shared
from tailrace.netlist.cells import Memory, Submodule
from tailrace.netlist.lower import CONTROLS, SHARED, lower
from tailrace.netlist.memories import MemoryPorts, vendor_attributes
from tailrace.netlist.names import Namespace, check_module_name, check_port_name
from tailrace.netlist.write import write_module

__all__ = ["Module", "Port", "Verilog", "to_verilog"]


@dataclass(frozen=True)
class Port:
    name: str
    direction: Literal["input", "output"]
    width: int


@dataclass(frozen=True)
class Module:
    """One module's definition, followed by those of its operators, and how many of it the design holds."""

    name: str
    ports: tuple[Port, ...]
    text: str
    instances: int
    children: tuple[str, ...]  # the modules that it instantiates


@dataclass(frozen=True)
class Verilog:
    """A design: a comment, its top module, then each shared module."""

    modules: tuple[Module, ...]
    source_lines: tuple[tuple[str, int], ...] = ()  # the files and lines of users that have logic in it
    banner: str = ""

    @property
    def text(self) -> str:
        return self.banner + "\n".join(module.text for module in self.modules)

    @property
    def top(self) -> str:
        return self.modules[0].name

    @property
    def ports(self) -> tuple[Port, ...]:
        return self.modules[0].ports

    @property
    def shared(self) -> tuple[Module, ...]:
        return self.modules[1:]


def to_verilog(component: wiring.Component, name: str, family: Family | None = None) -> Verilog:
    """The component as module `name`, with its hierarchy flattened except for `Shared` modules and operators.

    The ports are the members of its signature that have any bits, nested names joined by "__". So the
    component must make its clock domains from its own ports. The same component gives the same text.
    With a `family`, deep memories ask for the kind of RAM that suits it, and multipliers are safe from Yosys.
    """
    check_module_name(name)
    ports = [("__".join(map(str, path)), flow, signal) for path, flow, signal in _members(component)]
    for port, _, _ in ports:
        check_port_name(port, name)
    platform = _Platform(name, family)
    with _without_garbage_collection():
        platform.define(name, component, ports)
    return Verilog(tuple(platform.modules()), tuple(sorted(platform.source_lines)))


_Ports = list[tuple[str, wiring.Flow, hdl.Signal]]


class _Platform:
    """Writes each shared module when elaboration first meets it."""

    writes_primitives = True

    def __init__(self, top: str, family: Family | None) -> None:
        self._top, self._family = top, family
        self._module_names = Namespace([top])
        self.source_lines: set[tuple[str, int]] = set()
        self._shared: dict[Shared, str] = {}
        self._definitions: dict[str, tuple[tuple[Port, ...], str, Counter[str]]] = {}  # children first

    def get_shared_instance(
        self, shared: Shared, outside: wiring.Component, awake: hdl.Value | None
    ) -> hdl.Instance:
        if shared not in self._shared:
            self._shared[shared] = self._module_names.fresh(f"{self._top}_{shared.name}")
            sync, inside = hdl.ClockDomain("sync"), shared.copy()
            controls = [("clk", wiring.In, sync.clk), ("rst", wiring.In, sync.rst)]
            self.define(self._shared[shared], inside, controls + _inner_ports(inside), sync)
        ports = [
            ("i" if flow is wiring.In else "o", port, signal) for port, flow, signal in _inner_ports(outside)
        ]
        return hdl.Instance(
            SHARED + self._shared[shared],
            *ports,
            i_clk=hdl.ClockSignal(),
            i_rst=hdl.ResetSignal(allow_reset_less=True),
            i_awake=1 if awake is None else hdl.Value.cast(awake).bool(),
        )

    def get_memory(self, stored: memory.Memory) -> MemoryPorts:
        return MemoryPorts(stored)

    def define(self, name: str, design: hdl.Elaboratable, ports: _Ports, *domains: hdl.ClockDomain) -> None:
        netlist = lower(
            hdl.Fragment.get(design, self),
            inputs={port: signal for port, flow, signal in ports if flow is wiring.In},
            outputs={port: signal for port, flow, signal in ports if flow is wiring.Out},
            domains=domains,
            fences=bool(self._family and self._family.packs_dsps),
        )
        for cell in netlist.cells:
            if isinstance(cell, Memory):
                cell.attributes = vendor_attributes(cell, self._family)
            if cell.place.provenance.file:
                self.source_lines.add(cell.place.provenance[:2])
        order, is_shared = [port for port, _, _ in ports], name != self._top
        text = write_module(name, netlist, order, self._module_names, is_shared=is_shared)
        instances = (cell.module for cell in netlist.cells if isinstance(cell, Submodule))
        self._definitions[name] = (
            tuple(
                Port(port, "input" if flow is wiring.In else "output", len(signal))
                for port, flow, signal in ports
            ),
            text,
            Counter(module for module in instances if module in self._definitions),
        )

    def modules(self) -> Iterator[Module]:
        instances = Counter([self._top])
        for name, (ports, text, children) in reversed(self._definitions.items()):
            instances.update({child: count * instances[name] for child, count in children.items()})
            yield Module(name, ports, text, instances[name], tuple(children))


def _members(component: wiring.Component) -> Iterator[tuple[tuple[str | int, ...], wiring.Flow, hdl.Signal]]:
    for path, member, value in component.signature.flatten(component):
        signal = hdl.Value.cast(value)
        if isinstance(signal, hdl.Signal) and len(
            signal
        ):  # a stream that is always ready has a constant there
            yield path, member.flow, signal


def _inner_ports(component: wiring.Component) -> _Ports:
    """A shared module's ports, whose names nothing outside the file depends on."""
    names = Namespace(CONTROLS)
    return [
        (names.fresh("_".join(map(str, path))), flow, signal) for path, flow, signal in _members(component)
    ]


@contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """Elaboration makes millions of objects that all stay alive; the collector would keep scanning them."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()
