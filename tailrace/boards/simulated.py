"""A board's own Verilog under Verilator, with its serial line on a pseudo-terminal."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib import resources

from tailrace.boards.top import board_verilog
from tailrace.export import Build
from tailrace.hw.shells.uart import FEWEST_CYCLES
from tailrace.sim import verilator


@contextmanager
def simulated_board(design: Build) -> Iterator[str]:
    """Gives the terminal's path. The board runs free for as long as this lasts, at any rate of the port."""
    import tty  # which only POSIX has

    main = f"#define CYCLES_A_BIT {FEWEST_CYCLES}\n" + (resources.files(__package__) / "board.cpp").read_text(
        "utf-8"
    )
    recipe = verilator.Recipe(main, ("+define+TAILRACE_SKIP_IDLE",), optimize=True)
    program = verilator.build(board_verilog(design, FEWEST_CYCLES), recipe)
    with ExitStack() as stack:
        board, host = os.openpty()
        stack.callback(os.close, host)
        try:
            tty.setraw(host)
            process = stack.enter_context(
                subprocess.Popen([program.path], stdin=board, stdout=board, env=program.environment)
            )
        finally:
            os.close(board)
        stack.callback(process.kill)
        yield os.ttyname(host)
