"""The design `gradient`: its hardware with its host program."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tailrace.designs import Check
from tailrace.designs.gradient.accelerator import Accelerator
from tailrace.designs.gradient.hardware import GradientHardware
from tailrace.designs.gradient.mesh import Array, Mesh, example
from tailrace.designs.gradient.ordering import Order
from tailrace.designs.gradient.presets import PRESETS, configure
from tailrace.golden.gradient import gradient
from tailrace.hw.hardware import Host
from tailrace.hw.hardware.settings import choice

__all__ = ["PRESETS", "Gradient", "build", "check"]


class Gradient(GradientHardware):
    """Computes the gradient [n, 2] of a `field` [nodes] on `points` [nodes, 2] and `triangles` [n, 3]."""

    def compute(
        self,
        host: Host,
        /,
        points: ArrayLike | None = None,
        triangles: ArrayLike | None = None,
        field: ArrayLike | None = None,
        *,
        wet: ArrayLike | None = None,
        spherical: bool | None = None,
        order: str = Order.HILBERT.value,
    ) -> Array:
        mesh = (
            example()
            if points is None and triangles is None
            else Mesh.of(np.asarray(points), np.asarray(triangles))
        )
        values = mesh.field(np.asarray(mesh.depth if field is None else field), "the field")
        is_wet = None if wet is None else mesh.field(wet, "wet") != 0
        return Accelerator(self, mesh, values, is_wet, order=choice(Order, order), spherical=spherical)(host)


def build(preset: str = "small", **options: Any) -> Gradient:
    """The preset's hardware, as `configure` changes it."""
    return Gradient(configure(preset, **options))


def check(host: Host) -> list[Check]:
    """A strip of triangles with a dry node, and with two nodes so far on in the file that they are missed."""
    hardware, rng = host.hardware, np.random.default_rng(0)
    assert isinstance(hardware, Gradient)
    count = max(hardware.plan.window, hardware.plan.triangles.per_chunk + 16) + 40
    used = np.r_[:30, count - 1, 30 : hardware.plan.triangles.per_chunk + 32, count - 20]
    points, field = np.zeros((count, 2)), rng.uniform(0.5, 1, count)
    points[used] = np.c_[np.arange(len(used)), np.arange(len(used)) % 2] + rng.uniform(
        -0.1, 0.1, (len(used), 2)
    )
    triangles, wet = np.c_[used[:-2], used[1:-1], used[2:]], np.arange(count) != 5
    expected = gradient(points, triangles, field) * wet[triangles].all(axis=1, keepdims=True)
    error = np.abs(hardware.compute(host, points, triangles, field, wet=wet, order="file") - expected).max()
    return [Check("gradient", float(error), 8 * 2.0 ** -min(hardware.format.precision, 48))]
