"""The accelerators that tailrace ships, and a registry that also finds those of other packages.

Each has a folder for its program, presets and host functions. Its files and commands are in `apps`.
"""

from __future__ import annotations

import functools
import importlib
import inspect
from collections.abc import Mapping
from dataclasses import dataclass
from importlib import metadata
from typing import TYPE_CHECKING, Any, Protocol, cast

from tailrace.cores.errors import InputError
from tailrace.hw.hardware import Hardware
from tailrace.hw.hardware.settings import find_preset
from tailrace.hw.hls import library
from tailrace.hw.programs import is_compiled
from tailrace.netlist.command import design_request, remember

if TYPE_CHECKING:
    from tailrace.hw.programs.program import Program

ENTRY_POINTS = "tailrace.designs"
"""The group in which a package names the modules of its own designs."""

DESIGNS = {
    "supercap": "charges on a supercapacitor's electrodes, by Ewald sums and conjugate gradient",
    "slater": "two-electron integrals over numerical orbitals, by Simpson's rule",
    "jacobi": "Jacobi steps on a 2D grid, on one FPGA or on a mesh of them",
    "art": "radiative transfer on a 3D mesh, by parallel rays, on one FPGA or on a grid of them",
    "spgemm": "the product of two sparse matrices, row by row, from a store of chunks",
    "gradient": "a field's gradient on each triangle of a mesh, from a store of chunks",
}
"""A summary of each that tailrace ships."""
_MODULES = {name: f"{__name__}.{name}.design" for name in DESIGNS}
_MODULES["supercap"] = "tailrace.apps.supercap.design"  # which takes a folder of files, even from Python


@dataclass(frozen=True)
class Check:
    """A small case through the hardware, against the golden reference. It passes if error <= bound."""

    what: str
    error: float
    bound: float


class Design(Protocol):
    """The interface of a design's module. Only `PRESETS` and `build` are needed."""

    PRESETS: Mapping[str, Any]

    def build(self, preset: str, **options: Any) -> Any:
        """The preset's hardware or program. Options are `format`, `part`, `mhz` and its own settings."""

    def example(self, design: Program) -> dict[str, Any]:
        """A program's arguments, by name, for commands without --inputs. Small enough for cocotb."""

    def check(self, design: Program, result: Any) -> list[Check]:
        """Compares the result of a program's example with a reference."""


@functools.cache
def installed() -> dict[str, metadata.EntryPoint]:
    """The designs of other packages. None can take the name of a core, or of a design that tailrace ships."""
    found = {each.name.lower(): each for each in metadata.entry_points(group=ENTRY_POINTS)}
    return {name: found[name] for name in sorted(found.keys() - DESIGNS.keys() - library.SUMMARIES.keys())}


def names() -> list[str]:
    return [*DESIGNS, *installed()]


def is_design(text: str) -> bool:
    """Whether it names one, in any letter case. Packages are searched only if it might be theirs."""
    name = text.strip().lower()
    return name in DESIGNS or (name not in library.SUMMARIES and ":" not in name and name in installed())


def load(name: str) -> Design:
    """The design of that name, in any letter case. It is imported only now."""
    if (key := str(name).strip().lower()) in DESIGNS:
        return cast(Design, importlib.import_module(_MODULES[key]))
    if key not in installed():
        raise InputError(f"unknown design {name!r}; choose from {', '.join(names())}")
    entry = installed()[key]
    try:
        module = entry.load()
    except Exception as error:
        raise InputError(f"cannot import {entry.value}, the design {key}: {error!r}") from error
    if not isinstance(getattr(module, "PRESETS", None), Mapping) or not hasattr(module, "build"):
        raise InputError(f"{entry.value}, the design {key}, needs a dictionary PRESETS and a function build")
    return cast(Design, module)


def summary(name: str) -> str:
    """A one-line description of a design. A plug-in's is the first line of its module's docstring."""
    return DESIGNS.get(name) or (inspect.getdoc(load(name)) or "").partition("\n")[0]


def design(name: str, *, preset: str = "small", **options: Any) -> Any:
    """One of the accelerators that tailrace ships, or that an installed package adds.

    `format`, `part` and `mhz` are as for `compile`. Other options override the preset's settings.
    """
    module, key = load(name), str(name).strip().lower()
    built = module.build(preset, **options) if key in DESIGNS else _build(key, module, preset, options)
    built.name = key
    remember(built, design_request(name, preset, options, built.timing))
    return built


def _build(name: str, module: Design, preset: str, options: Mapping[str, Any]) -> Hardware | Program:
    """Another package's design, with the checks that those of tailrace make themselves."""
    preset = find_preset(name, {each.lower(): each for each in module.PRESETS}, preset)
    try:
        inspect.signature(module.build).bind(preset, **options)
    except TypeError as error:
        raise InputError(f"{name} does not take those options: its build {error}") from None
    built = module.build(preset, **options)
    if not is_compiled(built):
        raise InputError(f"the build of {name} must return what tr.program, tr.compile or a pattern does")
    return built
