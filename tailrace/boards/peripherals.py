"""A board's DRAM controller and Ethernet, as the Verilog that LiteDRAM and LiteEth generate for it."""

import importlib.metadata
import json
from dataclasses import dataclass
from importlib import resources
from ipaddress import IPv4Address
from pathlib import Path
from typing import Any

from tailrace.boards.hierarchy import Pin, Unit
from tailrace.boards.platforms import Board
from tailrace.cores.errors import TailraceError
from tailrace.hw.shells.shared_memory import BoardMemory
from tailrace.tools import cache

MODULE = "tailrace_peripherals"
_PACKAGES = ("migen", "litex", "litedram", "liteeth")
_SOURCES = (  # that the module depends on
    *(("tailrace.boards", name) for name in ("litex_top.py", "litex_models.py")),
    *(("tailrace.hw.shells", name) for name in ("board.py", "datagrams.py", "shared_memory.py")),
)


@dataclass(frozen=True, kw_only=True)
class Peripherals:
    """The DRAM behind `memory`, Ethernet at `address`, or both. On a board, it also makes the clock.

    Where `is_simulated`, clock and reset are inputs, and models stand in for the chips and their pins.
    """

    board: Board
    mhz: float
    memory: BoardMemory | None
    address: IPv4Address | None
    is_simulated: bool

    def generate(self) -> tuple[Unit, dict[str, Any] | None]:
        """The module, and what `dram.start` must know of its controller."""
        try:
            versions = list(map(importlib.metadata.version, _PACKAGES))
        except importlib.metadata.PackageNotFoundError:
            raise TailraceError(
                "a board's DRAM and Ethernet need LiteDRAM and LiteEth: run `pip install 'tailrace[boards]'`"
            ) from None

        def build(folder: Path) -> None:
            from tailrace.boards.litex_top import convert  # which takes seconds, so its result is kept

            (folder / "module.json").write_text(json.dumps(convert(self, MODULE)), encoding="utf-8")

        sources = [(resources.files(package) / name).read_bytes() for package, name in _SOURCES]
        folder = cache.cached("litex", [repr(self), *versions, *sources], build)
        text, pins, controller = json.loads((folder / "module.json").read_text(encoding="utf-8"))
        return Unit(MODULE, tuple(Pin(*each) for each in pins), text), controller
