"""The design `spgemm`: a program around the merger, with its matrices in a store of chunks."""

from functools import partial
from typing import Any

import numpy as np

import tailrace as tr
from tailrace.designs import Check
from tailrace.designs.spgemm.host import finish, prepare
from tailrace.designs.spgemm.matrices import Matrix, as_matrix
from tailrace.designs.spgemm.presets import PRESETS, Preset, configure
from tailrace.golden import spgemm as golden
from tailrace.kit import parse_format

__all__ = ["PRESETS", "assemble", "build", "check", "example"]


def build(preset: str = "small", **options: Any) -> tr.Program:
    """Multiplies sparse or dense matrices A and B, and returns CSR. B defaults to A, or to A's transpose."""
    return assemble(configure(preset, **options))


def assemble(preset: Preset) -> tr.Program:
    """The program with those sizes."""
    merger = tr.merger(**preset.sizes)

    def spgemm(a: Any, b: Any, columns: int, room: int) -> Any:
        """Each matrix is its indptr, indices and data. C has at most `room` entries."""
        indptr, indices, data = np.empty_like(a[0]), np.empty(room, np.int32), np.empty(room)
        count = merger(*a, *b, indptr, indices, data, columns, keeps_zeros=True)
        return indptr, indices[:count], data[:count]

    prepared = partial(prepare, format=preset.format)
    (arguments,), _ = prepared(devices=1)
    options: dict[str, Any] = {"format": preset.format, "part": preset.part, "mhz": preset.mhz}
    program = tr.program(spgemm, *arguments, budget={"banks": preset.banks}, **options)
    return program.with_store(preset.store, rows_of_b).with_host(prepared, finish, devices=preset.devices)


def rows_of_b(a: Any, b: Any, columns: int, room: int) -> dict[str, tr.Reads]:
    """The store's script: A's column numbers become requests for rows of B."""
    named, indptr = a[1], b[0]
    entries = tr.Reads(indptr[named], indptr[named + 1])
    return {"b[0]": tr.Reads(named, named + 2), "b[1]": entries, "b[2]": entries}


def example(design: tr.Program) -> dict[str, Matrix]:
    """A few random rows, some of them empty, and a long one."""
    rng = np.random.default_rng(0)
    a, b = (
        rng.uniform(0.5, 1, shape) * (rng.random(shape) < share)
        for shape, share in (((7, 6), 0.5), ((6, 70), 0.08))
    )
    a[1], a[2, 0], b[0], b[3] = 0, 1, 0.5, 0
    return {"a": as_matrix(a, "A"), "b": as_matrix(b, "B")}


def check(design: tr.Program, result: Matrix) -> list[Check]:
    """The example's product against SciPy's in binary64."""
    format = parse_format(design.describe()["results"][2]["format"])
    assert isinstance(format, tr.Float)
    return [Check("product", golden.error(result, **example(design)), 8 * 2.0 ** -min(format.precision, 52))]
