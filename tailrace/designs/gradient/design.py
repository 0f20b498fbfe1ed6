"""The design `gradient`: its program with its host functions."""

import functools
from typing import Any, cast

import numpy as np

import tailrace as tr
from tailrace.designs import Check
from tailrace.designs.gradient import host, mesh
from tailrace.designs.gradient.geometry import coefficients
from tailrace.designs.gradient.presets import PRESETS, Preset, configure
from tailrace.designs.gradient.program import gradient, script
from tailrace.golden import gradient as golden
from tailrace.kit import parse_format, parse_part

__all__ = ["PRESETS", "build", "check", "example"]

_NODES = 1 << 16  # of the example that tunes the schedule


def build(preset: str = "small", **options: Any) -> tr.Program:
    """The preset's program, as `configure` changes it."""
    return hosted(configure(preset, **options))


def hosted(preset: Preset) -> tr.Program:
    """It is called as `host.prepare` is."""
    prepare = functools.partial(host.prepare, preset.format)
    return device_program(preset).with_host(prepare, host.finish, devices=preset.devices)


def device_program(preset: Preset) -> tr.Program:
    """Without the host functions. It has no more banks than its part."""
    memory = parse_part(preset.part).memory
    window = preset.window << (-(-preset.format.width // 8) - 1).bit_length()
    budget = {
        "luts": np.inf,
        "lanes": preset.elements,
        "least_lanes": preset.elements,
        "banks": min(preset.banks, memory.banks),
        "window": max(window, 2 * memory.word_bytes),
    }
    arguments = np.zeros(_NODES), np.zeros((2 * _NODES, 3), np.uint32), np.zeros((2 * _NODES, 2, 2))
    options: dict[str, Any] = {"format": preset.format, "part": preset.part, "mhz": preset.mhz}
    return tr.program(gradient, *arguments, budget=budget, **options).with_store(preset.store, script)


def example(design: tr.Program) -> dict[str, Any]:
    """A small mesh in no order, with a dry node."""
    own = mesh.example(60)
    field, wet = np.random.default_rng(0).uniform(0.5, 1, len(own.points)), np.arange(len(own.points)) != 5
    return {"points": own.points, "triangles": own.triangles, "field": field, "wet": wet}


def check(design: tr.Program, result: Any) -> list[Check]:
    """Against the gradient in binary64, relative to the weights that multiply the field's rounding."""
    *inputs, wet = example(design).values()
    expected = golden.gradient(*inputs) * wet[inputs[1]].all(axis=1, keepdims=True)
    weights = np.abs(coefficients(mesh.Mesh.of(*inputs[:2]), spherical=False)).sum(axis=2)
    error = (np.abs(result - expected) / weights).max()
    return [Check("gradient", float(error), 8 * 2.0 ** -min(_format(design).precision, 48))]


def _format(design: tr.Program) -> tr.Float:
    (field, *_) = design.describe()["arguments"]
    return cast(tr.Float, parse_format(field["format"]))
