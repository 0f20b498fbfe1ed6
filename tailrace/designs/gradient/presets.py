"""The design's sizes."""

from dataclasses import dataclass, fields, replace
from typing import Any

import tailrace as tr
from tailrace.kit import (
    DEFAULT_PART,
    MOST_DEVICES,
    Format,
    Part,
    find_preset,
    parse_format,
    power_of_two,
    whole,
)

MOST_ELEMENTS = 16

_BINARY32 = tr.Float(8, 23, subnormals=True)
_LIMITS = {
    "elements": (whole, 1, MOST_ELEMENTS),
    "window": (power_of_two, 64, 1 << 14),
    "banks": (power_of_two, 1, 4),
    "devices": (whole, 1, MOST_DEVICES),
}


@dataclass(frozen=True, kw_only=True)
class Preset:
    """Up to `elements` triangles a cycle, with a `window` of that many nodes, from so many `banks`."""

    elements: int
    banks: int
    store: tr.Store
    window: int = 1024
    format: tr.Float = _BINARY32
    devices: int = 1
    part: Part | str = DEFAULT_PART
    mhz: float | None = None


PRESETS = {
    "small": Preset(elements=2, banks=2, store=tr.Store(memory="64MiB")),
    "paper": Preset(elements=4, banks=2, store=tr.Store(memory="32MiB")),
    "vu9p": Preset(elements=8, banks=4, window=4096, store=tr.Store()),
    "board": Preset(elements=2, banks=1, window=256, store=tr.Store(), part="ecp5-85k"),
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
    chosen = find_preset("gradient", PRESETS, preset)
    store = chosen.store.changed(settings)
    for name in sorted(settings.keys() - _LIMITS.keys()):
        known = ", ".join([*_LIMITS, *(each.name for each in fields(store))])
        raise tr.InputError(f"gradient has no setting {name!r}; it has {known}")
    if not isinstance(parsed := chosen.format if format is None else parse_format(format), tr.Float):
        raise tr.InputError(f"gradient takes a Float such as binary32, not {format}")
    sizes: dict[str, Any] = {
        x: check(x, settings[x], *ends) for x, (check, *ends) in _LIMITS.items() if x in settings
    }
    return replace(chosen, **sizes, store=store, format=parsed, part=part or chosen.part, mhz=mhz)
