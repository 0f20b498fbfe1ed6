"""The design `supercap` as users get it, which takes a MetalWalls folder in place of a system."""

import os
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from tailrace.apps.supercap.metalwalls import read_system
from tailrace.designs.supercap.design import PRESETS, Supercap, check
from tailrace.designs.supercap.example import example
from tailrace.designs.supercap.presets import configure
from tailrace.designs.supercap.system import Array, System
from tailrace.hw.hardware import Host

__all__ = ["PRESETS", "build", "check", "read_or_make"]


class _FromFolder(Supercap):
    """From a MetalWalls folder, the electrode atoms' charges; or with `apply`, the one product A·Q."""

    def compute(
        self,
        host: Host,
        /,
        folder: str | os.PathLike[str] | System | None = None,
        *,
        apply: ArrayLike | None = None,
    ) -> Array:
        return super().compute(
            host, folder if isinstance(folder, System) else read_or_make(folder), apply=apply
        )


def read_or_make(folder: str | os.PathLike[str] | None) -> System:
    """The system in that folder, or the built-in example."""
    return example() if folder is None else read_system(Path(folder))


def build(preset: str, **options: Any) -> Supercap:
    """The preset's hardware, as `configure` changes it."""
    return _FromFolder(configure(preset, **options))
