"""Compiled hardware as a kernel of Vitis: its Verilog, its arguments, and what a start of it needs."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple
from weakref import WeakKeyDictionary

from tailrace.cores.errors import InputError
from tailrace.cores.parts import PARTS, Part
from tailrace.export import Build, ProgramBuild, TopModule, build, stem
from tailrace.files.folders import digest
from tailrace.hw.fabric.address_map import BUS_BYTES, AddressMap, Write
from tailrace.hw.fabric.packing import Flags, Words
from tailrace.hw.hardware import Hardware, Job
from tailrace.hw.programs.program import Program
from tailrace.hw.shells import buffers, card
from tailrace.hw.shells.control import ControlRegister
from tailrace.netlist import Verilog, to_verilog
from tailrace.sim.host import Settings
from tailrace.sim.program import Ports

CARDS = {"xcvu9p": PARTS["xcu200"]} | {name: part for name, part in PARTS.items() if part.card}
"""The card for each part that hardware is compiled for. The U200 is the card with a VU9P."""
_UNIT_DIGITS = 12
_MOST_NAME = 63 - len(":cu_") - _UNIT_DIGITS  # an xclbin has 64 bytes for "kernel:unit"

_written: WeakKeyDictionary[Hardware, tuple[Verilog, AddressMap, Ports]] = WeakKeyDictionary()


class Argument(NamedTuple):
    """A kernel argument in the control block: a pointer to a buffer behind `master`, or a 32-bit word."""

    name: str
    address: int
    master: str | None = None

    @property
    def size(self) -> int:
        """The argument's size in bytes. pyxrt cannot pass a scalar of more than 32 bits."""
        return BUS_BYTES * (2 if self.master else 1)


def card_for(hardware: Hardware | Program) -> Part:
    if hardware.part not in CARDS:
        raise InputError(f"no card of Vitis has a {hardware.part}; choose the part {' or '.join(CARDS)}")
    return CARDS[hardware.part]


def _check_fits(program: Program, part: Part) -> None:
    for name, free in part.free._asdict().items():
        if (needed := getattr(program.area, name)) > free:
            raise InputError(
                f"{program.name} takes about {needed:,.0f} {name}, and the card's shell leaves {free:,}; "
                f"compile it for the part {part.name}"
            )


def program_arguments(built: ProgramBuild) -> list[Argument]:
    """A buffer for each bank, and then each word of the call's registers."""
    manifest = built.manifest()
    bases = [each for each in manifest["registers"] if each["access"] != "read"]
    words = [address for each in manifest["call_registers"] for address in ControlRegister(**each).addresses]
    return [
        *(Argument(f"bank_{k}", base["address"], f"m_axi_{k}") for k, base in enumerate(bases)),
        *(Argument(f"word_{address:x}", address) for address in words),
    ]


@dataclass(frozen=True)
class CardBuild:
    """A program is a kernel as it is. Other hardware has those `ports`, in a `CardKernel`."""

    built: TopModule
    arguments: list[Argument]
    ports: Ports | None = None

    @classmethod
    def of(cls, hardware: Hardware | Program) -> "CardBuild":
        part, name = card_for(hardware), stem(hardware)[:_MOST_NAME]
        if isinstance(hardware, Program):
            if hardware.devices > 1:
                raise InputError(f"a card is one device, not {hardware.devices}; ask for one")
            _check_fits(hardware.in_place, part)
            return cls(built := build(hardware.in_place, name=name), program_arguments(built))
        if hardware not in _written:
            top = card.CardKernel(hardware)
            verilog = to_verilog(top, name, hardware.timing.family)
            design = top.design
            takes, gives = (len(port) // 8 for port in (design.s_axis_tdata, design.m_axis_tdata))
            _written[hardware] = (
                verilog,
                design.address_map,
                Ports(takes, gives, design.address_map.address_bits),
            )
        verilog, address_map, ports = _written[hardware]
        own = [Argument(each.name, each.address, master) for each, master in card.ARGUMENTS.items()]
        return cls(Build(hardware, verilog, address_map, is_bare=False), own, ports)

    @cached_property
    def unit(self) -> str:
        """The name of its compute unit, by which XRT refuses any other xclbin.

        It has a digest of the logic, without the comments and the module's name, which follow a user's files.
        """
        verilog = self.built.verilog
        return "cu_" + digest(re.sub(rf"//.*|\s|\b{verilog.top}", "", verilog.text))[:_UNIT_DIGITS]

    @cached_property
    def numbers(self) -> dict[str, int]:
        """The index of each kernel argument, by name."""
        return {argument.name: number for number, argument in enumerate(self.arguments)}

    @property
    def banks(self) -> dict[str, int]:
        """The card's bank for each master."""
        masters = dict.fromkeys(argument.master for argument in self.arguments if argument.master)
        count = card_for(self.built.hardware).memory.banks
        return {master: k % count for k, master in enumerate(masters)}

    def start(self, settings: Settings, job: Job, *, resets: bool) -> "Start":
        """The kernel launch for a job."""
        assert self.ports
        return Start(
            writes=settings.writes(job),
            records=job.words,
            last=job.last,
            results=job.replies,
            result_bytes=self.ports.out_bytes,
            resets=resets,
        )


@dataclass(frozen=True)
class Start:
    """One launch of a `CardKernel`: register writes and records go in, and `results` words come out."""

    writes: list[Write]
    records: Words
    last: Flags
    results: int
    result_bytes: int
    resets: bool

    @cached_property
    def input(self) -> bytes:
        return buffers.input_buffer(self.writes, self.records, self.last)

    @property
    def status_address(self) -> int:
        """The offset of the status word in the output buffer."""
        return buffers.WORD_BYTES * buffers.words_for(self.results * self.result_bytes)

    @property
    def counts(self) -> dict[str, int]:
        """The arguments that are no buffers."""
        return {
            "input_words": len(self.input) // buffers.WORD_BYTES,
            "writes": len(self.writes),
            "records": len(self.records),
            "output_words": self.status_address // buffers.WORD_BYTES,
            "results": self.results,
            "reset": int(self.resets),
        }
