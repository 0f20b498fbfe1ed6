"""The design's sizes, and its hardware from them."""

from dataclasses import dataclass, replace
from typing import Any

from tailrace.cores.errors import InputError
from tailrace.cores.formats import Fixed, Float, Format, parse_format
from tailrace.cores.parts import DEFAULT_PART, Part
from tailrace.designs.slater import fixed
from tailrace.designs.slater.direct import Direct
from tailrace.designs.slater.factored import Factored
from tailrace.designs.slater.floating import FloatArithmetic
from tailrace.designs.slater.machine import Machine, Sizes
from tailrace.designs.slater.mesh import HALF_WORD, MOST_POINTS
from tailrace.hw.hardware import timing_for
from tailrace.hw.hardware.settings import find_preset, whole

ARCHITECTURES = ("f1", "f2", "fixed", "factored")
PAPER_FORMAT = Float(11, 31)
PAPER_FIXED = Fixed(1, 39)

MOST_ENGINES = 256

_LIMITS = {
    "engines": (1, MOST_ENGINES),
    "lanes": (HALF_WORD, 2048),
    "sweeps": (1, 32),
    "capacity": (64, 1 << 22),
    "points": (3, MOST_POINTS - 1),
}
_FEW_LANES = 8


@dataclass(frozen=True, kw_only=True)
class Preset:
    """One bitstream. The factored architecture has no `format`, and the others have no lanes or sweeps."""

    architecture: str
    sizes: Sizes
    format: Format | None = None
    part: Part | str = DEFAULT_PART
    mhz: float | None = None

    def machine(self) -> Machine:
        timing, directions = timing_for(self.part, self.mhz), 1 if self.architecture == "f2" else 2
        if isinstance(self.format, Float):
            return Direct(FloatArithmetic(self.format), directions, self.sizes, timing)
        if isinstance(self.format, Fixed):
            return Direct(fixed.FixedArithmetic(self.format.width), directions, self.sizes, timing)
        return Factored(self.sizes, timing)


_PAPER = Preset(architecture="f1", format=PAPER_FORMAT, sizes=Sizes(capacity=1 << 18, points=4093))
PRESETS = {
    "small": replace(_PAPER, sizes=Sizes(capacity=1 << 18, points=32765)),
    "paper": _PAPER,
    "vu9p": Preset(
        architecture="factored", sizes=Sizes(engines=2, lanes=120, sweeps=6, capacity=204_800, points=6397)
    ),
    "board": Preset(
        architecture="factored", sizes=Sizes(lanes=8, capacity=1 << 14, points=2045), part="ecp5-85k"
    ),
}


def configure(
    preset: str = "small",
    *,
    format: Format | str | None = None,
    part: Part | str | None = None,
    mhz: float | None = None,
    architecture: str | None = None,
    **settings: Any,
) -> Preset:
    """A preset with the user's changes. A `Fixed` format turns f1 into the fixed-point architecture."""
    chosen = find_preset("slater", PRESETS, preset)
    wanted = str(architecture or chosen.architecture).strip().lower()
    if wanted not in ARCHITECTURES:
        raise InputError(
            f"slater has no architecture {architecture!r}; choose from {', '.join(ARCHITECTURES)}"
        )
    parsed = _format(wanted, format)
    wanted = "fixed" if wanted == "f1" and isinstance(parsed, Fixed) else wanted

    known = [setting for setting in _LIMITS if setting not in ("lanes", "sweeps") or wanted == "factored"]
    for setting, value in settings.items():
        if setting not in known:
            raise InputError(
                f"slater's {wanted} has no setting {setting!r}; it has architecture, {', '.join(known)}"
            )
        settings[setting] = whole(setting, value, *_LIMITS[setting])
    shape = {"lanes": chosen.sizes.lanes or _FEW_LANES} if wanted == "factored" else {"lanes": 0, "sweeps": 1}
    sizes = replace(chosen.sizes, **shape | settings)
    return Preset(architecture=wanted, sizes=sizes, format=parsed, part=part or chosen.part, mhz=mhz)


def _format(architecture: str, format: Format | str | None) -> Format | None:
    if format is None:
        return {"factored": None, "fixed": PAPER_FIXED}.get(architecture, PAPER_FORMAT)
    parsed = parse_format(format)
    if architecture == "factored":
        raise InputError(
            f"the factored architecture has fixed-point words of its own, not the format {format}; "
            "choose the architecture f1, f2 or fixed"
        )
    if isinstance(parsed, Float) and architecture == "fixed":
        raise InputError(f"the fixed architecture takes a Fixed format such as {PAPER_FIXED}, not {format}")
    if isinstance(parsed, Fixed) and parsed.width not in fixed.WIDTHS:
        raise InputError(
            f"slater's fixed point has {fixed.WIDTHS[0]} to {fixed.WIDTHS[-1]} bits, not {parsed.width}"
        )
    return parsed
