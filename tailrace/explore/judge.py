"""A pipeline's error on given inputs, against its own function.

The function runs in binary64 on every input, and in mpmath on as many as take a second or so. Where
binary64's own error is too near a format's to judge it, only the latter count.
"""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tailrace.cores.errors import InputError
from tailrace.cores.formats import Float
from tailrace.explore.inputs import Array
from tailrace.golden.exact import real
from tailrace.hw.hls.blame import blaming_the_user
from tailrace.hw.hls.kernel import Kernel
from tailrace.hw.hls.pipeline import Pipeline
from tailrace.hw.hls.trace import Function
from tailrace.sim.accuracy import evaluate, grid_of

FEWEST, MOST = 100, 2000
EVALUATIONS = 30_000
"""mpmath does this many operations in all, so long as that makes between FEWEST and MOST inputs."""
MARGIN = 100
"""binary64 judges a format whose worst error is at least this many times its own."""
PROBE = Float(11, 40, subnormals=True)
"""The format used to find the worst-conditioned inputs. Binary64 can still measure its errors."""


class Errors(NamedTuple):
    """Over every element of every result. `at` is the index of the worst input."""

    worst: float
    rms: float
    at: int
    judged: int  # inputs
    reference: str


class Judge:
    """The function's values on these inputs, which are not rounded first. `kernel` is its trace in binary64.

    A relative error is a share of the exact value or, where that is zero, of the same result's largest.
    Values that are not finite are `left_out`. Elsewhere an infinity or NaN is an infinite error.
    """

    def __init__(
        self,
        function: Function,
        kernel: Kernel,
        inputs: Sequence[Array],
        parameters: Mapping[str, Array],
        *,
        relative: bool,
        probe: Pipeline | None,
    ) -> None:
        self._inputs, self._parameters, self._relative = inputs, parameters, relative
        self._values = _in_binary64(function, kernel, inputs, parameters)
        self._rows, self._weights = np.arange(0), np.zeros(0)
        self._exact = np.empty((0, self._values.shape[1]), object)
        self._noise = 0.0
        try:
            self._refine(function, kernel, probe)
        except InputError as error:
            warnings.warn(f"mpmath cannot evaluate {kernel.name}, so binary64 judges: {error}", stacklevel=2)
        self.left_out = int(np.count_nonzero(~np.isfinite(self._values)))
        if self.left_out == self._values.size:
            raise InputError(
                f"{kernel.name} is not finite on any of the inputs, so it has no error to measure"
            )

    def __call__(self, pipeline: Pipeline) -> Errors:
        errors, count = self._errors(pipeline), len(self._values)
        if len(self._rows) < count and errors.max() >= MARGIN * self._noise:
            return self._summary(errors, np.arange(count), np.ones(count), "binary64")
        return self._summary(errors, self._rows, self._weights, "mpmath")

    def _refine(self, function: Function, kernel: Kernel, probe: Pipeline | None) -> None:
        """Replaces some values by mpmath's, and notes how far off binary64 was."""
        rows, weights = self._sample(min(max(EVALUATIONS // len(kernel.nodes), FEWEST), MOST), probe)
        arguments = [a.format.encode(x[rows]) for a, x in zip(kernel.arguments, self._inputs, strict=True)]
        held = {p.name: p.format.encode(self._parameters[p.name]) for p in kernel.parameters}
        results = evaluate(function, kernel, arguments, held)
        self._rows, self._weights = rows, weights
        self._exact = np.array(
            [[real(x).value for result in row for x in np.array(result, object).flat] for row in results]
        )
        rough = self._values[rows]
        self._values[rows] = self._exact.astype(float)
        differences = np.zeros_like(self._values)
        with np.errstate(invalid="ignore"):
            differences[rows] = (rough - self._exact).astype(float)
        self._noise = float(self._scaled(differences).max())

    def _sample(self, size: int, probe: Pipeline | None) -> tuple[NDArray[np.intp], Array]:
        """The probe's worst inputs and a random choice of the rest, and how many inputs each stands for."""
        if (count := len(self._values)) <= size:
            return np.arange(count), np.ones(count)
        hardest = np.argsort(self._errors(probe).max(axis=1))[-(size // 4) :] if probe else np.arange(0)
        rest = np.delete(np.arange(count), hardest)
        drawn = np.random.default_rng(0).choice(rest, size - len(hardest), replace=False)
        return np.append(hardest, drawn), np.repeat([1, len(rest) / len(drawn)], [len(hardest), len(drawn)])

    def _errors(self, pipeline: Pipeline) -> Array:
        """[inputs, elements of the results]."""
        kernel = pipeline.kernel
        arguments = (a.format.encode(x) for a, x in zip(kernel.arguments, self._inputs, strict=True))
        held = {p.name: p.format.encode(self._parameters[p.name]) for p in kernel.parameters}
        returned = pipeline.model(*arguments, raw=True, **held)
        values: list[Any] = []
        unrounded = []
        for result, given in zip(
            kernel.results, returned if kernel.returns_tuple else [returned], strict=True
        ):
            patterns, grid = given.reshape(len(given), -1), grid_of(result.format)
            values.append(result.format.decode(patterns))
            unrounded.append(
                np.frompyfunc(lambda x, g=grid: g.value(int(x)).value, 1, 1)(patterns[self._rows])
            )
        with np.errstate(all="ignore"):
            differences: Array = np.hstack(values) - self._values
            differences[self._rows] = (np.hstack(unrounded) - self._exact).astype(float)
        return self._scaled(differences)

    def _scaled(self, differences: Array) -> Array:
        """Errors, which are zero where the value is left out."""
        errors, counts = np.abs(differences), np.isfinite(self._values)
        if self._relative:
            sizes = np.where(counts, np.abs(self._values), 0)
            largest = sizes.max(axis=0)
            with np.errstate(over="ignore"):
                errors /= np.where(sizes > 0, sizes, np.where(largest > 0, largest, 1))
        return np.where(counts, np.where(np.isnan(errors), np.inf, errors), 0)

    def _summary(self, errors: Array, rows: NDArray[np.intp], weights: Array, reference: str) -> Errors:
        each = errors[rows].max(axis=1)
        rms = worst = float(each.max())
        if 0 < worst < np.inf:
            squares = np.square(errors[rows] / worst).sum(axis=1)
            rms *= float(np.sqrt(weights @ squares / (weights @ np.isfinite(self._values[rows]).sum(axis=1))))
        return Errors(worst, rms, int(rows[each.argmax()]), len(rows), reference)


def _in_binary64(
    function: Function, kernel: Kernel, inputs: Sequence[Array], parameters: Mapping[str, Any]
) -> Array:
    """[inputs, elements of the results]. A kernel is written for one input, and may change its arguments."""
    results = [np.empty((len(inputs[0]), *result.shape)) for result in kernel.results]
    with blaming_the_user(), np.errstate(all="ignore"):
        for row, arguments in enumerate(zip(*map(np.array, inputs), strict=True)):
            returned = function(*arguments, **{name: value.copy()[()] for name, value in parameters.items()})
            for result, value in zip(results, returned if kernel.returns_tuple else [returned], strict=True):
                result[row] = value
    return np.hstack([result.reshape(len(result), -1) for result in results])
