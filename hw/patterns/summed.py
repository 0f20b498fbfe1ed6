"""A kernel's results as sums: their ports in a circuit, and their values for the user."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from tailrace.cores.graph.circuit import Port
from tailrace.cores.graph.word import Word
from tailrace.cores.limbs import Patterns
from tailrace.hw.hls.compiled import Compiled
from tailrace.hw.hls.kernel import Kernel, Variable
from tailrace.hw.hls.lower import Lowered
from tailrace.hw.patterns.sums import Running, Sum


class Summed(NamedTuple):
    """One result of a kernel, and the accumulator that sums it. Its ports start with `name`."""

    name: str
    result: Variable
    sum: Sum

    def terms(self, lowered: Lowered) -> list[Any]:
        """The value of each element."""
        return [lowered.values[node] for node in self.result.nodes.flat]

    def accumulate(
        self, lowered: Lowered, counts: Word, ends: Word, stride: int = 1, ceiling: Word | None = None
    ) -> list[Running]:
        """A running sum for each element."""
        return [
            self.sum.accumulate(x, counts=counts, ends=ends, stride=stride, ceiling=ceiling)
            for x in self.terms(lowered)
        ]

    def ports(self, sums: Sequence[Sequence[Word]]) -> list[Port]:
        """A port for each part of the elements' unrounded sums."""
        return [
            Port.of(f"{self.name}_{name}", width, (parts[k][:width] for parts in sums), self.result.shape)
            for k, (name, width, _) in enumerate(self.sum.parts)
        ]


def package(
    kernel: Kernel,
    sums: Sequence[Summed],
    patterns: Mapping[str, Patterns],
    shape: tuple[int, ...],
    raw: bool,
) -> Any:
    """Rounded sums, as the function would have returned its terms. It warns of any that is not finite."""
    results = tuple(replace(result, name=name, format=sum.format) for name, result, sum in sums)
    if not raw and (
        bad := sum(np.count_nonzero(~np.isfinite(r.format.decode(patterns[r.name]))) for r in results)
    ):
        warnings.warn(
            f"{bad} sums of {kernel.name} are not finite: a term was not, or the sum overflowed its format",
            RuntimeWarning,
            stacklevel=4,
        )
    returns_tuple = kernel.returns_tuple and len(results) == len(kernel.results)
    return replace(kernel, results=results, returns_tuple=returns_tuple).package(patterns, shape, raw)


def example_values(
    hardware: Compiled, variables: Mapping[str, Variable], count: int, rng: np.random.Generator
) -> dict[str, Any]:
    """Values between 1/4 and 1 for that many rows of the variables, and for parameters without a default."""
    values = {name: rng.uniform(0.25, 1, (count, *variable.shape)) for name, variable in variables.items()}
    return values | {
        p.name: rng.uniform(0.25, 1, p.shape) for p in hardware.kernel.parameters if p.default is None
    }
