"""The options that say which integrals are meant. `run` and `plan` share them."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, TypeAlias

import typer
from numpy.typing import NDArray

from tailrace.apps.slater import inputs
from tailrace.apps.slater.listing import Listing
from tailrace.apps.slater.orbitals import read_orbitals
from tailrace.cli.output import working
from tailrace.cores.errors import InputError
from tailrace.cores.formats import Format
from tailrace.designs.slater import hydrogen
from tailrace.designs.slater.coupling import symmetry_tuples
from tailrace.designs.slater.host import EXAMPLE
from tailrace.designs.slater.problem import Inspector, Locate, Problem

MOST_COUPLED = 1024
"""Orbitals in a basis whose symmetry lists can be made."""

OrbitalsOption: TypeAlias = Annotated[
    Path | None,
    typer.Option(
        "--orbitals",
        metavar="U.npy",
        help="A function in each row or column, on an even mesh from 0. By default, 160 of hydrogen.",
    ),
]
TuplesOption: TypeAlias = Annotated[
    Path | None,
    typer.Option(
        "--tuples", metavar="T.txt", help="Rows `i1 i2 i3 i4 lambda`, with orbitals counted from 0."
    ),
]
RadiusOption: TypeAlias = Annotated[
    float | None,
    typer.Option("--radius", metavar="R", help="Where the mesh ends. The built-in basis ends at 15."),
]
MeshOption: TypeAlias = Annotated[
    bool | None,
    typer.Option("--mesh/--no-mesh", help="Whether the first function in --orbitals is r itself."),
]
AngularOption: TypeAlias = Annotated[
    Path | None, typer.Option("--angular", metavar="L.txt", help="Each orbital's l, to check lambda against.")
]
SymmetryOption: TypeAlias = Annotated[
    int | None,
    typer.Option("--symmetry", metavar="L", help="Make the tuples of the Hamiltonian with this total L."),
]
LimitOption: TypeAlias = Annotated[
    int | None, typer.Option("--limit", metavar="N", help="Keep the first N tuples of the symmetry's list.")
]


@dataclass(frozen=True)
class Selection:
    orbitals: Path | None = None
    tuples: Path | None = None
    radius: float | None = None
    angular: Path | None = None
    symmetry: int | None = None
    limit: int | None = None
    has_mesh: bool | None = None

    def __post_init__(self) -> None:
        if self.tuples and self.symmetry is not None:
            raise InputError("--tuples and --symmetry each give a list; choose one")
        if self.limit is not None and self.symmetry is None:
            raise InputError(
                "--limit shortens the list that --symmetry makes; give that too, or leave it out"
            )
        if self.limit is not None and self.limit < 1:
            raise InputError(f"--limit takes a number of tuples from 1 up, not {self.limit}")
        if (self.angular or self.has_mesh is not None) and not self.orbitals:
            raise InputError("--angular and --mesh go with --orbitals; the built-in basis has its own")
        if self.orbitals and not self.tuples and (self.symmetry is None or not self.angular):
            raise InputError("--orbitals needs --tuples, or else --symmetry and --angular")

    @contextmanager
    def open(self, format: Format | None) -> Iterator[tuple[Problem, Listing]]:
        """The problem and its tuples, all read, and checked for a preset of that format."""
        with Listing() as listing:
            with working("checking the tuples"):
                problem = self.problem()
                inspect = Inspector(problem, format)
                for rows, locate in self._pieces(problem):
                    listing.extend(inspect(rows, locate))
            if not listing.count:
                raise InputError(f"the basis has no tuples of the symmetry L = {self.symmetry}")
            yield problem, listing

    def problem(self) -> Problem:
        if self.orbitals is None:
            return Problem.built_in(hydrogen.RADIUS if self.radius is None else self.radius)
        problem = read_orbitals(self.orbitals, self.radius, self.has_mesh)
        return inputs.read_angular(self.angular, problem) if self.angular else problem

    def _pieces(self, problem: Problem) -> Iterator[tuple[NDArray[Any], Locate]]:
        if self.tuples:
            yield from inputs.read_tuples(self.tuples)
            return
        if self.symmetry is None:
            yield EXAMPLE, lambda row: "the example"
            return
        assert problem.angular is not None
        if len(problem.angular) > MOST_COUPLED:
            raise InputError(
                f"--symmetry takes up to {MOST_COUPLED:,} orbitals, not {len(problem.angular):,}"
            )
        count = 0
        for tuples in symmetry_tuples(problem.angular, self.symmetry):
            yield tuples[: self.limit and self.limit - count], lambda row: f"the symmetry L = {self.symmetry}"
            if self.limit and (count := count + len(tuples)) >= self.limit:
                return
