"""`tr.run`: a user's inputs through real hardware."""

from os import PathLike, fspath
from typing import Any

from tailrace.boards.host import run_on_board
from tailrace.boards.top import BAUD
from tailrace.cards.host import run_on_card
from tailrace.cores.errors import InputError
from tailrace.export import check_compiled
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
    chooses one by index or PCIe address. Hardware that has its own parameter `baud` or `device` keeps it.
    """
    if (port is None) == (xclbin is None):
        raise InputError("give either a board's port= or a card's xclbin=")
    check_compiled(hardware)
    if xclbin is not None:
        device = _option(hardware, kwargs, "device", 0)
        return run_on_card(hardware, args, kwargs, xclbin=xclbin, device=device)
    if not isinstance(port, str | PathLike):
        raise InputError(
            f'port is {port!r}; give a name such as "/dev/ttyUSB0", "192.168.1.50" or "simulated"'
        )
    baud = _option(hardware, kwargs, "baud", BAUD)
    return run_on_board(hardware, args, kwargs, port=fspath(port), baud=baud)


def _option(hardware: Hardware | Program, kwargs: dict[str, Any], name: str, default: Any) -> Any:
    """Takes an option out of a call's keywords, unless the hardware has a parameter of that name."""
    if isinstance(hardware, Program):
        return hardware.option(kwargs, name, default)
    is_own = any(each["name"] == name for each in hardware.describe()["parameters"])
    return default if is_own else kwargs.pop(name, default)
