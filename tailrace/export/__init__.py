"""Compiled hardware as Verilog, with the manifest that describes it."""

from __future__ import annotations

import json
import re
from abc import ABC, abstractmethod
from dataclasses import asdict, dataclass, replace
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload
from weakref import WeakKeyDictionary

from tailrace.cores.errors import InputError
from tailrace.files.folders import digest, write_folder
from tailrace.hw.fabric.address_map import AddressMap
from tailrace.hw.fabric.axi import AxiTop
from tailrace.hw.hardware import Hardware
from tailrace.hw.hls.bare import Bare
from tailrace.hw.hls.pipeline import Pipeline
from tailrace.hw.programs import is_compiled, is_program
from tailrace.netlist import Verilog, to_verilog
from tailrace.netlist.banner import banner
from tailrace.netlist.command import command

if TYPE_CHECKING:
    from tailrace.export.synthesis import Resources
    from tailrace.hw.programs.program import Program

MANIFEST_VERSION = 1

# A program is simulated again and again, and its Verilog takes seconds to write.
_written: WeakKeyDictionary[Program, dict[str, Verilog]] = WeakKeyDictionary()


@dataclass(frozen=True)
class TopModule(ABC):
    """One top module, and what it was compiled from."""

    hardware: Hardware | Program
    verilog: Verilog

    def manifest(self) -> dict[str, Any]:
        """Everything that a user's logic or software needs to know of it. docs/verilog.md has the format."""
        hardware = self.hardware
        manifest = {
            "version": MANIFEST_VERSION,
            "generator": f"tailrace {metadata.version('tailrace')}",
            "name": hardware.name,
            "module": self.verilog.top,
            "sha256": digest(self.verilog.text),
            "interface": self.interface,
            "part": hardware.part,
            "mhz": float(hardware.mhz),
            "latency": hardware.latency,
            "ports": [asdict(port) for port in self.verilog.ports],
            **self._describe(),
        }
        return dict(json.loads(json.dumps(manifest)))

    def files(self) -> dict[str, str]:
        """The Verilog and the manifest, each named after the top module."""
        top = self.verilog.top
        return {f"{top}.v": self.verilog.text, f"{top}.json": json.dumps(self.manifest(), indent=2) + "\n"}

    def save(self, folder: Path) -> list[Path]:
        """Writes those files, and gives their paths. A failure leaves both as they were."""
        return write_folder(folder, self.files(), checksums=False)

    @property
    @abstractmethod
    def interface(self) -> str:
        """The kind of ports that it has."""

    @abstractmethod
    def _describe(self) -> dict[str, Any]:
        """The keys of the manifest that depend on that."""


@dataclass(frozen=True)
class ProgramBuild(TopModule):
    """A program behind its registers, with its banks of memory."""

    hardware: Program

    @property
    def interface(self) -> str:
        return "program"

    def _describe(self) -> dict[str, Any]:
        from tailrace.hw.programs.device.registers import (
            BASES,
            REPORTS,
            arguments,
            overlap_registers,
            pager_registers,
        )

        program, design = self.hardware, self.hardware.design
        own = zip(arguments(design.ports), design.registers, strict=True)
        named = [register._replace(name=symbol.detail) for register, symbol in own]
        paging = pager_registers(design.ports, design.memory.dram.banks) if program.pager else []
        copying = overlap_registers(design.ports) if design.memory.overlaps and not paging else []
        return {
            **program.describe(),
            "registers": [register._asdict() for register in (*BASES[: design.memory.dram.banks], *REPORTS)],
            "call_registers": [register._asdict() for register in (*named, *paging)],
            **({"overlap_registers": [register._asdict() for register in copying]} if copying else {}),
            "memory": asdict(design.memory.dram) | {"cache_bytes": design.memory.cache_bytes},
            **({"store": program.pager.describe()} if program.pager else {}),
            **({"devices": program.devices} if program.devices > 1 else {}),
            **_describe_links(program),
        }


