"""`tailrace build`."""

from pathlib import Path
from typing import Annotated

import typer

from tailrace import apps
from tailrace.boards.top import BAUD
from tailrace.cli import options
from tailrace.cli.output import headline, show, show_json, working
from tailrace.cli.plan import check_positive
from tailrace.cli.target import Request, resolve
from tailrace.export import stem
from tailrace.files import check_writable
from tailrace.folders import write_folder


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
    """Make a board's bitstream, with the target behind a serial line."""
    from tailrace.boards.bitstream import build_for  # Amaranth's platforms are slow to load
    from tailrace.boards.platforms import find_board

    check_positive("--clock", clock)
    board, is_design = find_board(name), target.strip().lower() in apps.DESIGNS
    check_writable(folder / "top.il")
    preset = preset or ("board" if is_design else None)
    request = Request(formats, part, mhz, preset, settings, board.timing, inputs, budget)
    hardware = resolve(target, request).hardware
    with working(f"building {hardware.name} for {board.name}"):
        built = build_for(board, hardware, clock=clock, baud=baud, route=not files_only)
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
                "mhz": built.timing and built.timing.mhz,
                "usage": built.timing and built.timing.usage,
                "baud": baud,
                "fingerprint": f"{built.fingerprint:016x}",
                "bitstream": bitstream,
                "note": built.note,
                "files": list(map(str, files)),
            }
        )
        return
    show(headline(hardware), f"On {board.name} it runs at {built.clock:g} MHz, and talks at {baud:,} baud.")
    if built.timing:
        show(f"Routed at {built.timing.mhz:.1f} MHz.")
    if bitstream:
        show(f"Wrote {bitstream}; load it with openFPGALoader.")
    elif built.timing:
        show(f"Wrote {folder / stem(hardware)}.fasm, the routed design.")
    else:
        show(f"Wrote its build files into {folder}; build_top.sh there runs the platform's tools.")
    if built.note:
        show(f"There is no bitstream: {built.note}.")
