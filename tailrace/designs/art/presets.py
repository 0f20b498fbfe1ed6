"""The design's sizes."""

from dataclasses import dataclass, replace
from typing import Any

from tailrace import Float, InputError
from tailrace.kit import DEFAULT_PART, Format, Part, find_preset, parse_format
from tailrace.kit.rays import TracerSizes, read_sizes

_FORMAT = Float(8, 23)


@dataclass(frozen=True, kw_only=True)
class Preset:
    """One bitstream, for each of a grid of devices."""

    sizes: TracerSizes
    format: Float = _FORMAT
    part: Part | str = DEFAULT_PART
    mhz: float | None = None


def _sizes(elements: tuple[int, int, int], block: int, lanes: int, copies: int = 1) -> TracerSizes:
    return TracerSizes(elements=elements, block=block, lanes=lanes, copies=copies, devices=(1, 1, 1))


PRESETS = {
    "small": Preset(sizes=_sizes((2, 2, 2), block=16, lanes=2)),
    "paper": Preset(sizes=_sizes((2, 2, 2), block=16, lanes=1), format=Float(8, 23, subnormals=True)),
    "vu9p": Preset(sizes=_sizes((1, 1, 1), block=32, lanes=32, copies=8)),
    "board": Preset(sizes=_sizes((1, 1, 1), block=16, lanes=2), part="ecp5-85k"),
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
        raise InputError(
            f"art has no setting {min(unknown)!r}; it has elements, block, lanes, copies and devices"
        )
    sizes = read_sizes(**vars(chosen.sizes) | settings | {"devices": 1 if devices is None else devices})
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
    return replace(chosen, sizes=sizes, format=parsed, part=part or chosen.part, mhz=mhz)
