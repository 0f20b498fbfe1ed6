"""A kernel's results against its own function, run by NumPy.

They disagree if one result is further off than the rounding of the kernel's steps can explain, which means
that the hardware computes something else. They also disagree if rounding does explain it, but the typical
result has lost over half of its digits, which means that the format does not suit the formula.
"""

import io
import math
import warnings
from collections.abc import Mapping, Sequence
from contextlib import redirect_stdout
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tailrace.cores.errors import InputError
from tailrace.cores.formats import Fixed, Float, dtype_of, is_numpy_integer, real_array
from tailrace.cores.limbs import Patterns
from tailrace.cores.tables.curve import Reals
from tailrace.hw.hls.blame import blaming_the_user
from tailrace.hw.hls.kernel import Kernel, Node, Variable, ancestors
from tailrace.hw.hls.trace import Function
from tailrace.hw.hls.values import has_no_fraction
from tailrace.sim.rounding import Analysis, distance

# The hardware and NumPy may each be off by the radius, and this allows as much again.
RADII = 4
# These are exact on whole numbers.
_WHOLE = {
    *("input", "constant", "cast", "identity", "where", "and", "or", "xor", "not", "is_nan", "is_inf"),
    *("less", "less_equal", "equal", "negative", "absolute", "add", "subtract", "multiply", "integer_power"),
    *(
        "floor_divide",
        "remainder",
        "fmod",
        "bitwise_and",
        "bitwise_or",
        "bitwise_xor",
        "left_shift",
        "right_shift",
    ),
}


