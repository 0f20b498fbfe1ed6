"""The whole radiation field: the diffuse part on the devices, and meanwhile the point sources on the host."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import NamedTuple

import numpy as np

from tailrace.designs.art.argot.flux import check_theta, trace_share
from tailrace.designs.art.medium import Medium
from tailrace.designs.art.rays import Array
from tailrace.kit import Ranks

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
    diffuse: Callable[[], Array],
    medium: Medium,
    *,
    theta: float = 0,
    gpu: bool = False,
    ranks: Ranks | None = None,
    on_progress: Callable[[float, str], None] = lambda share, note: None,
) -> Field:
    """The radiation field. The point sources are traced while `diffuse` computes the other part."""
    check_theta(theta)
    is_abandoned, traced = False, 0.0

    def follow(share: float) -> None:
        nonlocal traced
        traced = share
        if is_abandoned:
            raise _AbandonedError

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
            intensity = diffuse()
            while points and not wait([points], _PATIENCE).done:
                on_progress(traced, "of the point sources' rays")
            flux = points.result().merge() if points else np.zeros_like(intensity)
        finally:
            is_abandoned = True
    return Field(intensity.reshape(medium.shape), flux.reshape(medium.shape))
