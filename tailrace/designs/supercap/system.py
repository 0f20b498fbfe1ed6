"""A constant-potential problem, whatever it was read from. Units are bohr, hartree and e."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from tailrace import InputError
from tailrace.designs.supercap.ewald import Ewald, SettingError

Array = NDArray[np.float64]
Integers = NDArray[np.int64]
Indices = NDArray[np.intp]
Neutrality = Literal["none", "electrodes", "global"]


@dataclass(frozen=True, kw_only=True, eq=False)
class System:
    """Gaussian electrode atoms held at given potentials, among fixed point charges.

    Positions are as the user gave them, and may lie outside the box.
    """

    ewald: Ewald  # the box, its periodicity, the cutoff and the tolerances
    positions: Array  # [atoms, 3]
    widths: Array  # [atoms]: η of the density exp(−η² r²), in 1/bohr
    potentials: Array  # [atoms]
    electrodes: NDArray[np.int64]  # [atoms]: indices into `electrode_names`
    electrode_names: tuple[str, ...]
    point_positions: Array  # [points, 3]
    point_charges: Array  # [points]
    neutrality: Neutrality
    tolerance: float  # conjugate gradient stops at this root-mean-square residual
    step_limit: int

    def __post_init__(self) -> None:
        if self.atoms == 0:
            raise SettingError("positions", "there are no electrode atoms, so there is nothing to solve for")
        shapes = {
            "positions": (self.atoms, 3),
            "widths": (self.atoms,),
            "potentials": (self.atoms,),
            "electrodes": (self.atoms,),
            "point_positions": (len(self.point_charges), 3),
        }
        for name, shape in shapes.items():
            if getattr(self, name).shape != shape:
                raise SettingError(name, f"{name} has the shape {getattr(self, name).shape}, not {shape}")
        if not 0 < self.tolerance < 1:
            raise SettingError(
                "tolerance", f"the solver's tolerance is {self.tolerance:g}; choose one such as 1e-12"
            )
        if self.step_limit < 1:
            raise SettingError("step_limit", f"the step limit is {self.step_limit}; allow at least one step")

    @property
    def atoms(self) -> int:
        """The number of electrode atoms, and so of unknowns."""
        return len(self.positions)

    @property
    def electrolyte_charge(self) -> float:
        """The sum of the point charges: exactly zero where only their rounding to binary64 is left."""
        net = math.fsum(self.point_charges)
        return net if abs(net) > np.finfo(np.float64).eps * np.abs(self.point_charges).sum() else 0.0

    @property
    def total_charge(self) -> float | None:
        """What the electrode charges must add up to, or None where that is free."""
        return {"none": None, "electrodes": 0.0, "global": -self.electrolyte_charge}[self.neutrality]

    def has_electrodes_of(self, other: "System") -> bool:
        """Whether both have the same matrix A, as the frames of a trajectory do."""
        return (
            self.ewald == other.ewald
            and np.array_equal(self.positions, other.positions)
            and np.array_equal(self.widths, other.widths)
        )

    def electrode_totals(self, charges: Array) -> dict[str, float]:
        """The charge on each electrode, by name."""
        return {
            name: math.fsum(charges[self.electrodes == index])
            for index, name in enumerate(self.electrode_names)
        }


def check_frames(frames: Sequence[System], *, applies: bool) -> None:
    """Refuses frames whose charges would not make one table."""
    if not frames:
        raise InputError("there are no frames; give a folder for each")
    if applies:
        raise InputError("a product is that of one system; give one folder, or no charges to apply")
    for number, frame in enumerate(frames, 1):
        if frame.atoms != frames[0].atoms:
            raise InputError(
                f"frame {number} has {frame.atoms} electrode atoms, but the first has {frames[0].atoms}; "
                "run different systems one at a time"
            )
