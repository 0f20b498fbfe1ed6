"""Which devices hold which kernels. The paper has two ways: each holds all, or each holds one."""

import warnings
from collections.abc import Mapping
from functools import cached_property

from tailrace.designs.supercap.design import Supercap
from tailrace.designs.supercap.forecast import Forecast, Trend
from tailrace.designs.supercap.presets import Preset
from tailrace.designs.supercap.system import System


def balance(trends: Mapping[str, Trend], devices: int) -> dict[str, int] | None:
    """How many devices each kernel gets so that the slowest ends soonest; None if there are too few.

    A kernel without work gets none.
    """
    counts = {kernel: 1 for kernel, trend in trends.items() if trend.whole.ended}
    if devices < len(counts):
        return None
    for _ in range(devices - len(counts)):
        divisible = [kernel for kernel, count in counts.items() if count < trends[kernel].blocks()]
        counts[max(divisible or counts, key=lambda kernel: trends[kernel].cycles(counts[kernel]))] += 1
    return counts


class Bitstreams:
    """A preset's bitstreams on one system. Each is built when it is first needed."""

    def __init__(self, system: System, preset: Preset) -> None:
        self.system, self.preset = system, preset

    @cached_property
    def together(self) -> Forecast:
        """The one with all kernels."""
        return Forecast(self.system, Supercap(self.preset))

    @cached_property
    def alone(self) -> dict[str, Forecast]:
        """The one for each kernel."""
        return {k: Forecast(self.system, Supercap(self.preset.specialised(k))) for k in self.preset.lanes}

    @property
    def trends_alone(self) -> dict[str, Trend]:
        """Each kernel's trend on a bitstream that holds only that kernel."""
        return {kernel: each.trends[kernel] for kernel, each in self.alone.items()}

    def specialise(self, devices: int) -> list[tuple[Forecast, int]]:
        """Bitstreams for one kernel, each with its devices. It warns and gives none if those are too few."""
        if (counts := balance(self.trends_alone, devices)) is None:
            warnings.warn(
                f"there are more kernels than the {devices} device{'s' * (devices > 1)}, "
                "so every device holds all kernels",
                stacklevel=2,
            )
        return [(self.alone[kernel], count) for kernel, count in (counts or {}).items()]


def assign(system: System, preset: Preset, devices: int, *, specialised: bool) -> list[Supercap]:
    """The hardware of each device."""
    groups = Bitstreams(system, preset).specialise(devices) if specialised else []
    return [each.hardware for each, count in groups for _ in range(count)] or [Supercap(preset)] * devices
