"""`tr.run`: a user's inputs through real hardware."""

from os import PathLike
from typing import Any

from tailrace.boards.host import run as run_on_board
from tailrace.cards.host import run_on_card
from tailrace.cores.errors import InputError
from tailrace.hw.hardware import Hardware
from tailrace.hw.programs.program import Program


def run(
    hardware: Hardware | Program,
    /,
    *args: Any,
    port: str | PathLike[str] | None = None,
    xclbin: str | PathLike[str] | None = None,
    **kwargs: Any,
) -> Any:
    """Run on a board or a card that holds the hardware's bitstream. Arguments and results are its `model`'s.

    A board is on a `port`: a serial one such as "/dev/ttyUSB0", which takes `baud=`, a network address such
    as "192.168.1.50", or "simulated". A card is given the `xclbin` that its exported folder builds; `device=`
    chooses one by index or PCIe address.
    """
    if port is not None and xclbin is None:
        return run_on_board(hardware, *args, port=port, **kwargs)
    if xclbin is not None and port is None:
        return run_on_card(hardware, args, kwargs, xclbin=xclbin)
    raise InputError("give either a board's port= or a card's xclbin=")
