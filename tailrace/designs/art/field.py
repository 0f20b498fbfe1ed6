"""The whole radiation field: the diffuse part on the devices, and meanwhile the point sources on the host."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import NamedTuple

import numpy as np

from tailrace.designs.art import scaling
from tailrace.designs.art.argot.flux import trace_share
from tailrace.designs.art.medium import Medium
from tailrace.designs.art.rays import Array
from tailrace.golden import art as golden
from tailrace.hw.hardware import Host
from tailrace.sim.mpi import Ranks

_PATIENCE = 2  # seconds between two reports of progress


class Field(NamedTuple):
    """The `diffuse` mean intensity and the point sources' `flux`, each in the medium's shape."""

    diffuse: Array
    flux: Array

    @property
    def total(self) -> Array:
        """The mean intensity of both."""
        return np.asarray(self.diffuse + self.flux / (4 * np.pi))


class _AbandonedError(Exception):
    """The devices have failed, so nobody waits for the point sources."""


def radiation(
    host: Host | None,
    medium: Medium,
    vectors: Array,
    *,
    theta: float = 0,
    gpu: bool = False,
    ranks: Ranks | None = None,
    on_progress: Callable[[float, str], None] = lambda share, note: None,
) -> Field:
    """Computes the radiation field, a frequency at a time. Without a host, NumPy does the diffuse part."""
    is_abandoned, traced = False, 0.0

    def follow(share: float) -> None:
        nonlocal traced
        traced = share
        if is_abandoned:
            raise _AbandonedError

    def diffuse(frequency: int) -> Array:
        def advance(share: float) -> None:
            if points and points.done():
                points.result()  # a fault there need not wait for the devices
            on_progress((frequency + share) / medium.frequencies, "of the rays")

        depth, source = medium.depth(frequency), medium.source[..., frequency]
        if host is None:
            return golden.mean_intensity(depth, source, 1, vectors, advance)
        return scaling.mean_intensity(host, depth, source, vectors, advance)

    with ThreadPoolExecutor(1) as thread:
        points = medium.points and thread.submit(
            trace_share,
            medium.kappa,
            medium.dx,
            medium.points,
            theta=theta,
            gpu=gpu,
            ranks=ranks,
            on_progress=follow,
        )
        try:
            intensity = np.stack(list(map(diffuse, range(medium.frequencies))), axis=-1)
            while points and not wait([points], _PATIENCE).done:
                on_progress(traced, "of the point sources' rays")
            flux = points.result().merge() if points else np.zeros_like(intensity)
        finally:
            is_abandoned = True
    return Field(intensity.reshape(medium.shape), flux.reshape(medium.shape))
