"""The host functions of the program that solves on the device, and what they prepare once for a geometry."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from tailrace.designs.supercap.electrodes import Activity, Electrodes
from tailrace.designs.supercap.ewald_sum import EngineWork, EwaldSum
from tailrace.designs.supercap.preconditioner import preconditioner_of
from tailrace.designs.supercap.solver import Preconditioner, Problem, peak
from tailrace.designs.supercap.system import Array, Indices, System
from tailrace.designs.supercap.tabulated_host import Modes, ShortRange
from tailrace.designs.supercap.terms import WHOLE, Sites
from tailrace.kit.chains import ChainJob, call_cycles, write_script


class Result(NamedTuple):
    """Of one run. `values` are the atoms' charges or, if it could take no step, their residual."""

    values: Array
    steps: int
    squared: float
    products: int
    activity: dict[str, Activity]


class Geometry:
    """Sites in the order of the device's vectors, and the engines' scripts for their potential."""

    def __init__(self, sites: Sites, engines: Mapping[str, Any]) -> None:
        self.sites, self.engines = sites, engines

    @cached_property
    def _terms(self) -> tuple[ShortRange, Modes]:
        return ShortRange(self.sites, self.engines["short_range"]), Modes(self.sites, self.engines["modes"])

    @cached_property
    def jobs(self) -> list[list[ChainJob]]:
        """Each engine's."""
        return [term.jobs(WHOLE) for term in self._terms]

    @cached_property
    def places(self) -> Indices:
        """Each site's, in a vector of `size`."""
        near = self._terms[0]
        rows, within = np.divmod(near.places, near.engine.cluster)
        return np.asarray(rows * near.format.row_length + within)

    @property
    def size(self) -> int:
        near = self._terms[0]
        return near.records.count * near.format.row_length

    def vector(self, values: Array) -> Array:
        """From a value for each of the first sites."""
        vector = np.zeros(self.size)
        vector[self.places[: len(values)]] = values
        return vector

    def matrix(self, matrix: csr_array) -> csr_array:
        """From one with a row and a column for each atom."""
        entries, places = matrix.tocoo(), self.places.astype(np.int32)
        return csr_array((entries.data, (places[entries.row], places[entries.col])), shape=(self.size,) * 2)

    @cached_property
    def ewald_sum(self) -> EwaldSum:
        works, system, clusters = [], self.sites.system, np.arange(self._terms[0].records.count)
        for term, jobs, rows in zip(self._terms, self.jobs, (clusters, self.places), strict=True):
            replies, planes = _replies(jobs, len(rows))
            replies = rows[replies] + planes * (self.size // term.format.row_length)
            script = write_script(
                replace(term.format, is_indexed=True), jobs, value_rows=rows, reply_rows=replies
            )
            works.append(EngineWork(script, int(planes.max(initial=0)) + 1, term.scale))
        self_terms = self.vector(system.ewald.self_term(system.widths) * (not self.sites.with_points))
        near, far = works
        cycles = (call_cycles([near.script, far.script], resumes=each) for each in (False, True))
        return EwaldSum(near, far, self_terms, len(self.sites.sources), *cycles)


def _replies(jobs: Sequence[ChainJob], rows: int) -> tuple[Indices, Indices]:
    """Each reply's row, and how many replies of that row came before it."""
    counts, each = np.zeros(rows, np.intp), [np.zeros((2, 0), np.intp)]
    for own in (own for job in jobs for own in job.rows):
        each.append(np.stack([own, counts[own]]))
        counts[own] += 1
    replies, planes = np.hstack(each)
    return replies, planes


class DeviceSolver(Electrodes):
    """Runs the solver on the device. `call` runs `whole_solve`, with this module's host functions.

    A frame's point charges take a run of their own, before its solve. `activity` is each kernel's so far.
    """

    def __init__(
        self,
        system: System,
        engines: Mapping[str, Any],
        call: Callable[..., Result],
        *,
        preconditioned: bool = True,
    ) -> None:
        super().__init__(system, preconditioned=preconditioned)
        self.geometry, self._call = Geometry(Sites(system, with_points=False), engines), call
        self.activity = dict.fromkeys(engines, Activity())

    @cached_property
    def inverse(self) -> Preconditioner:
        """In the order of the device's vectors."""
        factor = self.factor()
        return preconditioner_of(None if factor is None else self.geometry.matrix(factor), self.geometry.size)

    def multiply(self, charges: Array) -> Array:
        return self._potential(self.geometry, charges)

    def potential(self, frame: System) -> Array:
        sites = Sites(frame, with_points=True)
        return self._potential(Geometry(sites, self.geometry.engines), sites.charged(frame.point_charges))

    def iterate(self, problem: Problem) -> tuple[Array, int, float]:
        return self._run(self.geometry, problem, lambda: self.inverse)[:3]

    def _potential(self, geometry: Geometry, charges: Array) -> Array:
        """The residual of these charges at no potential."""
        nothing = np.zeros(0)
        problem = Problem(nothing, charges, float(peak(charges)), nothing, len(charges), 0.0, 0)
        return 0.0 - self._run(geometry, problem, lambda: preconditioner_of(None, geometry.size)).values

    def _run(self, geometry: Geometry, problem: Problem, inverse: Callable[[], Preconditioner]) -> Result:
        result = self._call(geometry, problem, inverse)
        for kernel, own in result.activity.items():
            self.activity[kernel] = Activity(*np.add(self.activity[kernel], own).tolist())
        return result


def prepare(geometry: Geometry, problem: Problem, inverse: Callable[[], Preconditioner]) -> tuple[Any, Any]:
    """The program's arguments. What the geometry and the preconditioner need is made at their first use."""
    vectors: dict[str, Any] = {k: geometry.vector(x) for k, x in problem._asdict().items() if np.ndim(x)}
    return (geometry.ewald_sum, problem._replace(**vectors), inverse()), (geometry, problem)


def finish(result: Any, context: tuple[Geometry, Problem]) -> Result:
    """With the values in the atoms' own order."""
    (values, steps, squared, busy), (geometry, problem) = result, context
    products = int(steps) + bool(problem.largest_charge)
    each = zip(geometry.engines, geometry.jobs, busy, strict=True)
    activity = {k: Activity(products * sum(job.work for job in jobs), int(own)) for k, jobs, own in each}
    return Result(
        values[geometry.places[: geometry.sites.system.atoms]], int(steps), float(squared), products, activity
    )
