"""The design `art`: its hardware with its host program."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tailrace.designs import Check
from tailrace.designs.art.field import radiation
from tailrace.designs.art.hardware import ArtHardware
from tailrace.designs.art.medium import Medium, example
from tailrace.designs.art.presets import PRESETS, configure
from tailrace.designs.art.rays import Array
from tailrace.designs.art.resolution import directions_for
from tailrace.hw.hardware import Host

__all__ = ["PRESETS", "Art", "build", "check"]


class Art(ArtHardware):
    """Computes the mean intensity J in each cell of a medium."""

    def compute(
        self,
        host: Host,
        /,
        kappa: ArrayLike | None = None,
        source: ArrayLike | None = None,
        *,
        dx: float = 1.0,
        nside: int | None = None,
        positions: ArrayLike | None = None,
        luminosities: ArrayLike | None = None,
        theta: float = 0,
    ) -> Array:
        is_empty = kappa is None and source is None and positions is None
        medium = example() if is_empty else Medium.of(kappa, source, dx, positions, luminosities)
        return radiation(host, medium, directions_for(medium, nside), theta=theta).total


def build(preset: str = "small", **options: Any) -> Art:
    """The preset's hardware, as `configure` changes it."""
    return Art(configure(preset, **options))


def check(host: Host) -> list[Check]:
    """A few cells from vacuum to opaque, which straddle the blocks, in a direction along each heading."""
    hardware, rng = host.hardware, np.random.default_rng(0)
    assert isinstance(hardware, Art)
    shape = (hardware.sizes.lanes + 1, 3, 2)
    medium = Medium.of(10 ** rng.uniform(-3, 3, shape) * (rng.random(shape) > 0.2), rng.random(shape))
    vectors = np.vstack([np.eye(3), -np.eye(3)]) + rng.uniform(-0.45, 0.45, (6, 3))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    ours, golden = (radiation(each, medium, vectors).total for each in (host, None))
    bound = 2.0 ** (3 - hardware.kernels.bits)
    return [Check("mean intensity", float(np.abs(ours - golden).max() / golden.max()), bound)]
