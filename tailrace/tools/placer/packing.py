"""Groups nextpnr's packed cells into macros, whose parts must take consecutive sites.

A part of a slice is a LUT with what belongs to it: its second half, its bit of a carry chain or its
multiplexer, and a flip-flop that it drives. Any other flip-flop is a *guest*. It enters a site through the
bypass input, beside whatever else is there.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tailrace.tools.placer.sites import SLICE, Kind

FLIP_FLOP = "SLICE_FFX"
_LUT, _CARRY, _MULTIPLEXER = "SLICE_LUTX", "CARRY4", "SELMUX2_1"
_DSP, _RAM18, _RAM36 = "DSP48E1_DSP48E1", "RAMB18E1_RAMB18E1", "RAMB36E1_RAMB36E1"
_CASCADES = ("PCIN0", "ACIN0", "BCIN0")
# The name of a LUT of a RAM: the RAM's, the port, and the LUT's numbers within that.
_RAM_LUT = re.compile(r"(.*)/(ADDR|DPR|SP|DP)(\d)?(?:_(\d))?")


@dataclass
class Part:
    """What takes one site. `cells` has each one's bel, in which `{}` stands for the LUT's letter.

    All parts in a slice must have equal `control` sets of flip-flops, and equal `write` ports of memories,
    unless those are None. One that `is_full` leaves no room for a guest.
    """

    cells: dict[str, str] = field(default_factory=dict)
    control: Hashable = None
    write: Hashable = None
    is_full: bool = False


class Macro(NamedTuple):
    """Its first site is a multiple of `alignment`."""

    parts: list[Part]
    kind: Kind = Kind.LOGIC
    alignment: int = 1
    is_guest: bool = False


def pack(cells: Mapping[str, Any]) -> list[Macro]:
    """The macros of all slices, DSPs and block RAMs. `cells` are as nextpnr's JSON has them."""
    packer = _Packer(cells)
    macros = [*packer.chains(), *packer.rams(), *packer.hard_blocks()]
    macros += packer.trees()
    macros += packer.single_luts()
    return [*macros, *packer.guests()]


