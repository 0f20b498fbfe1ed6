"""The design's sizes."""

from dataclasses import dataclass
from typing import Any

from tailrace.hw.fabric.chunks.plan import PortPlan
from tailrace.hw.fabric.dram import Dram
from tailrace.hw.hardware.settings import find_preset, power_of_two
from tailrace.hw.patterns import scripted

MOST_ELEMENTS = 64
CLUSTER = 8
"""The number of elements that share a row cache. Its word holds as many entries in binary32."""

_LIMITS = {"elements": (1, MOST_ELEMENTS), "cache": (0, 1 << 14), "blocks": (1, 1 << 14)}


@dataclass(frozen=True, kw_only=True)
class Preset(scripted.Preset):
    """The design's sizes: chunks of B in a cluster's `cache`, and `blocks` of a row of C in an element."""

    cache: int
    blocks: int = 376


PRESETS = {
    "small": Preset(elements=4, cache=256, port=PortPlan(slots=8192, ahead=16384)),
    "paper": Preset(elements=16, cache=0, port=PortPlan(slots=32768, ahead=65536, queue=512)),
    "vu9p": Preset(elements=40, cache=2048, port=PortPlan(dram=Dram(banks=4), slots=32768, ahead=262144)),
    "board": Preset(
        elements=2,
        cache=32,
        blocks=88,
        port=PortPlan(dram=Dram(banks=3, word_bytes=16), slots=512, ahead=512, queue=32),
        part="ecp5-85k",
    ),
}


def configure(preset: str = "small", **options: Any) -> Preset:
    """A preset with the user's changes."""
    chosen = find_preset("spgemm", PRESETS, preset).changed("spgemm", _LIMITS, **options)
    if chosen.cache:
        power_of_two("cache, unless it is 0,", chosen.cache, 2, _LIMITS["cache"][1])
    return chosen
