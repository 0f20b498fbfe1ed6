"""The design's sizes, and its hardware from them."""

from dataclasses import dataclass
from typing import Any

from tailrace.cores.errors import InputError
from tailrace.cores.formats import Float, Format, parse_format
from tailrace.cores.parts import DEFAULT_PART, Part
from tailrace.designs.art.protocol import Sizes, Triple
from tailrace.hw.hardware.settings import MOST_DEVICES, find_preset, power_of_two, read_grid

MOST_ELEMENTS = 64
LARGEST_BLOCK = 64
_FORMAT = Float(8, 23)


@dataclass(frozen=True, kw_only=True)
class Preset:
    """One bitstream, for each of a grid of devices."""

    sizes: Sizes
    format: Float = _FORMAT
    devices: Triple = (1, 1, 1)
    part: Part | str = DEFAULT_PART
    mhz: float | None = None


PRESETS = {
    "small": Preset(sizes=Sizes(elements=(2, 2, 2), block=16, lanes=2)),
    "paper": Preset(sizes=Sizes(elements=(2, 2, 2), block=16, lanes=1), format=Float(8, 23, subnormals=True)),
    "vu9p": Preset(sizes=Sizes(elements=(2, 2, 2), block=16, lanes=16)),
    "board": Preset(sizes=Sizes(elements=(1, 1, 1), block=16, lanes=2), part="ecp5-85k"),
}


def configure(
    preset: str = "small",
    *,
    format: Format | str | None = None,
    part: Part | str | None = None,
    mhz: float | None = None,
    devices: Any = None,
    **settings: Any,
) -> Preset:
    """A preset with the user's changes."""
    chosen = find_preset("art", PRESETS, preset)
    if unknown := settings.keys() - vars(chosen.sizes).keys():
        raise InputError(f"art has no setting {min(unknown)!r}; it has elements, block, lanes and devices")
    given = vars(chosen.sizes) | settings
    block = power_of_two("block", given["block"], 2, LARGEST_BLOCK)
    x, y, z = read_grid("elements", given["elements"], axes=3, most=MOST_ELEMENTS)
    sizes = Sizes(elements=(x, y, z), block=block, lanes=power_of_two("lanes", given["lanes"], 1, block))
    parsed = chosen.format if format is None else parse_format(format)
    if (
        not isinstance(parsed, Float)
        or parsed.exponent_bits < 8
        or parsed.fraction_bits < 7
        or parsed.width > 64
    ):
        raise InputError(
            f"art takes a Float of up to 64 bits, with at least 8 for the exponent and 7 for the fraction, "
            f"not {format}"
        )
    x, y, z = read_grid("devices", 1 if devices is None else devices, axes=3, most=MOST_DEVICES)
    return Preset(sizes=sizes, format=parsed, devices=(x, y, z), part=part or chosen.part, mhz=mhz)
