"""How a product scales with lanes and devices, and which kernels each device should hold.

The paper has two ways for several devices: each holds all kernels, or each holds one.
"""

import math
import warnings
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tailrace.designs.supercap.bitstream import Bitstream
from tailrace.designs.supercap.presets import Preset
from tailrace.designs.supercap.shares import TERMS
from tailrace.designs.supercap.system import System
from tailrace.designs.supercap.terms import WHOLE, Share, Sites, Term
from tailrace.kit import Area
from tailrace.kit.chains import PairEngine, cluster_size, write_script

# A trend passes through the whole work and the first of this many shares.
_SHARES = 16
_SHORT_CHAIN, _MOST_ARRAYS, _MOST_LANES = 8, 3, 4096


class Count(NamedTuple):
    """One kernel's share of a product: its engine's cycles, the steps among those, and the bytes to copy."""

    cycles: int
    steps: int
    bytes: int


class Trend(NamedTuple):
    """A kernel's share of a product with other lanes or on several devices, without planning those.

    Its `targets` go to the lanes a block at a time, and to the devices in whole blocks. The slowest
    device's cycles and bytes lie on the line through two counts, over the blocks that it gets.
    """

    targets: int
    lanes: int
    whole: Count
    part: Count
    has_clusters: bool = False

    def blocks(self, lanes: int | None = None) -> int:
        """How many there are, by default with the lanes that were counted."""
        lanes = lanes or self.lanes
        return math.ceil(self.targets / (lanes // self._sources(lanes)))

    def cycles(self, devices: int = 1, lanes: int | None = None) -> int:
        """The cycles until the slowest device has finished this kernel."""
        share = math.ceil(self.blocks(lanes) / devices) / (self.blocks() or 1)
        share *= self._sources(self.lanes) / self._sources(lanes or self.lanes)
        return round(self._between(self.whole.cycles, self.part.cycles, share, slope=1))

    def suits(self, lanes: int) -> bool:
        """Whether the trend holds for that many lanes. A long, thin chain of clusters skips fewer pairs."""
        return (
            not self.has_clusters or lanes <= _SHORT_CHAIN or lanes <= _MOST_ARRAYS * cluster_size(lanes) ** 2
        )

    def bytes(self, devices: int) -> int:
        """The bytes sent to and from all the devices."""
        working = min(devices, self.blocks()) or 1
        return round(working * self._between(self.whole.bytes, self.part.bytes, 1 / working, slope=0))

    def _sources(self, lanes: int) -> int:
        """How many pass the lanes in a cycle."""
        return cluster_size(lanes) if self.has_clusters else 1

    def _between(self, whole: int, part: int, share: float, *, slope: float) -> float:
        """`slope` is the rise for each step, for work that is too small to divide."""
        if 0 < self.part.steps < self.whole.steps:
            slope = max(whole - part, 0) / (self.whole.steps - self.part.steps)
        return whole - slope * self.whole.steps * (1 - share)


def trends_of(system: System, bitstream: Bitstream) -> dict[str, Trend]:
    """Each kernel's, from the scripts of its work."""
    sites, trends = Sites(system, with_points=False), {}
    for kernel, engine in bitstream.engines.items():
        term = TERMS[bitstream.preset.architecture][kernel](sites, engine)
        whole, has_clusters = (
            _count(term, WHOLE),
            isinstance(engine, PairEngine) and engine.reaction is not None,
        )
        trend = Trend(term.targets, engine.lanes, whole, whole, has_clusters)
        trends[kernel] = trend._replace(part=_count(term, Share(0, min(trend.blocks(), _SHARES) or 1)))
    return trends


def _count(term: Term, share: Share) -> Count:
    total = np.zeros(len(Count._fields), np.int64)
    for jobs in term.plan(share, term.passes):
        script, replies = write_script(term.format, jobs), sum(job.replies for job in jobs)
        total += (
            script.cycles,
            sum(job.steps for job in jobs),
            script.words.nbytes + 8 * term.format.row_length * replies,
        )
    return Count(*total.tolist())


def balance(trends: Mapping[str, Trend], devices: int) -> dict[str, int] | None:
    """How many devices each kernel gets so that the slowest ends soonest; None if there are too few.

    A kernel without work gets none.
    """
    counts = {kernel: 1 for kernel, trend in trends.items() if trend.whole.steps}
    if devices < len(counts):
        return None
    for _ in range(devices - len(counts)):
        divisible = [kernel for kernel, count in counts.items() if count < trends[kernel].blocks()]
        counts[max(divisible or counts, key=lambda kernel: trends[kernel].cycles(counts[kernel]))] += 1
    return counts


class Bitstreams:
    """A preset's bitstreams for several devices, on one system. Each is built when it is first needed."""

    def __init__(self, system: System, preset: Preset) -> None:
        self.system, self.preset = system, preset

    @cached_property
    def together(self) -> Bitstream:
        """The one with all kernels."""
        return Bitstream(self.preset.sharing)

    @cached_property
    def alone(self) -> dict[str, Bitstream]:
        """The one for each kernel."""
        return {kernel: Bitstream(self.preset.specialised(kernel)) for kernel in self.preset.lanes}

    @cached_property
    def trends_together(self) -> dict[str, Trend]:
        return trends_of(self.system, self.together)

    @cached_property
    def trends_alone(self) -> dict[str, Trend]:
        return {kernel: trends_of(self.system, each)[kernel] for kernel, each in self.alone.items()}

    def assign(self, devices: int, *, specialised: bool) -> list[Bitstream]:
        """Each device's. It warns if the devices are too few to be specialised."""
        if specialised and (counts := balance(self.trends_alone, devices)):
            return [self.alone[kernel] for kernel, count in counts.items() for _ in range(count)]
        if specialised:
            warnings.warn(
                f"there are more kernels than the {devices} device{'s' * (devices > 1)}, "
                "so every device holds all kernels",
                stacklevel=2,
            )
        return [self.together] * devices


def area_with(bitstream: Bitstream, lanes: Mapping[str, int]) -> Area:
    """Its program's predicted area, if its engines had these lanes."""
    changes = (x.resized(lanes[k]).area() + x.area() * -1 for k, x in bitstream.engines.items())
    return sum(changes, bitstream.program.area)


def pick_lanes(trends: Mapping[str, Trend], fits: Callable[[dict[str, int]], bool]) -> dict[str, int] | None:
    """Kernels run at once, so only the slowest one's lanes matter. It gets more for as long as all `fits`."""
    best, lanes = None, dict.fromkeys(trends, 1)
    while fits(lanes):
        best = lanes
        slowest = max(trends, key=lambda kernel: trends[kernel].cycles(lanes=lanes[kernel]))
        if (more := _quicker(trends[slowest], lanes[slowest])) is None:
            break
        lanes = lanes | {slowest: more}
    return best


def _quicker(trend: Trend, lanes: int) -> int | None:
    """The fewest lanes that take fewer cycles than these."""
    cycles, more = trend.cycles(lanes=lanes), filter(trend.suits, range(lanes + 1, _MOST_LANES + 1))
    return next((count for count in more if trend.cycles(lanes=count) < cycles), None)
