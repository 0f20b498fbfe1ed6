"""The boards of amaranth-boards, and the clock, reset and pins around a design's Verilog."""

import difflib
import inspect
import math
import pkgutil
import re
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple

import amaranth_boards
from amaranth.build import Platform
from amaranth.hdl import ClockDomain, Const, Elaboratable, Instance, IOBufferInstance, Module, Signal
from amaranth.lib.cdc import ResetSynchronizer
from amaranth.lib.io import DifferentialPort
from amaranth.vendor import XilinxPlatform

from tailrace.boards.hierarchy import Unit
from tailrace.cores.errors import InputError
from tailrace.cores.parts import PARTS

ETHERNET = "eth_rgmii"
"""The resource with the pins of a board's Ethernet."""
_ETHERNET_HERTZ = 125e6
# Pins to drive high, by a platform's module. A ULX3S's ESP32 replaces the bitstream once its GPIO0 has been
# low for some seconds. From the board's version 3.1 on, that is the pin which amaranth-boards calls `en`.
_HELD_HIGH = {"amaranth_boards.ulx3s": ("esp32__gpio0", "esp32__en")}


class Chip(NamedTuple):
    """A board's DRAM: the `resource` with its pins, LiteDRAM's `module`, and the bytes of a burst and of all.

    `mhz` is the clock at which LiteX's own design for the board runs it, and `limits` those of any other.
    """

    resource: str
    module: str
    burst_bytes: int
    size: int
    mhz: float
    limits: tuple[float, float]


# Their part, their clock as a share of the one that is scheduled for at speed grade 8, and their DRAM.
BITSTREAMS = {
    "ulx3s-85f": ("ecp5-85k", 0.75, Chip("sdram", "MT48LC16M16", 2, 32 << 20, mhz=50, limits=(25, 133))),
    "ecpix5-85": ("ecp5-85k", 0.9, Chip("ddr3", "MT41K256M16", 16, 512 << 20, mhz=75, limits=(50, 200))),
}
# These run on their own oscillators. Their share allows for an optimistic model of their delays.
ARTIX_BOARDS = {"artya7_100": ("xc7a100t", 0.6)}

# The limits of an ECP5's PLL, in MHz.
_DETECTOR, _OSCILLATOR, _OUTPUT = (10, 400), (400, 800), (10, 400)
_DIVIDERS = range(1, 81)


class Pll(NamedTuple):
    """The output is fed back, so it runs at the input times `multiplier` over `divider`."""

    mhz: float
    multiplier: int
    divider: int

    @classmethod
    def nearest(cls, source: float, wanted: float) -> "Pll":
        """The fastest that is not above the wanted one."""
        choices = (
            cls(source * m / d, m, d) for d in _DIVIDERS if source / d >= _DETECTOR[0] for m in _DIVIDERS
        )
        if not (fitting := [each for each in choices if _OUTPUT[0] <= each.mhz <= min(wanted, _OUTPUT[1])]):
            raise InputError(f"the board has no clock as slow as {wanted:g} MHz; ask for 25 or more")
        return max(fitting, key=lambda each: each.mhz)


@dataclass(frozen=True)
class Board:
    """An FPGA board. With a `part` it can be routed, and an ECP5 gets a PLL; others use their oscillator."""

    name: str
    platform: type[Platform]
    part: str | None = None
    share: float = 1
    dram: Chip | None = None

    @property
    def oscillator(self) -> float:
        """The oscillator's frequency in MHz."""
        return float(self.platform().default_clk_frequency / 1e6)

    @property
    def has_pll(self) -> bool:
        return self.name in BITSTREAMS

    @property
    def has_ethernet(self) -> bool:
        """Whether tailrace can use it."""
        return self.has_pll and (ETHERNET, 0) in self.platform().resources

    def widths(self, resource: str) -> dict[str, int]:
        """The width of each subsignal of a platform resource."""
        return {each.name: len(each.ios[0]) for each in self.platform().lookup(resource).ios}

    @property
    def timing(self) -> dict[str, Any]:
        """The `part` and the `mhz` to schedule a design for, unless the user names them."""
        if self.has_pll:
            return {"part": self.part}
        is_xilinx = issubclass(self.platform, XilinxPlatform)
        part, share = ARTIX_BOARDS["artya7_100"] if is_xilinx else ("ecp5-85k", 1)
        return {"part": self.part or part, "mhz": max(math.ceil(self.oscillator / share), 50)}


