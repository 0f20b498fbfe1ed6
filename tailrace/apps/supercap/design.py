"""The design `supercap` as users get it, which takes a MetalWalls folder in place of a system."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeAlias
from weakref import WeakKeyDictionary

from numpy.typing import ArrayLike

from tailrace.apps.supercap.metalwalls import read_system
from tailrace.designs import Check
from tailrace.designs.supercap import example as made_up
from tailrace.designs.supercap.bitstream import Bitstream
from tailrace.designs.supercap.design import check_tiny_system, compute, tiny_system
from tailrace.designs.supercap.presets import PRESETS, Preset, configure
from tailrace.designs.supercap.system import Array, System
from tailrace.hw.programs.program import Program

__all__ = ["PRESETS", "build", "check", "example", "read_or_make"]

Source: TypeAlias = str | os.PathLike[str] | System | None

_presets: WeakKeyDictionary[Program, Preset] = WeakKeyDictionary()


def read_or_make(folder: Source) -> System:
    """The system in that folder, or the built-in example."""
    if isinstance(folder, System):
        return folder
    return made_up.example() if folder is None else read_system(Path(folder))


def build(preset: str, **options: Any) -> Program:
    """The preset's program, as `configure` changes it."""
    bitstream = Bitstream(configure(preset, **options))

    def supercap(
        call: Callable[..., Any],
        /,
        folder: Source | Sequence[Source] = None,
        *,
        apply: ArrayLike | None = None,
    ) -> Array:
        """From a MetalWalls folder, the electrode atoms' charges; or with `apply`, the one product A·Q."""
        if isinstance(folder, Sequence) and not isinstance(folder, str):
            return compute(bitstream, call, [read_or_make(each) for each in folder], apply)
        return compute(bitstream, call, read_or_make(folder), apply)

    design = bitstream.program.with_driver(supercap)
    _presets[design] = bitstream.preset
    return design


def example(design: Program) -> dict[str, Any]:
    return {"folder": tiny_system()}


def check(design: Program, result: Array) -> list[Check]:
    preset = _presets[design]
    return check_tiny_system(result, preset.format.precision if preset.architecture == "published" else None)
