"""The Ewald split as MetalWalls makes it: its parameters, its modes and the self term, in atomic units."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tailrace import InputError

MAX_MODES = 2_000_000


class SettingError(InputError):
    """A value that no system can have. `setting` is its field's name, by which a reader finds its line."""

    def __init__(self, setting: str, message: str) -> None:
        super().__init__(message)
        self.setting = setting


@dataclass(frozen=True, eq=False)
class Modes:
    """The wave vectors inside the cut-off sphere, one of each pair ±k. n runs fastest, then m, then l."""

    indices: NDArray[np.int64]  # [modes, 3]: (l, m, n), so that k·R = 2π Σ index × position / box
    wave_vectors: NDArray[np.float64]  # [modes, 3]
    weights: NDArray[np.float64]  # [modes], with the factor 2 for ±k

    def __len__(self) -> int:
        return len(self.weights)


@dataclass(frozen=True, kw_only=True)
class Ewald:
    """An orthorhombic box, and how the Coulomb sum in it is divided between pairs and modes."""

    box: tuple[float, float, float]
    periodic_axes: int  # 2 for x and y, 3 for z as well
    cutoff: float
    real_tolerance: float
    mode_tolerance: float

    def __post_init__(self) -> None:
        if not all(0 < edge < math.inf for edge in self.box):
            raise SettingError("box", f"the box is {self.box}; every edge must be positive")
        if self.periodic_axes not in (2, 3):
            raise SettingError("periodic_axes", f"{self.periodic_axes} periodic axes; use 2 or 3")
        half_box = min(self.box[: self.periodic_axes]) / 2
        if not 0 < self.cutoff <= half_box:
            raise SettingError(
                "cutoff",
                f"the cutoff is {self.cutoff} bohr, but only the nearest image is summed; "
                f"choose it above 0 and at most half the box, {half_box}",
            )
        if not 0 < self.cutoff * self.real_tolerance < 1:
            raise SettingError(
                "real_tolerance",
                f"the real-space tolerance is {self.real_tolerance:g}; "
                f"choose it above 0 and well below 1/cutoff, {1 / self.cutoff:g}",
            )
        if not 0 < self.mode_tolerance < 1:
            raise SettingError(
                "mode_tolerance",
                f"the modes' tolerance is {self.mode_tolerance:g}; choose it above 0 and well below 1",
            )
        # Half the sphere's volume in lattice cells; an axis shorter than a cell still has its zero.
        estimate = math.pi / 12 * math.prod(max(1.0, 2 * reach) for reach in self._reach)
        if estimate > MAX_MODES:
            raise SettingError(
                "cutoff",
                f"this box, cutoff and tolerances need about {estimate:.2g} modes, and the limit is "
                f"{MAX_MODES:,}; lengthen the cutoff or loosen the tolerances",
            )

    @property
    def alpha(self) -> float:
        """The screening parameter α, for which exp(−α² cutoff²) / cutoff is the real-space tolerance."""
        return math.sqrt(-math.log(self.cutoff * self.real_tolerance)) / self.cutoff

    @property
    def mode_cutoff(self) -> float:
        """The radius kc of the sphere of modes, for which exp(−kc² / 4α²) is the modes' tolerance."""
        return 2 * self.alpha * math.sqrt(-math.log(self.mode_tolerance))

    @property
    def periods(self) -> NDArray[np.float64]:
        """The box, with 0 along z if that is not periodic."""
        return np.where(np.arange(3) < self.periodic_axes, self.box, 0.0)

    @property
    def area(self) -> float:
        return self.box[0] * self.box[1]

    @property
    def _reach(self) -> list[float]:
        """The sphere's radius along each axis, in lattice steps."""
        return [self.mode_cutoff * edge / math.tau for edge in self.box]

    def modes(self) -> Modes:
        """The mode table. In 2D it lacks l = m = 0, which the k=0 kernel covers. It may be empty."""
        last_l, last_m, last_n = map(math.floor, self._reach)
        indices = np.mgrid[0 : last_l + 1, -last_m : last_m + 1, -last_n : last_n + 1].reshape(3, -1).T
        wave_vectors = math.tau * indices / self.box
        squared = np.sum(wave_vectors**2, axis=1)

        along_x, along_y, along_z = indices.T
        half_space = (along_x > 0) | (along_y > 0)
        if self.periodic_axes == 3:
            half_space |= (along_y == 0) & (along_z > 0)
        kept = half_space & (squared < self.mode_cutoff**2)

        squared = squared[kept]
        weights = 8 * math.pi / math.prod(self.box) * np.exp(-squared / (4 * self.alpha**2)) / squared
        return Modes(indices[kept], wave_vectors[kept], weights)

    def self_term(self, widths: NDArray[np.float64]) -> NDArray[np.float64]:
        """The self-interaction on the diagonal of A, for Gaussian charges of these η."""
        return (math.sqrt(2) * widths - 2 * self.alpha) / math.sqrt(math.pi)
