"""Detailed placement: a site for each part, by simulated annealing that weights the slow paths."""

import ctypes
import functools
from collections import Counter
from collections.abc import Hashable, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from tailrace.tools import cache, toolchain
from tailrace.tools.placer.packing import Macro
from tailrace.tools.placer.sites import GRID, Sites
from tailrace.tools.placer.timing import Connections, Floats

_TEMPERATURES = np.geomspace(0.25, 0.01, 100)  # of each round, in nanoseconds of a wire that is not critical
_SWEEPS = 8  # in a round
_SETTLED = 85  # the first round whose placement may be the result
# A connection keeps that share of its urgency from round to round, so a path that has been mended stays so.
_MEMORY = 0.9


class _Placement(ctypes.Structure):
    """As in annealing.cpp."""

    _fields_ = (
        ("sizes", ctypes.c_int32 * 4),
        ("geometry", ctypes.c_float * 5),
        ("arrays", ctypes.c_void_p * 9),
    )


def anneal(
    sites: Sites, macros: Sequence[Macro], connections: Connections, middles: Floats
) -> NDArray[np.int32] | None:
    """The site of each part, starting near these middles of the macros. None if the chip is too crowded."""
    parts, sizes = _parts(macros), np.array([len(macro.parts) for macro in macros])
    ends = np.array([connections.sources, connections.sinks])
    pairs, edge_of = np.unique(ends * len(parts) + ends[::-1], return_inverse=True)
    edges = np.zeros(len(pairs), [("other", np.int32), ("weight", np.float32)])
    edges["other"] = pairs % len(parts)
    first_edge = np.searchsorted(pairs // len(parts), np.arange(len(parts) + 1)).astype(np.int32)
    nearest, occupants = sites.nearest(), np.full((len(sites.names), 2), -1, np.int32)
    site_of, positions = np.zeros(len(parts), np.int32), middles.repeat(sizes, axis=0).astype(np.float32)
    arrays = sites.accepts, sites.positions, nearest, parts, first_edge, edges, occupants, site_of, positions
    placement = _Placement(
        (len(occupants), len(parts), *nearest.shape[1:]),
        (*GRID, *sites.strait),
        tuple(x.ctypes.data for x in arrays),
    )

    library, firsts = _library(), (sizes.cumsum() - sizes)[_hardest_first(macros)].astype(np.int32)
    if not library.legalize(ctypes.byref(placement), firsts.ctypes, len(firsts)):
        return None
    urgency, best = np.zeros(len(connections.share)), (np.inf, site_of)
    paths, arrivals = connections.paths(positions)
    for seed, temperature in enumerate(_TEMPERATURES):
        urgency = _MEMORY * urgency + _lateness(paths, arrivals)
        edges["weight"] = np.bincount(edge_of.ravel(), np.tile(connections.share + urgency, 2))
        library.anneal(ctypes.byref(placement), ctypes.c_float(temperature), _SWEEPS, seed)
        paths, arrivals = connections.paths(positions)
        if seed >= _SETTLED and arrivals.max() < best[0]:
            best = arrivals.max(), site_of.copy()
    return best[1]


def _lateness(paths: Floats, arrivals: Floats) -> Floats:
    """0 for paths with 30 % to spare, and rising steeply. Their goal is the period that most ends keep."""
    period = max(np.quantile(arrivals, 0.99), 0.8 * arrivals.max())
    return np.asarray(0.3 * np.maximum(1 + (paths / period - 1) / 0.3, 0) ** 4)


def _parts(macros: Sequence[Macro]) -> NDArray[np.int32]:
    """A row for each, as in annealing.cpp."""
    sets: dict[Hashable, int] = {None: 0}
    return np.array(
        [
            (
                *(macro.kind, macro.is_guest, macro.alignment, offset, len(macro.parts)),
                *(sets.setdefault(own, len(sets)) for own in (part.control, part.write)),
                part.is_full,
            )
            for macro in macros
            for offset, part in enumerate(macro.parts)
        ],
        np.int32,
    )


def _hardest_first(macros: Sequence[Macro]) -> list[int]:
    """Long macros, then memories, then flip-flops whose control set is rare, since it takes a slice."""
    counts = Counter(macro.parts[0].control for macro in macros)
    counts[None] = len(macros)

    def ease(number: int) -> tuple[int, ...]:
        macro = macros[number]
        return -len(macro.parts), -macro.kind, counts[macro.parts[0].control], macro.is_guest

    return sorted(range(len(macros)), key=ease)


@functools.cache
def _library() -> ctypes.CDLL:
    compiler, source = toolchain.cxx(), Path(__file__).with_suffix(".cpp")

    def build(folder: Path) -> None:
        compiler.run("-std=c++17", "-O2", "-shared", "-fPIC", source, "-o", "annealing.so", cwd=folder)

    key = str(compiler.path), compiler.version, source.read_bytes()
    return ctypes.CDLL(str(cache.cached("tools", key, build) / "annealing.so"))
