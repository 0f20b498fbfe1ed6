"""The cycles of a product, from the real host programs on devices that only count."""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tailrace.designs.supercap.accelerator import TERMS
from tailrace.designs.supercap.design import Supercap
from tailrace.designs.supercap.resources import ResourceModel
from tailrace.designs.supercap.system import System
from tailrace.designs.supercap.terms import Share, Sites
from tailrace.hw.patterns.pairs.engine import cluster_size
from tailrace.hw.patterns.pairs.pattern import PairPattern
from tailrace.sim.counting import CountingHost

# A trend passes through the whole work and the first of this many shares.
_SHARES = 16
_SHORT_CHAIN, _MOST_ARRAYS = 8, 3


class Count(NamedTuple):
    """The cycles and traffic of one kernel, in one product, on one device."""

    cycles: int  # from its jobs' first words to their last
    ended: int  # the cycle of the product in which it was done
    sweeps: int  # steps in which a source passes the lanes
    pairs: int
    bytes: int


class Products(NamedTuple):
    """Each kernel's counts for the first product, which loads the geometry, and for any later one."""

    first: dict[str, Count]
    later: dict[str, Count]


class Trend(NamedTuple):
    """A kernel's later products with other lanes or on several devices, without counting them.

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
        return round(self._between(self.whole.ended, self.part.ended, share, slope=1))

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
        """`slope` is the rise a sweep's step, for work that is too small to divide."""
        if 0 < self.part.sweeps < self.whole.sweeps:
            slope = max(whole - part, 0) / (self.whole.sweeps - self.part.sweeps)
        return whole - slope * self.whole.sweeps * (1 - share)


class Forecast:
    """One bitstream's `resources`, and its cycles on one system."""

    def __init__(self, system: System, hardware: Supercap) -> None:
        self.hardware, self._atoms = hardware, system.atoms
        self.resources = ResourceModel(hardware)
        sites, makers = Sites(system, with_points=False), TERMS[hardware.preset.architecture]
        self._terms = {kernel: makers[kernel](sites, engine) for kernel, engine in hardware.engines.items()}

    def count(self, shares: Mapping[str, Share]) -> Products:
        """Two products on a device that has these shares of its kernels."""
        host, products = CountingHost(self.hardware), []
        drivers = {kernel: term.driver() for kernel, term in self._terms.items()}
        plans = {kernel: term.plan(shares[kernel]) for kernel, term in self._terms.items()}
        counters = host.busy, host.ended, host.sweeps, host.work, host.bytes
        for _ in Products._fields:
            start = host.cycles
            host.run(
                {
                    kernel: term.program(drivers[kernel], plans[kernel], term.encode(np.ones(self._atoms))[0])
                    for kernel, term in self._terms.items()
                }
            )
            counts = {kernel: Count(*(counter.pop(kernel, 0) for counter in counters)) for kernel in plans}
            products.append({k: c._replace(ended=max(c.ended - start, 0)) for k, c in counts.items()})
        return Products(*products)

    def shared(self, devices: int) -> list[Products]:
        """The products on each of that many such devices."""
        if devices == 1:
            return [self._whole]
        return [self.count(dict.fromkeys(self._terms, Share(number, devices))) for number in range(devices)]

    @cached_property
    def trends(self) -> dict[str, Trend]:
        """How each kernel's cycles scale with devices and lanes."""
        trends = {}
        for kernel, whole in self._whole.later.items():
            engine = self.hardware.engines[kernel]
            has_clusters = isinstance(engine, PairPattern) and engine.reaction is not None
            trends[kernel] = Trend(self._terms[kernel].targets, engine.lanes, whole, whole, has_clusters)
        shares = {kernel: Share(0, min(trend.blocks(), _SHARES) or 1) for kernel, trend in trends.items()}
        return {kernel: trends[kernel]._replace(part=c) for kernel, c in self.count(shares).later.items()}

    @cached_property
    def _whole(self) -> Products:
        return self.count(dict.fromkeys(self._terms, Share(0, 1)))
