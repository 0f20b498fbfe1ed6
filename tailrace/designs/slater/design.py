"""The design `slater`: a program for each architecture, with the host's functions around it."""

from functools import partial
from typing import Any

import numpy as np

import tailrace as tr
from tailrace.designs import Check
from tailrace.designs.slater import factored, host
from tailrace.designs.slater.direct import direct
from tailrace.designs.slater.mesh import MOST_POINTS, Array
from tailrace.designs.slater.presets import PRESETS, Preset, configure
from tailrace.designs.slater.tables import FIELDS, FIXED_LIFT
from tailrace.golden.slater import integrals
from tailrace.kit import Format

__all__ = ["PRESETS", "build", "check", "example"]

_GUARD_BITS = 8
"""By which a running sum is more precise than its terms."""
# The example that tunes a program: a Hamiltonian has about so many distinct integrals for so many Ys.
_INTEGRALS, _INNER_INTEGRALS = 110_000, 945
_RADIUS = 6
_STREAMING_URAMS = 32


def build(preset: str = "small", *, devices: int = 1, **options: Any) -> tr.Program:
    """The preset's program, as `configure` changes it, for so many devices."""
    return assemble(configure(preset, **options), devices)


def assemble(preset: Preset, devices: int = 1) -> tr.Program:
    """It is called as `host.prepare` is."""
    width, lanes = preset.width(preset.points), preset.engines * max(preset.lanes, 1)
    # Without a limit of its own, it may take the whole part.
    budget = {"luts": 1 << 30, **preset.budget, "lanes": lanes}
    if preset.format and lanes == 1:  # memory is fast enough, so its orbitals need not all stay on chip
        budget["urams"] = _STREAMING_URAMS
    options: Any = {"budget": budget, "part": preset.part, "mhz": preset.mhz}
    u, tables = np.zeros((preset.held(preset.points), width)), np.zeros((2, 1, width - 1, FIELDS))
    if preset.format:
        formats, sums = _formats(preset.format)
        function = direct(formats["u"], sums, is_side_by_side=preset.architecture != "f2")
        program = tr.program(function, u, tables, np.zeros((2000, 5), np.uint16), format=formats, **options)
    else:
        inner = np.zeros((_INNER_INTEGRALS, 3), np.uint16)
        rows = _INTEGRALS // preset.sweeps
        work = inner, np.zeros((rows, 3), np.uint32), np.zeros((rows, preset.sweeps), np.uint8)
        whole = np.array([u, u], np.int32), tables.astype(np.int32)
        program = tr.program(factored.slater, *whole, *work, preset.points, **options)
    return program.with_host(partial(host.prepare, preset), host.finish, devices=devices)


def _formats(format: Format) -> tuple[dict[str, Format], Format]:
    """Those of the direct program's variables, and that of its running sums."""
    if isinstance(format, tr.Float):
        sums = tr.Float(max(format.exponent_bits, 8), min(format.fraction_bits + _GUARD_BITS, 112))
        return {"u": format, "tables": format, "integral": sums, "results": sums}, sums
    places = format.width - 1
    result = tr.Fixed(2 + MOST_POINTS.bit_length(), places + _GUARD_BITS)
    formats: dict[str, Format] = {"u": tr.Fixed(1, places), "tables": tr.Fixed(2 + FIXED_LIFT, places)}
    return formats | {"integral": result, "results": result}, tr.Fixed(2, places + _GUARD_BITS)


def example(design: tr.Program) -> dict[str, Any]:
    """Integrals of two λs over four functions on a coarse mesh. Some of them share their Y."""
    r = np.linspace(0, _RADIUS, 21)
    orbitals = np.array([r * np.exp(-r), r * np.cos(r) / 9, r**2 * np.exp(-r), np.sin(2 * r) ** 2])
    tuples = np.array(
        [(0, 0, 0, 0, 0), (1, 2, 3, 0, 1), (2, 1, 0, 3, 0), (3, 0, 3, 2, 1), (1, 0, 2, 0, 0), (2, 3, 2, 2, 0)]
    )
    return {"tuples": tuples, "orbitals": orbitals, "radius": _RADIUS}


def check(design: tr.Program, result: Array) -> list[Check]:
    """The example's integrals, against the same rule in binary64."""
    given, sample = example(design), design.linked.inputs[0].element  # type: ignore[union-attr]
    golden = integrals(given["orbitals"], _RADIUS, given["tuples"])
    bits = min(sample.precision if isinstance(sample, tr.Float) else sample.width - 4, 48)
    return [
        Check("integrals", float(np.abs(result - golden).max() / np.abs(golden).max()), 2.0 ** (4 - bits))
    ]
