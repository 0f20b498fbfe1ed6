"""A board's Verilog under Verilator: its serial line on a pseudo-terminal, or its Ethernet on loopback."""

import os
import socket
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib import resources

from tailrace.boards.gateway import BOARD_ADDRESS, gateway
from tailrace.boards.top import BoardTop, Setup
from tailrace.export import TopModule
from tailrace.hw.programs import is_program
from tailrace.hw.shells.uart import FEWEST_CYCLES
from tailrace.sim import verilator
from tailrace.tools.toolchain import Tool

SIMULATED = "simulated"
"""The port name that selects `simulated_board`. A colon and a board's name may follow."""
_BOARD_FOR_DRAM = "ecpix5-85"


@contextmanager
def simulated_board(design: TopModule, name: str | None = None, *, is_serial: bool = False) -> Iterator[str]:
    """Gives its port. The board runs free for as long as this lasts, at any rate of a serial port.

    A board with that `name` uses its DRAM if the design has masters, and its Ethernet unless `is_serial`.
    """
    setup = _setup(design, name or (_BOARD_FOR_DRAM if is_program(design.hardware) else None))
    board = BoardTop.of(design, setup)
    defines = f"#define CYCLES_A_BIT {setup.cycles_a_bit}\n#define MHZ {setup.mhz}\n"
    defines += f"#define HAS_ETHERNET {int(bool(setup.address))}\n"
    main = defines + (resources.files(__package__) / "board.cpp").read_text("utf-8")
    options = ("+define+TAILRACE_SKIP_IDLE",)
    recipe = verilator.Recipe(main, options, optimize=True, bench=board.text, top=board.top.name)
    program = verilator.build(design.verilog, recipe)
    with ExitStack() as stack:
        yield (_on_loopback if setup.address and not is_serial else _on_terminal)(program, stack)


def _setup(design: TopModule, name: str | None) -> Setup:
    if name is None:
        return Setup(cycles_a_bit=FEWEST_CYCLES, is_simulated=True)
    from tailrace.boards.platforms import find_board  # Amaranth's platforms are slow to load

    board = find_board(name)
    return Setup(
        board=board,
        mhz=board.dram.mhz if board.dram else board.oscillator,
        cycles_a_bit=FEWEST_CYCLES,
        has_dram=bool(board.dram) and any(port.name.startswith("m_axi_") for port in design.verilog.ports),
        address=BOARD_ADDRESS if board.has_ethernet else None,
        is_simulated=True,
    )


def _on_terminal(program: Tool, stack: ExitStack) -> str:
    import tty  # which only POSIX has

    board, host = os.openpty()
    stack.callback(os.close, host)
    try:
        tty.setraw(host)
        _start(program, "serial", board, stack)
    finally:
        os.close(board)
    return os.ttyname(host)


def _on_loopback(program: Tool, stack: ExitStack) -> str:
    board, cable = socket.socketpair(socket.AF_UNIX, socket.SOCK_DGRAM)
    stack.enter_context(cable)
    with board:
        _start(program, "ethernet", board.fileno(), stack)
    return stack.enter_context(gateway(cable))


def _start(program: Tool, link: str, descriptor: int, stack: ExitStack) -> None:
    command = [str(program.path), link]
    process = subprocess.Popen(command, stdin=descriptor, stdout=descriptor, env=program.environment)
    stack.enter_context(process)
    stack.callback(process.kill)
