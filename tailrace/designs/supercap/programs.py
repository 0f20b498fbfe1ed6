"""The design's two programs, each around one block of engines."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tailrace.designs.supercap.ewald_sum import EwaldSum, Multiplier
from tailrace.designs.supercap.solver import Preconditioner, Problem, conjugate_gradient
from tailrace.kit.chains import Script


def whole_solve(chains: Callable[..., Any]) -> Callable[..., Any]:
    """The program that finds the electrodes' charges."""

    def supercap(matrix: EwaldSum, problem: Problem, inverse: Preconditioner) -> Any:
        """The charges, the steps, the squared residual, and the cycles for which each engine was busy.

        If it may take no step, it gives the residual in place of the charges, and so serves for one product.
        """
        multiply = Multiplier(chains, matrix)
        charges, residual, steps, squared = conjugate_gradient(multiply, problem, inverse)
        return charges if problem.step_limit else residual, steps, squared, multiply.busy

    return supercap


def share_of_product(chains: Callable[..., Any]) -> Callable[..., Any]:
    """The program of a device whose host runs the solver, and adds up the sums of all devices."""

    def supercap(scripts: Sequence[Script], sizes: Sequence[int], predicted: int) -> Any:
        """Each engine's unrounded sums, of that many integers, and the cycles for which it was busy."""
        sums = [np.empty(size, np.int64) for size in sizes]
        each = [(script.words, 0, len(script.words), own) for script, own in zip(scripts, sums)]  # noqa: B905
        return sums, chains(*[x for own in each for x in own], predicted)

    return supercap
