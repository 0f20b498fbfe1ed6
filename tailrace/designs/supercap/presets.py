"""The design's sizes, and its hardware from them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from tailrace import Float, InputError
from tailrace.designs.supercap import published, tabulated
from tailrace.kit import DEFAULT_PART, Format, Part, find_preset, parse_format
from tailrace.kit.chains import ChainEngine, check_size, fourier_engine

PAPER_FORMAT = Float(8, 31)
ARCHITECTURES = {"published": published.KERNELS, "tabulated": tabulated.KERNELS}
SOLVERS = ("device", "host")


@dataclass(frozen=True, kw_only=True)
class Preset:
    """One bitstream. `alone` is a kernel's lanes on a device that holds no other.

    `solver` says where that runs. `budget` is what the program may take beside its engines, and a kernel's
    `dsp_prices` how many LUTs a DSP must save it, if that is not the default. Where it `saves_luts`, short
    delays are flip-flops and not shift registers.
    """

    architecture: str
    lanes: Mapping[str, int]
    alone: Mapping[str, int]
    capacity: int  # atoms on chip, and in the published architecture modes too
    mode_capacity: int = 0
    runs: int = 512
    chains: int = 1  # at most, among the short range's lanes
    solver: str = "host"
    budget: Mapping[str, int] = field(
        default_factory=lambda: {"luts": 60_000, "dsps": 12, "banks": 1, "lanes": 1}
    )
    dsp_prices: Mapping[str, float] = field(default_factory=dict)
    saves_luts: bool = False
    format: Float = PAPER_FORMAT
    part: Part | str = DEFAULT_PART
    mhz: float | None = None

    def engines(self) -> dict[str, ChainEngine]:
        """An engine for each kernel that has lanes."""
        engines: dict[str, ChainEngine] = {}
        for kernel, lanes in self.lanes.items():
            options: dict[str, Any] = {
                "lanes": lanes,
                "capacity": self.capacity,
                "part": self.part,
                "mhz": self.mhz,
            }
            options |= {"dsp_price": self.dsp_prices.get(kernel), "saves_luts": self.saves_luts}
            if self.architecture == "published":
                engines[kernel] = published.engine(kernel, self.format, runs=self.runs, **options)
            elif kernel == "modes":
                engines[kernel] = fourier_engine(modes=self.mode_capacity, **options)
            else:
                engines[kernel] = tabulated.short_range_engine(runs=self.runs, chains=self.chains, **options)
        return engines

    @property
    def sharing(self) -> "Preset":
        """The bitstream of one of several devices."""
        return replace(self, solver="host")

    def specialised(self, kernel: str) -> "Preset":
        """The bitstream of a device for that kernel alone."""
        return replace(self.sharing, lanes={kernel: self.alone[kernel]})


def _published(scale: int, capacity: int, runs: int) -> Preset:
    """Lanes in the paper's ratio. Alone, its chip held 96, 48 and 42 where it held 32, 16 and 4 together."""
    lanes, alone = (8, 4, 1), (24, 12, 10.5)
    return Preset(
        architecture="published",
        lanes={kernel: scale * count for kernel, count in zip(published.KERNELS, lanes, strict=True)},
        alone={kernel: int(scale * count) for kernel, count in zip(published.KERNELS, alone, strict=True)},
        capacity=capacity,
        runs=runs,
    )


def _tabulated(
    lanes: tuple[int, int], alone: tuple[int, int], solver: str = "device", **sizes: Any
) -> Preset:
    together, apart = (dict(zip(tabulated.KERNELS, counts, strict=True)) for counts in (lanes, alone))
    return Preset(architecture="tabulated", lanes=together, alone=apart, solver=solver, **sizes)


PRESETS = {
    "small": _tabulated((4, 2), (8, 4), capacity=4096, mode_capacity=4096, runs=2048),
    "paper": _published(4, capacity=65536, runs=32768),
    "vu9p": _tabulated(
        (363, 16),
        (400, 112),
        capacity=65536,
        mode_capacity=16384,
        runs=131072,
        chains=4,
        budget={"luts": 78_000, "dsps": 60, "banks": 1, "lanes": 2},
        dsp_prices={"modes": 256},
        saves_luts=True,
    ),
    "board": _tabulated(
        (2, 1),
        (4, 2),
        capacity=2048,
        mode_capacity=1024,
        part="ecp5-85k",
        solver="host",
        # With more of its multipliers or block RAM in use, an ECP5's wires are congested.
        budget={"luts": 12_000, "dsps": 4, "brams": 120, "banks": 1, "lanes": 1},
        dsp_prices={"short_range": 400, "modes": 400},
    ),
}
_SMALL_PUBLISHED = _published(1, capacity=8192, runs=4096)


def configure(
    preset: str = "small",
    *,
    format: Format | str | None = None,
    part: Part | str | None = None,
    mhz: float | None = None,
    architecture: str | None = None,
    solver: str | None = None,
    **settings: Any,
) -> Preset:
    """A preset with the user's changes. With a format, `small` has the published architecture.

    `lanes` gives the short range that many, and the other kernels as many as keep the preset's ratio.
    """
    chosen = find_preset("supercap", PRESETS, preset)
    wanted = str(architecture or ("published" if format else chosen.architecture)).strip().lower()
    if wanted not in ARCHITECTURES:
        raise InputError(
            f"supercap has no architecture {architecture!r}; choose {' or '.join(ARCHITECTURES)}"
        )
    if chosen is PRESETS["small"] and wanted == "published":
        chosen = _SMALL_PUBLISHED
    if format is not None:
        if chosen.architecture != "published" or not isinstance(parsed := parse_format(format), Float):
            raise InputError(
                f"supercap cannot take the format {format} here: only its published architecture has one, "
                "a Float such as e8m31, with the preset paper or small"
            )
        chosen = replace(chosen, format=parsed)
    if wanted != chosen.architecture:
        raise InputError(f"the preset {preset} has the {chosen.architecture} architecture; small has either")
    if (where := str(solver or chosen.solver).strip().lower()) not in SOLVERS:
        raise InputError(f"supercap's solver runs on the {' or the '.join(SOLVERS)}, not on {solver!r}")
    if (where, wanted) == ("device", "published"):
        raise InputError("the published architecture has its solver on the host; leave out solver")
    return _with_settings(replace(chosen, solver=where, part=part or chosen.part, mhz=mhz), settings)


def _with_settings(preset: Preset, settings: Mapping[str, Any]) -> Preset:
    sizes = ["capacity", *(["mode_capacity"] if preset.mode_capacity else []), "runs"]
    known = ["lanes", *(f"{kernel}_lanes" for kernel in preset.lanes), *sizes]
    for name, value in settings.items():
        if name not in known:
            raise InputError(
                f"supercap has no setting {name!r}; it has architecture, solver, {', '.join(known)}"
            )
        check_size(name, value, like="lanes" if name.endswith("lanes") else name.removeprefix("mode_"))
    factor = settings.get("lanes", preset.lanes["short_range"]) / preset.lanes["short_range"]
    lanes = {
        k: settings.get(f"{k}_lanes", max(1, round(count * factor))) for k, count in preset.lanes.items()
    }
    alone = {k: max(lanes[k], round(count * factor)) for k, count in preset.alone.items()}
    return replace(
        preset, lanes=lanes, alone=alone, **{name: settings[name] for name in sizes if name in settings}
    )
