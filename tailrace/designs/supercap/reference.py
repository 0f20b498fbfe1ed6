"""The binary64 reference as the solver's operator: the engine `golden`."""

from tailrace.designs.supercap.system import Array, System
from tailrace.golden.supercap import Electrodes


class GoldenOperator:
    """Hands the reference plain numbers only, so that it derives α and the modes for itself."""

    def __init__(self, system: System) -> None:
        self._electrodes = Electrodes(
            system.positions,
            system.widths,
            box=system.ewald.box,
            periodic_axes=system.ewald.periodic_axes,
            cutoff=system.ewald.cutoff,
            real_tolerance=system.ewald.real_tolerance,
            mode_tolerance=system.ewald.mode_tolerance,
        )

    def product(self, charges: Array) -> Array:
        return self._electrodes.product(charges)

    def potential(self, frame: System) -> Array:
        return self._electrodes.potential(frame.point_positions, frame.point_charges)