@dataclass(frozen=True)
class Build(TopModule):
    """Hardware with streams. A bare module has an empty address map."""

    hardware: Hardware
    address_map: AddressMap
    is_bare: bool

    @property
    def clock(self) -> str:
        """The name of its clock port."""
        return "clk" if self.is_bare else "aclk"

    @property
    def interface(self) -> str:
        return "bare" if self.is_bare else "axi"

    def _describe(self) -> dict[str, Any]:
        described = self.hardware.describe()
        if self.is_bare:
            for field in described["inputs"] + described["outputs"]:
                field.update(port=field["name"], offset=0, stride=field["width"])
        for parameter, region in zip(described["parameters"], self.address_map.parameters, strict=False):
            parameter.update(asdict(region))
        manifest = {**described, "tables": [asdict(region) for region in self.address_map.tables]}
        if self.address_map.defer is not None:
            manifest["defer"] = self.address_map.defer
        if self.address_map.flags:
            manifest["flags"] = [asdict(flag) for flag in self.address_map.flags]
        return manifest


def _describe_links(program: Program) -> dict[str, Any]:
    if not program.links:
        return {}
    cables = [[end._asdict() for end in cable] for cable in program.topology.cables]
    return {"links": program.links.describe() | {"devices": program.devices, "cables": cables}}


def stem(hardware: Hardware | Program) -> str:
    """The name of its top module, unless another is chosen."""
    return "tailrace_" + re.sub(r"[^A-Za-z0-9_]", "_", hardware.name)[:64]


def check_compiled(hardware: object) -> None:
    if not is_compiled(hardware):
        raise InputError(
            f"{hardware!r} is not compiled; pass what tr.compile, tr.program, a pattern or tr.design returns"
        )


@overload
def build(hardware: Hardware, *, name: str | None = ..., bare: bool = ..., enable: bool = ...) -> Build: ...
@overload
def build(
    hardware: Program, *, name: str | None = ..., bare: bool = ..., enable: bool = ...
) -> ProgramBuild: ...
def build(
    hardware: Hardware | Program, *, name: str | None = None, bare: bool = False, enable: bool = False
) -> TopModule:
    """The hardware behind AXI ports, or a pipeline's bare datapath."""
    check_compiled(hardware)
    if enable and not bare:
        raise InputError("only a bare module has a clock enable; ask for both, or use the stream's tready")
    top = _top_module(hardware, stem(hardware) if name is None else name, bare, enable)
    # A function that makes no logic of its own is quoted too.
    function = getattr(hardware, "function", None) or getattr(hardware, "reference", None)
    is_users = not str(getattr(function, "__module__", "")).startswith("tailrace.")
    code = getattr(function, "__code__", None) if is_users and not getattr(hardware, "host", None) else None
    own = [(code.co_filename, line) for _, _, line in code.co_lines() if line][-1:] if code else []
    made_by = command(hardware, name=name, bare=bare, enable=enable)
    text = banner(top.manifest(), made_by, [*own, *top.verilog.source_lines])
    return replace(top, verilog=replace(top.verilog, banner=text))


def _top_module(hardware: Hardware | Program, name: str, bare: bool, enable: bool) -> TopModule:
    if is_program(hardware):
        if bare:
            raise InputError(f"{hardware.name} is a program, which needs its memory; it cannot be bare")
        written = _written.setdefault(hardware, {})
        if name not in written:
            written[name] = to_verilog(hardware.top(), name, hardware.timing.family)
        return ProgramBuild(hardware, written[name])
    if not bare:
        top = AxiTop(hardware.core())
        return Build(hardware, to_verilog(top, name, hardware.timing.family), top.address_map, is_bare=False)
    if not isinstance(hardware, Pipeline):
        raise InputError(f"{hardware.name} needs its streams; only a core or a compiled function can be bare")
    return Build(hardware, to_verilog(Bare(hardware, enable=enable), name), AddressMap((), ()), is_bare=True)


def verilog(
    hardware: Hardware | Program, *, name: str | None = None, bare: bool = False, enable: bool = False
) -> str:
    """Self-contained Verilog-2005 with the top module `name`, by default tailrace_<the hardware's name>.

    Its ports are AXI4-Stream and AXI4-Lite, or a program's AXI4-Lite and AXI4. With `bare` they are only a
    clock, the arguments, the parameters and the results, and with `enable` also a clock enable.
    """
    return build(hardware, name=name, bare=bare, enable=enable).verilog.text


def synthesize(hardware: Hardware | Program, *, route: bool = False, bare: bool = False) -> Resources:
    """What the Verilog takes of its part under Yosys. `route` adds the clock that nextpnr reaches."""
    from tailrace.export.synthesis import measure  # the tools are slow to import

    design = build(hardware, bare=bare).verilog
    return measure(design, hardware.timing.part, route_mhz=hardware.mhz if route else None)
