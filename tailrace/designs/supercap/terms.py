"""One engine's part of the potential on the electrode atoms, as the host sees it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tailrace.cores.limbs import Patterns
from tailrace.designs.supercap.system import Array, System
from tailrace.hw.hardware import Program
from tailrace.hw.patterns.pairs.driver import Driver
from tailrace.hw.patterns.pairs.neighbours import wrapped
from tailrace.hw.patterns.pairs.pattern import PairPattern
from tailrace.hw.patterns.sums import Sum, Unrounded


@dataclass(frozen=True, eq=False)
class Sites:
    """The electrode atoms and, after them, the point charges if those are the sources."""

    system: System
    with_points: bool

    @property
    def atoms(self) -> range:
        """The sites whose potential is wanted."""
        return range(self.system.atoms)

    @property
    def sources(self) -> range:
        """The sites that carry the charges."""
        return range(self.system.atoms, self.count) if self.with_points else self.atoms

    @property
    def count(self) -> int:
        return self.system.atoms + len(self.system.point_charges) * self.with_points

    @property
    def periods(self) -> Array:
        return self.system.ewald.periods

    @property
    def positions(self) -> Array:
        """Within the box, and from 0 up along an open axis."""
        points = np.concatenate([self.system.positions, self.system.point_positions])[: self.count]
        return wrapped(points - np.where(self.periods > 0, 0, points.min(axis=0)), self.periods)

    @property
    def spreads(self) -> Array:
        """1/η², which is 0 for a point."""
        return np.pad(self.system.widths**-2.0, (0, self.count - self.system.atoms))

    def charged(self, charges: Array) -> Array:
        """The sources' charges, as one for each site."""
        return np.pad(charges, (self.sources.start, 0)) if self.with_points else charges


class Share(NamedTuple):
    """One of several equal parts of a term's work."""

    number: int
    of: int


class Encoded(NamedTuple):
    """Charges as an engine takes them, in units of `unit`."""

    patterns: Patterns
    unit: float


class Term(ABC):
    """Sorts and tiles once. After that only charges go to the devices, and unrounded sums come back."""

    def __init__(self, sites: Sites, engine: PairPattern) -> None:
        self.sites, self.engine = sites, engine

    @property
    def sum(self) -> Sum:
        """How the devices' sums are merged."""
        return self.engine.given[0].sum

    @abstractmethod
    def plan(self, share: Share) -> Any:
        """Precomputes what `program` needs for that share of the work."""

    @abstractmethod
    def encode(self, charges: Array) -> Encoded:
        """The sources' charges."""

    @abstractmethod
    def program(self, driver: Driver, plan: Any, charges: Patterns) -> Program[Unrounded]:
        """The host program that returns one device's share of each atom's sum."""

    @abstractmethod
    def potential(self, sums: Unrounded, unit: float) -> Array:
        """The potential on each atom, from the sums of all the shares."""

    def _fields(self, **values: ArrayLike) -> dict[str, Patterns]:
        fields = self.engine.source_fields | self.engine.target_fields
        return {name: fields[name].encode(value) for name, value in values.items()}

    def _parameters(self, **values: ArrayLike) -> dict[str, Patterns]:
        return {p.name: p.encode(values[p.name]) for p in self.engine.kernel.parameters if p.name in values}

    def _of_atoms(self, sums: dict[str, Unrounded]) -> Unrounded:
        return sums[self.engine.given[0].name][: self.sites.system.atoms]
