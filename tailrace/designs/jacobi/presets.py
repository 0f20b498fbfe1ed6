"""The design's sizes."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from tailrace import Fixed, InputError
from tailrace.kit import DEFAULT_PART, MOST_DEVICES, Format, Part, find_preset, parse_format, read_grid

SETTINGS = ("lanes", "chain", "width", "dsps", "devices")


@dataclass(frozen=True, kw_only=True)
class Preset:
    """One bitstream, whose `budget` is its program's, and the rows and columns of `devices` that hold it.

    A lane in fixed point is far smaller, so such a format gets `fixed_budget` where there is one.
    """

    format: Format
    budget: Mapping[str, int]
    fixed_budget: Mapping[str, int] | None = None
    devices: tuple[int, ...] = (1, 1)
    part: Part | str = DEFAULT_PART
    mhz: float | None = None


_BINARY32, _E8M23 = parse_format("binary32"), parse_format("e8m23")
PRESETS = {
    "small": Preset(format=_BINARY32, budget={"lanes": 4, "chain": 2}),
    "paper": Preset(format=_BINARY32, budget={"lanes": 16, "chain": 1, "width": 16_384}),
    "vu9p": Preset(
        format=_E8M23,
        budget={"lanes": 16, "chain": 48, "dsps": 3680},
        fixed_budget={"lanes": 16, "chain": 120},
    ),
    "board": Preset(format=_E8M23, budget={"lanes": 2, "chain": 8, "width": 2048}, part="ecp5-85k"),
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
    budget = chosen.fixed_budget if isinstance(format, Fixed) and chosen.fixed_budget else chosen.budget
    given = {name: value for name, value in settings.items() if value is not None}
    devices = read_grid("devices", given.pop("devices", chosen.devices), axes=2, most=MOST_DEVICES)
    budget = {name: n for name, n in {**budget, **given}.items() if (name, n) != ("dsps", 0)}
    return replace(chosen, format=format, budget=budget, devices=devices, part=part or chosen.part, mhz=mhz)
