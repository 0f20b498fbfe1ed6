"""The design `supercap` as users get it, which takes a MetalWalls folder in place of a system."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeAlias

from numpy.typing import ArrayLike

from tailrace.apps.supercap.metalwalls import read_system
from tailrace.designs.supercap.design import PRESETS, Supercap, check
from tailrace.designs.supercap.example import example
from tailrace.designs.supercap.presets import configure
from tailrace.designs.supercap.system import Array, System
from tailrace.hw.hardware import Host

__all__ = ["PRESETS", "build", "check", "read_or_make"]

Source: TypeAlias = str | os.PathLike[str] | System | None


class _FromFolder(Supercap):
    """From a MetalWalls folder, the electrode atoms' charges; or with `apply`, the one product A·Q."""

    def compute(
        self,
        host: Host,
        /,
        folder: Source | Sequence[Source] = None,
        *,
        apply: ArrayLike | None = None,
    ) -> Array:
        if isinstance(folder, Sequence) and not isinstance(folder, str):
            return super().compute(host, [read_or_make(each) for each in folder], apply=apply)
        return super().compute(host, read_or_make(folder), apply=apply)


def read_or_make(folder: Source) -> System:
    """The system in that folder, or the built-in example."""
    if isinstance(folder, System):
        return folder
    return example() if folder is None else read_system(Path(folder))


def build(preset: str, **options: Any) -> Supercap:
    """The preset's hardware, as `configure` changes it."""
    return _FromFolder(configure(preset, **options))