class _Packer:
    def __init__(self, cells: Mapping[str, Any]) -> None:
        self._cells, self._of_type = cells, defaultdict[str, list[str]](list)
        self._drivers, self._loads = dict[int, tuple[str, str]](), Counter[int]()
        self._homes: dict[str, tuple[list[Part], int]] = {}  # of each cell that is in a macro
        for name, cell in cells.items():
            self._of_type[cell["type"]].append(name)
            for port, bits in cell["connections"].items():
                if cell["port_directions"][port] == "output":
                    self._drivers |= dict.fromkeys(bits, (name, port))
                else:
                    self._loads.update(bits)

    def _net(self, cell: str, port: str) -> int | None:
        return next(iter(self._cells[cell]["connections"].get(port, ())), None)

    def _driver(self, cell: str, port: str) -> tuple[str, str]:
        """The cell and its port, or empty names."""
        net = self._net(cell, port)
        return ("", "") if net is None else self._drivers.get(net, ("", ""))

    def _put(self, parts: list[Part], at: int, cell: str, bel: str) -> None:
        if cell:
            parts[at].cells[cell], self._homes[cell] = bel, (parts, at)

    def _linked(self, type: str, ports: tuple[str, ...]) -> Iterator[list[str]]:
        """The runs of cells of that type, each of which drives one of these ports of the next."""
        cells = self._of_type[type]
        drivers = ((self._driver(cell, port)[0], cell) for cell in cells for port in ports)
        following = {a: b for a, b in drivers if a and self._cells[a]["type"] == type}
        later = set(following.values())
        for run in ([cell] for cell in cells if cell not in later):
            while run[-1] in following:
                run.append(following[run[-1]])
            yield run

    def chains(self) -> Iterator[Macro]:
        for run in self._linked(_CARRY, ("CIN",)):
            parts = [Part() for _ in range(SLICE * len(run))]
            parts[0].is_full = True  # the first carry comes through the bypass
            for at in range(len(parts)):
                carry, bit = run[at // SLICE], at % SLICE
                self._put(parts, at, "" if bit else carry, "CARRY4")
                self._put(parts, at, self._driver(carry, f"S{bit}")[0], "{}6LUT")
                self._put(parts, at, self._driver(carry, f"DI{bit}")[0], "{}5LUT")
            yield Macro(parts, alignment=SLICE)

    def rams(self) -> Iterator[Macro]:
        """The last LUT of a slice of LUT RAM has the write address."""
        numbered, lone = defaultdict[str, list[re.Match[str]]](list), defaultdict[Hashable, list[str]](list)
        for name in self._of_type[_LUT]:
            if "X_LUT_AS_DRAM" in self._cells[name]["attributes"] and (match := _RAM_LUT.fullmatch(name)):
                if match[3]:
                    numbered[match[1]].append(match)
                else:
                    lone[self._write_port(name)].append(name)
        slices = [_numbered_slice(matches) for matches in numbered.values()]
        for names in lone.values():
            readers = [name for name in names if not name.endswith("ADDR")]
            for k, writer in enumerate(name for name in names if name.endswith("ADDR")):
                own = [writer, *readers[k * (SLICE - 1) :][: SLICE - 1]]
                slices.append([(SLICE - 1 - at, name, "{}6LUT") for at, name in enumerate(own)])
        for luts in slices:
            parts = [Part(is_full=True) for _ in range(SLICE)]
            for lut in luts:
                self._put(parts, *lut)
            yield Macro(parts, Kind.MEMORY, SLICE)

    def _write_port(self, lut: str) -> Hashable:
        return tuple(self._net(lut, port) for port in ("CLK", "WE", *(f"WA{k}" for k in range(1, 7))))

    def hard_blocks(self) -> Iterator[Macro]:
        for run in self._linked(_DSP, _CASCADES):
            yield Macro([Part({name: "DSP48E1"}) for name in run], Kind.DSP)
        for name in self._of_type[_RAM36]:
            yield Macro([Part({name: "RAMB36E1"}), Part()], Kind.BLOCK_RAM, 2)
        for name in self._of_type[_RAM18]:
            yield Macro([Part({name: "RAMB18E1"})], Kind.BLOCK_RAM)

    def trees(self) -> Iterator[Macro]:
        """Of a MUXF8 or a MUXF7 and its LUTs. One that chooses among LUT RAMs joins their macro."""
        multiplexers = self._of_type[_MULTIPLEXER]
        for root in sorted(multiplexers, key=lambda name: len(self._leaves(name)), reverse=True):
            if root in self._homes:
                continue
            leaves = self._leaves(root)
            if not (home := self._homes.get(leaves[0])):
                home = [Part(is_full=True) for _ in leaves], 0
                for at, leaf in enumerate(leaves):
                    self._put(home[0], at, leaf, "{}6LUT")
                yield Macro(home[0], alignment=len(leaves))
            parts, at = home
            self._put(parts, at, root, "F7{}MUX" if len(leaves) == 2 else "F8MUX")
            if len(leaves) == SLICE:
                for place, port in (0, "1"), (2, "0"):
                    self._put(parts, place, self._driver(root, port)[0], "F7{}MUX")

    def _leaves(self, cell: str) -> list[str]:
        if not cell or self._cells[cell]["type"] != _MULTIPLEXER:
            return [cell]
        return [leaf for port in "10" for leaf in self._leaves(self._driver(cell, port)[0])]

    def single_luts(self) -> Iterator[Macro]:
        for name in (name for name in self._of_type[_LUT] if name not in self._homes):
            shifts = "X_LUT_AS_SRL" in self._cells[name]["attributes"]
            parts = [Part(write=self._write_port(name), is_full=True) if shifts else Part()]
            self._put(parts, 0, name, "{}6LUT")
            yield Macro(parts, Kind.MEMORY if shifts else Kind.LOGIC)

    def guests(self) -> Iterator[Macro]:
        """Puts each flip-flop beside its driver if it can, and gives the others."""
        for name in self._of_type[FLIP_FLOP]:
            cell = self._cells[name]
            inverted = sorted(k for k, x in cell["parameters"].items() if "INVERTED" in k and "1" in x)
            nets = (self._net(name, port) for port in ("CK", "CE", "SR"))
            control = (*nets, "X_FFSYNC" in cell["attributes"], *inverted)
            if not self._follows_driver(name, control):
                yield Macro([Part({name: "{}FF"}, control)], is_guest=True)

    def _follows_driver(self, flip_flop: str, control: Hashable) -> bool:
        driver, port = self._driver(flip_flop, "D")
        if driver not in self._homes:
            return False
        parts, at = self._homes[driver]
        bel = parts[at].cells[driver]
        if bel == "CARRY4" and port.startswith("O"):
            at += int(port[1])
        elif bel == "F8MUX":
            at += 1
        elif bel not in ("{}6LUT", "F7{}MUX") or (bel == "{}6LUT" and len(parts) > 1):
            return False
        neighbours = parts[at - at % SLICE :][:SLICE]
        if parts[at].control or any(part.control not in (None, control) for part in neighbours):
            return False
        parts[at].cells[flip_flop], parts[at].control = "{}FF", control
        # A guest would get the second flip-flop, whose output is also that of a sum which goes elsewhere.
        parts[at].is_full |= bel == "CARRY4" and self._loads[self._net(flip_flop, "D") or 0] > 1
        return True


def _numbered_slice(luts: list[re.Match[str]]) -> list[tuple[int, str, str]]:
    """Each LUT's place, name and bel. A RAM32M or RAM64M counts up, and a deeper RAM down from the last."""
    writers = sum(lut[2] == "ADDR" for lut in luts)
    places = [int(lut[3]) + writers * (lut[2] == "DPR") for lut in luts]
    return [
        (SLICE - 1 - place if writers else place, lut[0], "{}5LUT" if lut[4] == "0" else "{}6LUT")
        for place, lut in zip(places, luts, strict=True)
    ]
