"""From a port's name to a board that holds the right design and is ready to run it."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager

from tailrace.boards import dram
from tailrace.boards.channels import open_channel
from tailrace.boards.device import BoardDevice
from tailrace.boards.link import Link
from tailrace.boards.simulated import SIMULATED, simulated_board
from tailrace.boards.top import fingerprint
from tailrace.cores.errors import TailraceError
from tailrace.export import TopModule
from tailrace.hw.hardware.settings import whole
from tailrace.hw.programs.program import Program


@contextmanager
def open_device(design: TopModule, port: str, baud: int) -> Iterator[BoardDevice]:
    """The design is fresh from reset, and the DRAM is running."""
    baud, hardware = whole("baud", baud, 300, 12_000_000), design.hardware
    out_bytes = sum(each.width for each in design.verilog.ports if each.name == "m_axis_tdata") // 8
    with ExitStack() as stack:
        kind, _, board = port.strip().partition(":")
        if kind.lower() == SIMULATED:
            port = stack.enter_context(simulated_board(design, board or None))
        device = BoardDevice(Link(stack.enter_context(closing(open_channel(port, baud)))), out_bytes)
        if device.fingerprint != fingerprint(design):
            example = ", example arguments, budget" * isinstance(hardware, Program)
            raise TailraceError(
                f"the board on {port} does not hold this {hardware.name}, for {hardware.part} at "
                f"{hardware.mhz:g} MHz, but a build of {device.description['design']}; "
                f"build and load it with the same source{example}, options and version of tailrace"
            )
        if device.description["controller"]:
            dram.start(device)
        yield device
