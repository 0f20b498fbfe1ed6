"""The design's sizes."""

from dataclasses import dataclass, replace
from typing import Any

import tailrace as tr
from tailrace.kit import DEFAULT_PART, Format, Part, find_preset, parse_format, power_of_two, whole

MOST_ELEMENTS = 64
SETTINGS = ("elements", "cache", "blocks", "levels", "backlog", "banks", "devices")
_CHUNK = 128  # entries in the KiB by which `cache` counts
_BINARY32 = tr.Float(8, 23, subnormals=True)


@dataclass(frozen=True, kw_only=True)
class Preset:
    """One bitstream, on a number of `devices`. The sizes are the merger's, but `cache` is in KiB."""

    elements: int
    cache: int
    blocks: int = 512
    levels: int = 6
    backlog: int = 512
    banks: int = 1
    store: tr.Store = tr.Store()  # noqa: RUF009, since it is frozen
    format: tr.Float = _BINARY32
    devices: int = 1
    part: Part | str = DEFAULT_PART
    mhz: float | None = None

    @property
    def sizes(self) -> dict[str, int]:
        """For `tr.merger`."""
        names = ("elements", "blocks", "levels", "backlog")
        return {"cache": _CHUNK * self.cache, **{name: getattr(self, name) for name in names}}


PRESETS = {
    "small": Preset(elements=4, cache=256),
    "paper": Preset(elements=16, cache=0, store=tr.Store(in_place=False)),
    "vu9p": Preset(elements=48, cache=1024, backlog=4096, banks=4),
    "board": Preset(elements=2, cache=32, blocks=64, levels=4, part="ecp5-85k"),
}


def configure(
    preset: str = "small",
    *,
    format: Format | str | None = None,
    part: Part | str | None = None,
    mhz: float | None = None,
    **settings: Any,
) -> Preset:
    """A preset with the user's changes. The merger checks its own sizes."""
    chosen = find_preset("spgemm", PRESETS, preset)
    store = chosen.store.changed(settings)
    if unknown := [name for name in settings if name not in SETTINGS]:
        known = ", ".join((*SETTINGS, *vars(store)))
        raise tr.InputError(f"spgemm has no setting {unknown[0]!r}; it has {known}")
    if not isinstance(parsed := chosen.format if format is None else parse_format(format), tr.Float):
        raise tr.InputError(f"spgemm takes a Float such as binary32, not {format}")
    chosen = replace(chosen, **settings, store=store, format=parsed, part=part or chosen.part, mhz=mhz)
    if whole("cache", chosen.cache, 0, 1 << 14):
        power_of_two("cache, unless it is 0,", chosen.cache, 2, 1 << 14)
    return chosen
