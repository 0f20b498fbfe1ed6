"""Timing-driven placement for the 7 series, between nextpnr's packer and its router.

nextpnr's own placers know no delay of a DSP or of a LUT memory, and so leave those paths long.
"""

from collections.abc import Iterable, Mapping
from typing import Any

from tailrace.tools.paths import TimingGraph
from tailrace.tools.placer.annealing import anneal
from tailrace.tools.placer.packing import pack
from tailrace.tools.placer.sites import SLICE, Bel, Sites
from tailrace.tools.placer.spreading import place_roughly
from tailrace.tools.placer.timing import Connections


def place(cells: Mapping[str, Any], graph: TimingGraph, bels: Iterable[Bel]) -> dict[str, str]:
    """The bel of each packed cell of a slice, a DSP or a block RAM. `graph` has their delays, without wires.

    It gives none if they do not fit with one LUT to a site; nextpnr may still fit two.
    """
    sites, macros = Sites.of(bels), pack(cells)
    if not macros:
        return {}
    connections = Connections(graph, macros, sites.strait)
    if (chosen := anneal(sites, macros, connections, place_roughly(sites, macros, connections))) is None:
        return {}
    placed, taken = {}, set()
    for part, site in zip((part for macro in macros for part in macro.parts), chosen.tolist(), strict=True):
        for cell, bel in part.cells.items():
            name = _name(sites.names[site], site % SLICE, bel)
            # Guests come last, and get the second flip-flop if the first is taken.
            placed[cell] = _name(sites.names[site], site % SLICE, "{}5FF") if name in taken else name
            taken.add(name)
    return placed


def _name(site: str, place: int, bel: str) -> str:
    site = site.replace("RAMB18", "RAMB36") if bel == "RAMB36E1" else site
    return f"{site}.{bel.format('ABCD'[place // 2 if bel.startswith('F7') else place])}"
