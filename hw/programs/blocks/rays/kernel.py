"""The user's kernel as a lane runs it: its arguments by their roles, its pipeline, and its memories."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tailrace.cores.errors import InputError
from tailrace.cores.formats import Fixed
from tailrace.cores.graph.distance import read_latency
from tailrace.cores.graph.storage import Area, memory
from tailrace.hw.hls.pipeline import Pipeline
from tailrace.hw.programs.blocks.interface import word_bytes
from tailrace.hw.programs.blocks.rays.layout import TOTAL_BITS, TracerSizes

_SEGMENT = ("length", "weight")
_MOST_CELL_BITS = 128
_MOST_SPACING = 128
# Lanes run out of LUTs first, so their DSPs and block RAMs are priced at this many.
_DSP_PRICE, _RAM_PRICE = 64, 30
# Cells and totals go to UltraRAM, if they would take over this share of the block RAM.
_BLOCK_RAM_SHARE = 1 / 4


class StepKernel:
    """A pipeline `step(ray, length, weight, *fields)`, which gives the ray and a term of its cell's total.

    A lane has a cell's fields `reading` cycles after its address, and the kernel's results `latency` later.
    """

    def __init__(self, given: Pipeline, sizes: TracerSizes) -> None:
        _check(given)
        kernel, timing = given.kernel, replace(given.timing, is_spread=True)
        self.pipeline = Pipeline(
            kernel, replace(timing, dsp_price=min(timing.price, _DSP_PRICE), ram_price=_RAM_PRICE)
        )
        self.timing, self.latency = timing, self.pipeline.latency
        self.ray, *others = kernel.arguments
        self.length, self.weight = (next(x for x in others if x.name == name) for name in _SEGMENT)
        self.fields, self.term = [x for x in others if x.name not in _SEGMENT], kernel.results[1]
        for name in _SEGMENT:  # these are common to an element, which delays them once for all lanes
            self.pipeline.staging.postpone([name])

        self.field_type = np.dtype(f"<u{word_bytes(max(x.format.width for x in self.fields))}")
        self.ray_type = np.dtype(f"<u{word_bytes(self.ray.format.width)}")
        self.columns = 1 << (len(self.fields) - 1).bit_length()
        if self.cell_bits > _MOST_CELL_BITS:
            raise InputError(f"a cell of {given.name} takes {self.cell_bits} bits; at most {_MOST_CELL_BITS}")

        self._widths = sum(x.format.width for x in self.fields), TOTAL_BITS
        self._depth, lanes = sizes.block * sizes.plane_words, sizes.lanes * len(sizes.places)
        self.is_ultra = self._memories(False).brams * lanes > _BLOCK_RAM_SHARE * timing.part.brams
        self.is_ultra &= timing.part.urams > 0 and self._memories(True).urams * lanes <= timing.part.urams
        self.memories = self._memories(self.is_ultra)
        self.reading = max(read_latency(self._depth, x, timing, is_ultra=self.is_ultra) for x in self._widths)
        if self.spacing > _MOST_SPACING:
            raise InputError(
                f"{given.name} takes {self.latency} cycles, too long for a ray's step; ask for fewer MHz"
            )

    @property
    def cell_bits(self) -> int:
        """In device memory."""
        return 8 * self.field_type.itemsize * self.columns

    @property
    def settling(self) -> int:
        """The fewest cycles between two steps in one cell."""
        return self.reading + 2

    @property
    def spacing(self) -> int:
        """The fewest cycles between two steps of one ray, or in one cell."""
        return max(self.latency + 3, self.settling)

    def cell_patterns(self, fields: Mapping[str, ArrayLike], shape: tuple[int, ...]) -> NDArray[Any]:
        """A row for each cell of the mesh, and a last one for padding: as near zero as each range allows."""
        if fields.keys() != {x.name for x in self.fields}:
            raise InputError(f"a cell has {', '.join(x.name for x in self.fields)}, not {', '.join(fields)}")
        patterns = np.zeros((np.prod(shape) + 1, self.columns), self.field_type)
        for column, field in zip(patterns.T, self.fields, strict=False):
            values = field.as_array(fields[field.name])
            if values.shape != shape:
                raise InputError(f"{field.name} has the shape {values.shape}, but the mesh {shape}")
            column[:-1], column[-1] = field.encode(values.ravel()), field.encode(np.clip(0, *field.range))
        return patterns

    def _memories(self, is_ultra: bool) -> Area:
        return sum(
            (memory(self._depth, x, self.timing.family, is_ultra=is_ultra) for x in self._widths), Area()
        )


def _check(step: Any) -> None:
    if not isinstance(step, Pipeline) or step.interval != 1:
        raise InputError(f"a ray's step is what tr.compile gives, without an interval; not {step!r}")
    kernel = step.kernel
    ray, *others = kernel.arguments
    variables = kernel.arguments + kernel.results
    if not {x.name for x in others} > set(_SEGMENT) or any(x.shape or x.format.width > 64 for x in variables):
        raise InputError(
            f"{step.name} must take the ray, and then length, weight and a cell's fields: each one number of "
            "up to 64 bits"
        )
    if kernel.parameters or step.circuit.loadable_tables:
        raise InputError(
            f"{step.name} cannot have parameters or loadable tables; make them fields of the cells"
        )
    segment = {x.name: x.range for x in others}
    if (
        segment["length"][0] > 0
        or segment["length"][1] < math.sqrt(3)
        or max(segment["weight"][0], ray.range[0]) > 0
    ):
        raise InputError(
            f"in {step.name}, the ranges of the ray, length and weight start at 0, and length's reaches √3"
        )
    formats = [result.format for result in kernel.results]
    if len(formats) != 2 or formats[0] != ray.format or not isinstance(formats[1], Fixed):
        raise InputError(
            f"{step.name} must return the ray, in {ray.format}, and a term of its cell's total in fixed "
            "point; use tr.cast"
        )
