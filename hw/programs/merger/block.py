# amaranth: UnusedElaboratable=no
"""`tr.merger`: the merger as a block, for any format and budget."""

import functools
import inspect
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tailrace.cores.errors import InputError
from tailrace.cores.formats import Float, parse_format
from tailrace.cores.graph.timing import Timing
from tailrace.cores.parts import DEFAULT_PART
from tailrace.hw.hardware import timing_for
from tailrace.hw.hardware.settings import whole
from tailrace.hw.programs.blocks import ArrayBlock, Block
from tailrace.hw.programs.blocks.interface import Interface
from tailrace.hw.programs.device.plan import MemoryPlan
from tailrace.hw.programs.merger import cycles, model
from tailrace.hw.programs.merger.area import area
from tailrace.hw.programs.merger.core import Merger
from tailrace.hw.programs.merger.plan import COLUMN_BITS, DIGIT_BITS, MergerPlan
from tailrace.hw.programs.target import Target

LIMITS = {
    "elements": (1, 64),
    "cache": (0, 1 << 22),
    "blocks": (1, 1 << 14),
    "levels": (1, COLUMN_BITS // DIGIT_BITS),
    "backlog": (8, 1 << 14),
}
_ELEMENTS = (1, 2, 4, 8, 16, 24, 32, 48)
"""Those that a budget chooses from."""


def merger(**sizes: int) -> "SparseProduct":
    """The block behind `a @ b` of two sparse matrices, to be called on their arrays. See `SparseProduct`.

    The sizes are `elements`, `cache`, `blocks`, `levels` and `backlog`. None changes a bit of a result.
    Without `elements`, the program's budget decides.
    """
    if unknown := sizes.keys() - LIMITS.keys():
        raise InputError(f"the merger has no size {min(unknown)!r}; it has {', '.join(LIMITS)}")
    return SparseProduct({name: whole(name, size, *LIMITS[name]) for name, size in sizes.items()})


@dataclass(frozen=True, eq=False)
class SparseProduct:
    """Called with the `indptr`, `indices` and `data` of A, of B and of C, and the `columns` of B, it fills C
    with A B and returns the count of its entries. Their columns ascend in each row.

    Indices are int32, and all data have one format. An entry whose sum is zero is left out, unless it
    `keeps_zeros`.
    """

    sizes: dict[str, int]
    _blocks: dict[Float, "MergerBlock"] = field(default_factory=dict, repr=False)

    def __call__(self, a_indptr: Any, a_indices: Any, a_data: Any, *args: Any, **kwargs: Any) -> int:
        """Outside a program, this is its model."""
        format = parse_format(f"binary{8 * a_data.itemsize}")
        assert isinstance(format, Float)
        given = (
            inspect.signature(model.multiply)
            .bind(format, a_indptr, a_indices, a_data, *args, **kwargs)
            .arguments
        )
        patterns = {name: x.view(f"u{x.itemsize}") for name, x in given.items() if name.endswith("_data")}
        return model.multiply(**given | patterns)

    def block(self, format: Float) -> "MergerBlock":
        """The one that all calls in that format share."""
        if format not in self._blocks:
            self._blocks[format] = MergerBlock(self, self.plans(format, timing_for(DEFAULT_PART, None))[0])
        return self._blocks[format]

    def plans(self, format: Float, timing: Timing) -> list[MergerPlan]:
        """Those to choose from, smallest first."""
        counts = [self.sizes["elements"]] if "elements" in self.sizes else _ELEMENTS
        sizes = ({"elements": count, "cache": 1024 * min(count, 32)} | self.sizes for count in counts)
        return [MergerPlan(format=format, timing=timing, **each) for each in sizes]


class MergerBlock(ArrayBlock):
    """The merger with one plan."""

    is_raw = True

    def __init__(self, product: SparseProduct, plan: MergerPlan) -> None:
        self._product, self._plan = product, plan
        meaning, component = functools.partial(model.multiply, plan.format), Merger(plan)
        interface = Interface("merger", component, list(inspect.signature(meaning).parameters))
        super().__init__(interface, meaning, area(plan), None)

    def sizes(self, target: Target) -> list[Block]:
        plans = self._product.plans(self._plan.format, target.catalog.timing)
        return [MergerBlock(self._product, plan) for plan in plans]

    def predict(self, memory: MemoryPlan, sizes: Mapping[str, int], arrays: Mapping[str, Any]) -> float:
        if arrays.keys() >= set(cycles.Patterns._fields):
            patterns = cycles.Patterns(*(arrays[name].view(np.int32) for name in cycles.Patterns._fields))
            if patterns.are_sound():
                return cycles.from_patterns(self._plan, memory, patterns)
        counts = sizes["a_indices"], sizes["b_indptr"] - 1, sizes["b_indices"]
        return cycles.from_sizes(self._plan, memory, *counts)
