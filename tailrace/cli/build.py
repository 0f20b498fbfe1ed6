"""`tailrace build`."""

import enum
from ipaddress import AddressValueError, IPv4Address
from pathlib import Path
from typing import Annotated

import typer

from tailrace.boards.top import BAUD
from tailrace.cli import options
from tailrace.cli.boards import resolve_for_board
from tailrace.cli.output import headline, show, show_json, working
from tailrace.cli.plan import check_positive
from tailrace.cli.target import Request
from tailrace.cores.errors import InputError
from tailrace.designs import DESIGNS
from tailrace.export import stem
from tailrace.files import check_writable
from tailrace.files.folders import write_folder


class Memory(enum.StrEnum):
    DRAM = "dram"
    BRAM = "bram"


def command(
    target: options.TargetArgument,
    name: Annotated[
        str,
        typer.Option(
            "--board",
            metavar="BOARD",
            help="ulx3s-85f, ecpix5-85, artya7_100, or another of amaranth-boards.",
        ),
    ],
    folder: options.FolderOption = Path("build"),
    clock: Annotated[
        float | None,
        typer.Option("--clock", metavar="MHZ", help="Of the board's PLL. By default it follows --mhz."),
    ] = None,
    baud: options.BaudOption = BAUD,
    ip: Annotated[
        str | None,
        typer.Option("--ip", metavar="ADDRESS", help="Put the board on Ethernet too, at this IPv4 address."),
    ] = None,
    memory: Annotated[
        Memory | None,
        typer.Option(
            "--memory",
            case_sensitive=False,
            help="The board's DRAM, as programs have by default, or block RAM.",
        ),
    ] = None,
    files_only: Annotated[
        bool, typer.Option("--files-only", help="Write the build files, and run no tool.")
    ] = False,
    inputs: options.InputsOption = None,
    budget: options.BudgetOption = None,
    formats: options.FormatOption = None,
    part: options.PartOption = None,
    mhz: options.MhzOption = None,
    preset: options.PresetOption = None,
    settings: options.SetOption = None,
    as_json: options.JsonOption = False,
) -> None:
    """Make a board's bitstream, with the target behind its serial port or its Ethernet."""
    from tailrace.boards.bitstream import build_for  # Amaranth's platforms are slow to load
    from tailrace.boards.platforms import find_board

    check_positive("--clock", clock)
    board, is_design = find_board(name), target.strip().lower() in DESIGNS
    check_writable(folder / "top.il")
    preset = preset or ("board" if is_design else None)
    request = Request(formats, part, mhz, preset, settings, board.timing, inputs, budget)
    address = None if ip is None else _parse_address(ip)
    has_dram = None if memory is None else memory is Memory.DRAM
    found, lowered = resolve_for_board(target, request, has_dram=bool(board.dram) and has_dram is not False)
    hardware = found.hardware
    with working(f"building {hardware.name} for {board.name}"):
        built = build_for(
            board, hardware, clock=clock, baud=baud, has_dram=has_dram, address=address, route=not files_only
        )
    files = write_folder(folder, built.files)
    bitstream = built.bitstream and str(folder / built.bitstream)
    if as_json:
        show_json(
            {
                "name": hardware.name,
                "board": board.name,
                "part": hardware.part,
                "target_mhz": float(hardware.mhz),
                "clock_mhz": built.clock,
                "mhz": built.routed_mhz,
                "usage": built.timing and built.timing.usage,
                "baud": baud,
                "ip": address and str(address),
                "memory_bytes": built.memory and built.memory.size,
                "budget": lowered,
                "fingerprint": f"{built.fingerprint:016x}",
                "bitstream": bitstream,
                "note": built.note,
                "files": list(map(str, files)),
            }
        )
        return
    links = f"at {baud:,} baud" + f" and at {address}" * bool(address)
    show(headline(hardware), f"On {board.name} it runs at {built.clock:g} MHz, and talks {links}.")
    if built.memory:
        show(f"Its memory is {built.memory}.")
    if lowered:
        show(f"To leave room for the board's own logic, it has budget={lowered}; give tr.program the same.")
    if built.timing:
        show(f"Routed at {built.routed_mhz:.1f} MHz.")
    if bitstream:
        show(f"Wrote {bitstream}; load it with openFPGALoader.")
    elif built.timing:
        show(f"Wrote {folder / stem(hardware)}.fasm, the routed design.")
    else:
        show(f"Wrote its build files into {folder}; build_top.sh there runs the platform's tools.")
    if built.note:
        show(f"There is no bitstream: {built.note}.")


def _parse_address(text: str) -> IPv4Address:
    try:
        address = IPv4Address(text.strip())
    except AddressValueError:
        address = IPv4Address(0)
    if address.is_unspecified or address.is_loopback or address.is_multicast or address.is_reserved:
        raise InputError(f"--ip takes a free address of your network, such as 192.168.1.50; not {text!r}")
    return address
