"""One engine's part of the potential on the electrode atoms, as the host sees it."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tailrace.designs.supercap.system import Array, Indices, Integers, System
from tailrace.kit import Patterns
from tailrace.kit.chains import ChainEngine, ChainJob, ScriptFormat, Sum, Unrounded, wrapped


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

    def charged(self, charges: Any) -> Any:
        """The sources' charges, as one for each site."""
        return np.pad(charges, (self.sources.start, 0)) if self.with_points else charges


class Share(NamedTuple):
    """One of several equal parts of a term's work."""

    number: int
    of: int


WHOLE = Share(0, 1)


class Encoded(NamedTuple):
    """Charges as an engine takes them, with a row for each cluster, in units of `unit`."""

    values: Patterns
    unit: float


class Work(NamedTuple):
    """What one engine does in one run of a device: these jobs, on these values."""

    format: ScriptFormat
    jobs: Sequence[ChainJob]
    values: Patterns


HostProgram: TypeAlias = Generator[Work, Integers, Unrounded]
"""It yields the work of each run, is sent a row for each reply, and returns a sum for each atom."""


class Term(ABC):
    """Sorts and tiles once. `sum` merges the engine's replies, which come in at least `passes` runs."""

    sum: Sum
    passes = 1

    def __init__(self, sites: Sites, engine: ChainEngine) -> None:
        self.sites, self.format = sites, ScriptFormat(engine)

    @property
    def targets(self) -> int:
        """How many atoms, modes or columns the lanes take in turn."""
        return self.sites.system.atoms

    @abstractmethod
    def encode(self, charges: Array) -> Encoded:
        """The sources' charges."""

    @abstractmethod
    def plan(self, share: Share, runs: int) -> list[list[ChainJob]]:
        """The jobs for that share of the work, in that many runs."""

    @abstractmethod
    def program(self, plan: list[list[ChainJob]], values: Patterns) -> HostProgram:
        """The host program that returns one device's share of each atom's sum."""

    @abstractmethod
    def potential(self, sums: Unrounded, unit: float) -> Array:
        """The potential on each atom, from the sums of all the shares."""

    def run(
        self, jobs: Sequence[ChainJob], values: Patterns, sums: Unrounded
    ) -> Generator[Work, Integers, None]:
        """One run, whose replies it merges into the sums. Those have a row for each of the values'."""
        replies = yield Work(self.format, jobs, values)
        fresh = replies[:, : self.format.numbers].reshape(len(replies), *sums.shape[1:])
        for rows in (rows for job in jobs for rows in job.rows):
            sums[rows], fresh = self.sum.merge(sums[rows], fresh[: len(rows)]), fresh[len(rows) :]


class OnePassTerm(Term):
    """A term with one result. `places` has the place of each site among the records."""

    places: Indices

    @abstractmethod
    def jobs(self, share: Share) -> list[ChainJob]:
        """For that share of the work."""

    def plan(self, share: Share, runs: int) -> list[list[ChainJob]]:
        return [self.jobs(Share(share.number * runs + k, share.of * runs)) for k in range(runs)]

    def program(self, plan: list[list[ChainJob]], values: Patterns) -> HostProgram:
        sums = self.sum.zeros((len(values), self.format.engine.cluster))
        for jobs in plan:
            yield from self.run(jobs, values, sums)
        return np.asarray(sums.reshape(-1, len(self.sum.parts))[self.places[: self.sites.system.atoms]])
