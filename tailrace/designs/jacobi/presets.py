"""The design's sizes."""

from dataclasses import dataclass, replace
from typing import Any

from tailrace.cores.errors import InputError
from tailrace.cores.formats import Fixed, Format, parse_format
from tailrace.cores.parts import DEFAULT_PART, Part
from tailrace.hw.hardware.settings import find_preset
from tailrace.hw.patterns.stencil.engine import Sizes
from tailrace.hw.patterns.stencil.pattern import device_grid

SETTINGS = ("lanes", "chain", "width", "devices")


@dataclass(frozen=True, kw_only=True)
class Preset:
    """One bitstream, and the grid of devices that hold it. Without `devices` it has no links.

    A lane in fixed point is far smaller, so such a format gets `fixed_sizes` where there are any.
    """

    format: Format
    sizes: Sizes
    fixed_sizes: Sizes | None = None
    devices: tuple[int, int] | None = None
    part: Part | str = DEFAULT_PART
    mhz: float | None = None


_BINARY32, _E8M23 = parse_format("binary32"), parse_format("e8m23")
PRESETS = {
    "small": Preset(format=_BINARY32, sizes=Sizes(lanes=4, chain=2)),
    "paper": Preset(format=_BINARY32, sizes=Sizes(lanes=16, chain=1), devices=(1, 1)),
    "vu9p": Preset(
        format=_E8M23, sizes=Sizes(lanes=12, chain=40), fixed_sizes=Sizes(lanes=16, chain=120), devices=(1, 1)
    ),
    "board": Preset(format=_E8M23, sizes=Sizes(lanes=4, chain=4), part="ecp5-85k"),
}


def configure(
    preset: str = "small",
    *,
    format: Format | str | None = None,
    part: Part | str | None = None,
    mhz: float | None = None,
    **settings: Any,
) -> Preset:
    """A preset with the user's changes."""
    if unknown := [setting for setting in settings if setting not in SETTINGS]:
        raise InputError(f"jacobi has no setting {unknown[0]!r}; it has {', '.join(SETTINGS)}")
    chosen = find_preset("jacobi", PRESETS, preset)
    format = chosen.format if format is None else parse_format(format)
    sizes = chosen.fixed_sizes if isinstance(format, Fixed) and chosen.fixed_sizes else chosen.sizes
    devices = settings.pop("devices", None)
    return replace(
        chosen,
        format=format,
        sizes=replace(sizes, **settings),
        devices=chosen.devices if devices is None else device_grid(devices),
        part=part or chosen.part,
        mhz=mhz,
    )
