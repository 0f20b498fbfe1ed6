"""The design's sizes."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from tailrace import Fixed, Float, InputError
from tailrace.designs.slater.mesh import MOST_POINTS
from tailrace.kit import DEFAULT_PART, Format, Part, find_preset, parse_format, whole

ARCHITECTURES = ("f1", "f2", "fixed", "factored")
PAPER_FORMAT = Float(11, 31)
PAPER_FIXED = Fixed(1, 39)
FIXED_WIDTHS = range(16, 65)

MOST_ENGINES = 256

_LIMITS = {
    "engines": (1, MOST_ENGINES),
    "lanes": (1, 2048),
    "sweeps": (1, 10),
    "capacity": (64, 1 << 22),
    "points": (3, MOST_POINTS - 1),
}
_FEW_LANES = 8


@dataclass(frozen=True, kw_only=True)
class Preset:
    """One bitstream. The factored architecture has no `format`, and the others have no lanes or sweeps.

    It takes any input, and is tuned for `capacity` samples of orbitals on a mesh of so many `points`. A row
    is padded to a multiple of `alignment` samples, so that its vectors are lines of memory.
    """

    architecture: str
    format: Format | None = None
    engines: int = 1
    lanes: int = 0  # points of an outer sum in a cycle, in each engine
    sweeps: int = 1  # the Ys against which a density is summed at once
    capacity: int = 200_000
    points: int = 1191
    alignment: int = 16
    run_bytes: int = 1 << 30  # of device memory; a command cuts a list that needs more into several runs
    budget: Mapping[str, int] = field(default_factory=dict)
    part: Part | str = DEFAULT_PART
    mhz: float | None = None

    def width(self, points: int) -> int:
        """Of an orbital's row, with at least one zero at each end."""
        return -(-(points + 2) // self.alignment) * self.alignment

    def held(self, points: int) -> int:
        """The orbitals that stay on chip."""
        return max(self.capacity // points, 1)


_PAPER = Preset(architecture="f1", format=PAPER_FORMAT, budget={"banks": 2})
PRESETS = {
    "small": _PAPER,
    "paper": _PAPER,
    "vu9p": Preset(
        architecture="factored",
        lanes=200,
        sweeps=8,
        alignment=64,
        budget={"luts": 598_000, "dsps": 3_680, "brams": 3_000, "urams": 672, "banks": 4},
    ),
    "board": Preset(
        architecture="factored",
        lanes=4,  # the multipliers and tables of eight congest the chip's wires
        capacity=15_000,
        alignment=4,
        run_bytes=1 << 24,
        budget={"luts": 26_000, "brams": 115},
        part="ecp5-85k",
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
    shape: dict[str, Any] = (
        {"lanes": chosen.lanes or _FEW_LANES} if wanted == "factored" else {"lanes": 0, "sweeps": 1}
    )
    return replace(
        chosen, architecture=wanted, format=parsed, part=part or chosen.part, mhz=mhz, **shape | settings
    )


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
    if isinstance(parsed, Fixed) and parsed.width not in FIXED_WIDTHS:
        raise InputError(
            f"slater's fixed point has {FIXED_WIDTHS[0]} to {FIXED_WIDTHS[-1]} bits, not {parsed.width}"
        )
    return parsed
