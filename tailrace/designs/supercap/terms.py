"""One engine's part of the potential on the electrode atoms, as the host sees it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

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

    def __init__(self, sites: Sites) -> None:
        self.sites = sites

    @property
    @abstractmethod
    def sum(self) -> Sum:
        """How the devices' sums are merged."""

    @property
    @abstractmethod
    def targets(self) -> int:
        """How many atoms, modes or columns the lanes take in turn."""

    @abstractmethod
    def plan(self, share: Share) -> Any:
        """Precomputes what `program` needs for that share of the work."""

    @abstractmethod
    def driver(self) -> Any:
        """A new one for the term's engine on one device. Other terms of that engine can use it too."""

    @abstractmethod
    def encode(self, charges: Array) -> Encoded:
        """The sources' charges."""

    @abstractmethod
    def program(self, driver: Any, plan: Any, charges: Patterns) -> Program[Unrounded]:
        """The host program that returns one device's share of each atom's sum."""

    @abstractmethod
    def potential(self, sums: Unrounded, unit: float) -> Array:
        """The potential on each atom, from the sums of all the shares."""


class PairTerm(Term):
    """A term that a pair engine computes."""

    def __init__(self, sites: Sites, engine: PairPattern) -> None:
        super().__init__(sites)
        self.engine = engine

    @property
    def sum(self) -> Sum:
        return self.engine.own[0].sum

    @property
    def targets(self) -> int:
        return self.sites.system.atoms

    def driver(self) -> Driver:
        return Driver(self.engine)
