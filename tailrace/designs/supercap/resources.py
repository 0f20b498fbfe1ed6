"""The design's resource model: what a bitstream takes of its part, with its own lanes or with others."""

from collections.abc import Mapping
from functools import cache

from tailrace.cores.graph.storage import Area, multiplexer
from tailrace.hw.fabric.address_map import BUS_BITS
from tailrace.hw.fabric.area import queue
from tailrace.hw.hardware.assembly import Assembly


class ResourceModel:
    """Estimates what Yosys would count, from the number of lanes of each kernel."""

    def __init__(self, hardware: Assembly) -> None:
        family, engines = hardware.timing.family, hardware.engines.values()
        self._engine = cache(lambda kernel, lanes: hardware.engines[kernel].resized(lanes).area())
        takes = 8 * max(engine.gear_in.beat_bytes for engine in engines)
        gives = 8 * max(engine.gear_out.beat_bytes for engine in engines)
        switch = queue(2, takes, family) + queue(2, gives, family) + multiplexer(len(engines), gives, family)
        # AXI4-Lite holds a word and an address each way.
        self._shell = switch + Area(luts=3 * BUS_BITS, ffs=3 * BUS_BITS)

    def __call__(self, lanes: Mapping[str, int]) -> Area:
        return sum((self._engine(kernel, count) for kernel, count in lanes.items()), self._shell)
