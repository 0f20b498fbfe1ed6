"""One host program for each design, and the registry that names them."""

import importlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol, cast

from tailrace.cores.errors import InputError
from tailrace.hw.hardware import Hardware, Host
from tailrace.netlist.command import design_request, remember

DESIGNS = {
    "supercap": "charges on a supercapacitor's electrodes, by Ewald sums and conjugate gradient",
    "slater": "two-electron integrals over numerical orbitals, by Simpson's rule",
    "jacobi": "Jacobi steps on a 2D grid, on one FPGA or on a mesh of them",
    "art": "radiative transfer on a 3D mesh, by parallel rays, on one FPGA or on a grid of them",
    "spgemm": "the product of two sparse matrices, row by row, from a store of chunks",
    "gradient": "a field's gradient on each triangle of a mesh, from a store of chunks",
}
"""A summary of each design. Its `App` is the module `app` in the package of that name."""


@dataclass(frozen=True)
class Check:
    """A small case through the hardware, against the golden reference. It passes if error <= bound."""

    what: str
    error: float
    bound: float


class App(Protocol):
    """What the module of a design offers."""

    PRESETS: Mapping[str, Any]

    def build(self, preset: str, **options: Any) -> Hardware:
        """The preset's hardware. Options are `format`, `part`, `mhz` and the design's own settings."""

    def check(self, host: Host) -> list[Check]:
        """Run a case that is small enough for cocotb."""


def load(name: str) -> App:
    """The design of that name, in any letter case. It is imported only now."""
    if (key := str(name).strip().lower()) not in DESIGNS:
        raise InputError(f"unknown design {name!r}; choose from {', '.join(DESIGNS)}")
    return cast(App, importlib.import_module(f"{__name__}.{key}.app"))


def design(name: str, *, preset: str = "small", **options: Any) -> Hardware:
    """One of the accelerators that tailrace ships.

    `format`, `part` and `mhz` are as for `compile`. Other options override the preset's settings.
    """
    hardware = load(name).build(preset, **options)
    remember(hardware, design_request(name, preset, options, hardware.timing))
    return hardware