class Comparison:
    """NumPy's results for a batch. `wanted` has each as objects [inputs, *shape], NaN where it raised."""

    def __init__(
        self,
        function: Function,
        kernel: Kernel,
        arguments: Sequence[Patterns],
        parameters: Mapping[str, Patterns],
    ) -> None:
        self._kernel, count = kernel, len(arguments[0])
        given = [_as_numpy(a, x) for a, x in zip(kernel.arguments, arguments, strict=True)]
        held = {p.name: _as_numpy(p, parameters[p.name]) for p in kernel.parameters}
        self._given = given
        self.wanted = [np.full((count, *result.shape), np.nan, object) for result in kernel.results]
        raised = self._run(function, given, held)

        inputs: dict[Node, Reals] = {}
        pairs = [
            *zip(kernel.arguments, arguments, strict=True),
            *((p, parameters[p.name]) for p in kernel.parameters),
        ]
        for variable, patterns in pairs:
            values = real_array(variable.format.decode(patterns))
            columns = np.broadcast_to(values, (count, *variable.shape)).reshape(count, -1).T
            inputs.update(zip(variable.nodes.flat, columns, strict=True))
        self._rounded, self._tabulated = (Analysis(kernel, inputs, rounds=each) for each in (True, False))
        is_finite = np.all([np.isfinite(inputs[node]) for node in kernel.nodes if node in inputs], axis=0)
        self.counts = ~raised & ~self._rounded.foreign & is_finite
        """The inputs for which NumPy's value is what the kernel should give."""

    def disagreement(self, results: Sequence[Patterns], *, is_ordinary: bool) -> str | None:
        """Where and how the results differ, if they do. Only ordinary inputs have a typical result."""
        for result, patterns, wanted in zip(self._kernel.results, results, self.wanted, strict=True):
            values = result.decode(patterns)
            for index, node in np.ndenumerate(result.nodes):
                ours, theirs = values[:, *index], wanted[:, *index]
                with np.errstate(all="ignore"):
                    found = self._first_fault(node, _errors(node, ours, theirs), theirs, is_ordinary)
                if found:
                    row, cause = found
                    pairs = zip(self._kernel.arguments, self._given, strict=True)
                    at = ", ".join(f"{argument.name} = {x[row].tolist()}" for argument, x in pairs)
                    name = f"{result.name}{list(index) or ''}"
                    return f"at {at}, {name} is {ours[row]} for NumPy's {theirs[row]}, {cause}"
        return None

    def _first_fault(
        self, node: Node, errors: Reals, wanted: NDArray[Any], is_ordinary: bool
    ) -> tuple[int, str] | None:
        """An input and the cause. On an extreme input, binary64 may overflow where the hardware does not."""
        counts = self.counts & (is_ordinary | np.isfinite(wanted.astype(float)))
        for row in np.flatnonzero(counts & (errors > self._explained(node)))[:1].tolist():
            return row, "which rounding does not explain"
        if is_ordinary and (row := self._typical_loss(node, errors, wanted)) is not None:
            return row, (
                "and most inputs lose over half of their digits. The formula cancels or overflows: choose a "
                "wider format, or declare its real inputs with --set ranges.NAME=LO,HI"
            )
        return None

    def _explained(self, node: Node) -> Reals:
        """The error that rounding accounts for. Whole-number arithmetic has none, however long its words."""
        if all(has_no_fraction(step.format) and step.primitive in _WHOLE for step in ancestors([node])):
            return np.zeros(len(self.counts))
        radius = self._rounded.balls[node].radius
        return radius if node.is_boolean else RADII * radius

    def _typical_loss(self, node: Node, errors: Reals, wanted: NDArray[Any]) -> int | None:
        """An input with the median error, if that is over half of the coarsest format's digits."""
        sizes = np.abs(wanted.astype(float))
        if not (rows := np.flatnonzero(self.counts & np.isfinite(sizes))).size:
            return None
        allowed = RADII * self._tabulated.balls[node].radius
        for format in {step.format for step in ancestors([node]) if not node.is_boolean}:
            if isinstance(format, Float):
                share, least = 2.0 ** (-min(format.precision, 53) / 2), 2.0 ** (1 - min(format.bias, 1023))
                allowed = np.maximum(allowed, share * sizes + least * (format == node.format))
            elif type(format) is Fixed:
                allowed = np.maximum(allowed, 2.0 ** (format.width / 2 - format.fraction_bits))
        if 2 * np.count_nonzero(errors[rows] > allowed[rows]) <= len(rows):
            return None
        lost = rows[errors[rows] > allowed[rows]]
        return int(lost[np.argsort(errors[lost])[len(lost) // 2]])

    def _run(self, function: Function, given: Sequence[Any], held: Mapping[str, Any]) -> NDArray[np.bool_]:
        """Fills `wanted`, and gives the inputs on which the function raised. That must not be all of them."""
        kernel, raised = self._kernel, np.zeros(len(given[0]), np.bool_)

        def call(rows: int | slice) -> None:
            returned = function(
                *(x[rows].copy() for x in given), **{k: x.copy()[()] for k, x in held.items()}
            )
            for wanted, value in zip(
                self.wanted, returned if kernel.returns_tuple else [returned], strict=True
            ):
                wanted.reshape(len(wanted), -1)[rows] = np.asarray(value).astype(object).reshape(-1)

        with (
            redirect_stdout(io.StringIO()),
            warnings.catch_warnings(action="ignore"),
            np.errstate(all="ignore"),
        ):
            for row in range(len(raised)):
                try:
                    with blaming_the_user():
                        try:
                            call(row)
                        except (TypeError, ValueError, IndexError):  # `out=` and assignment need an array
                            if any(argument.shape for argument in kernel.arguments):
                                raise
                            call(slice(row, row + 1))
                except InputError as error:
                    raised[row] = True
                    if raised.all():
                        raise InputError(f"NumPy cannot run {kernel.name}: {error}") from None
        return raised


def _as_numpy(variable: Variable, patterns: Patterns) -> NDArray[Any]:
    """The values as NumPy gets them: in binary64, or as integers if the format has no fraction."""
    format = variable.format
    if not isinstance(format, Fixed) or format.fraction_bits:
        return real_array(format.decode(patterns))
    units = np.asarray(format.units(patterns))
    if is_numpy_integer(format):
        return units.astype(dtype_of(format))
    return np.asarray(np.clip(units.astype(object), -(2**63), 2**63 - 1), np.int64)  # others do not count


def _errors(node: Node, got: NDArray[Any], wanted: NDArray[Any]) -> Reals:
    """The distances from NumPy's values, after those have overflowed as the result's format does."""
    format = node.format
    if node.is_boolean or isinstance(format, Float):
        overflows = not node.is_boolean and got == format.decode(format.encode(wanted.astype(float)))
        return np.where(overflows, 0, distance(got, wanted))
    least, greatest = (
        limit * 2.0**-format.fraction_bits if format.fraction_bits else limit for limit in format.limits
    )
    span = 2**format.integer_bits

    def error(ours: Any, theirs: Any) -> float:
        if math.isnan(theirs):
            return math.inf
        if format.overflow == "saturate" or math.isinf(theirs):
            return float(abs(ours - min(max(theirs, least), greatest)))
        return float(min((ours - theirs) % span, (theirs - ours) % span))

    return np.array(list(map(error, got.tolist(), wanted.tolist())))
