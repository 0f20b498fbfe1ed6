"""The design's sizes."""

from dataclasses import dataclass
from typing import Any

from tailrace.hw.fabric.chunks.plan import PortPlan
from tailrace.hw.fabric.dram import Dram
from tailrace.hw.hardware.settings import find_preset, power_of_two
from tailrace.hw.patterns import scripted

MOST_ELEMENTS = 16

_LIMITS = {"elements": (1, MOST_ELEMENTS), "window": (64, 1 << 14)}
_STRIPED = Dram(banks=4)  # most chunks are read only once, so filling device memory takes a bank's bandwidth


@dataclass(frozen=True, kw_only=True)
class Preset(scripted.Preset):
    """The design's sizes. `window` is the number of nodes that each element holds."""

    window: int = 1024


PRESETS = {
    "small": Preset(elements=2, port=PortPlan(dram=_STRIPED, slots=8192, ahead=16384)),
    "paper": Preset(elements=4, memory=32 << 20, port=PortPlan(dram=_STRIPED, slots=8192, ahead=16384)),
    "vu9p": Preset(
        elements=8,
        window=4096,
        port=PortPlan(dram=_STRIPED, chunk=8, slots=32768, ahead=65536, in_place=True),
    ),
    "board": Preset(
        elements=2,
        port=PortPlan(dram=Dram(banks=3, word_bytes=32), slots=512, ahead=512, queue=32),
        part="ecp5-85k",
    ),
}


def configure(preset: str = "small", **options: Any) -> Preset:
    """A preset with the user's changes."""
    chosen = find_preset("gradient", PRESETS, preset).changed("gradient", _LIMITS, **options)
    power_of_two("window", chosen.window, *_LIMITS["window"])
    return chosen