def find_board(name: str) -> Board:
    """Looks up a board by the name of its platform, in any letter case and with any punctuation."""
    platforms, routed = _platforms(), BITSTREAMS | ARTIX_BOARDS
    if (key := _key(name)) not in platforms:
        if any(key in (_key(each), _key(each).removeprefix("xc")) for each in PARTS if PARTS[each].card):
            raise InputError(f"{name} is a card; use `tailrace export --for vitis --part {name}`")
        close = difflib.get_close_matches(key, platforms, n=3)
        hint = f" Did you mean {' or '.join(platforms[each].__name__ for each in close)}?" if close else ""
        raise InputError(
            f"unknown board {name!r}.{hint} Name {', '.join(routed)}, or a platform of amaranth-boards"
        )
    platform = platforms[key]
    if not any(resource.name == "uart" for resource in platform.resources) or not platform.default_clk:
        raise InputError(f"{platform.__name__} has no UART, or no clock; choose another board")
    own = next((own for own in routed if _key(own) == key), None)
    return Board(own, platform, *routed[own]) if own else Board(platform.__name__, platform)


def _key(name: str) -> str:
    return re.sub(r"[^a-z0-9]", "", name.lower()).removesuffix("platform")


def _platforms() -> dict[str, Any]:
    with warnings.catch_warnings(action="ignore"):
        modules = [
            import_module(f"{amaranth_boards.__name__}.{each.name}")
            for each in pkgutil.iter_modules(amaranth_boards.__path__)
            if not each.ispkg
        ]
    found = (getattr(module, name) for module in modules for name in getattr(module, "__all__", ()))
    return {
        _key(each.__name__): each for each in found if inspect.isclass(each) and not inspect.isabstract(each)
    }


class Pins(Elaboratable):
    """A board's `top` module, which is in that `text`, on a platform.

    Unless the module takes the `oscillator` itself, it is in reset until the PLL has locked, if there is one.
    """

    def __init__(self, top: Unit, text: str, pll: Pll | None) -> None:
        self._top, self._text, self._pll = top, text, pll

    def elaborate(self, platform: Any) -> Module:
        m, pins = Module(), {pin.name: pin for pin in self._top.pins}
        oscillator = platform.request(platform.default_clk).i
        uart = platform.request("uart", next(number for name, number in platform.resources if name == "uart"))
        ports = {"rx": uart.rx.i, "tx": uart.tx.o} | _pads(platform, pins)
        ports |= {"oscillator": oscillator} if "oscillator" in pins else self._clock(m, oscillator)
        for pad in _pads(platform, _HELD_HIGH.get(type(platform).__module__, ())).values():
            m.submodules += IOBufferInstance(pad, o=Const(1))
        platform.add_file(f"{self._top.name}.v", self._text)
        kinds = {"input": "i", "output": "o", "inout": "io"}
        m.submodules.board = Instance(
            self._top.name, *((kinds[pins[name].direction], name, port) for name, port in ports.items())
        )
        return m

    def _clock(self, m: Module, oscillator: Signal) -> dict[str, Any]:
        m.domains.sync = sync = ClockDomain()
        is_locked = Signal(init=1)
        if pll := self._pll:
            divider = int(_OSCILLATOR[1] // pll.mhz)
            m.submodules.pll = Instance(
                "EHXPLLL",
                p_CLKI_DIV=pll.divider,
                p_CLKFB_DIV=pll.multiplier,
                p_CLKOP_DIV=divider,
                p_CLKOP_CPHASE=divider - 1,
                p_CLKOP_ENABLE="ENABLED",
                p_FEEDBK_PATH="CLKOP",
                a_ICP_CURRENT="12",
                a_LPF_RESISTOR="8",
                a_MFG_ENABLE_FILTEROPAMP="1",
                a_MFG_GMCREF_SEL="2",
                i_CLKI=oscillator,
                i_CLKFB=sync.clk,
                i_RST=0,
                i_STDBY=0,
                o_CLKOP=sync.clk,
                o_LOCK=is_locked,
            )
        else:
            m.d.comb += sync.clk.eq(oscillator)
        m.submodules.reset = ResetSynchronizer(~is_locked)
        return {"aclk": sync.clk, "rst": sync.rst}


def _pads(platform: Any, names: Iterable[str]) -> dict[str, Any]:
    """The bare pins for the ports that are named RESOURCE__SUBSIGNAL. Of a pair, that is the positive one."""
    request, pads = cache(lambda resource: platform.request(resource, dir="-")), {}
    for name in names:
        resource, _, subsignal = name.partition("__")
        if subsignal:
            port = getattr(request(resource), subsignal)
            pads[name] = port.p if isinstance(port, DifferentialPort) else port.io
    if (clock := pads.get(f"{ETHERNET}__rx_clk")) is not None:
        platform.add_clock_constraint(clock, _ETHERNET_HERTZ)
        # The chip reads these at its reset, as its mode: RGMII, with all speeds advertised.
        for pin in pads[f"{ETHERNET}__rx_data"].metadata:
            pin.attrs = {**pin.attrs, "PULLMODE": "UP"}
    return pads
