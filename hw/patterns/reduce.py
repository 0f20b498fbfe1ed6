"""The sum of a kernel over a stream, at one term a cycle, whatever their order."""

from collections.abc import Mapping
from functools import cached_property

from tailrace.cores.formats import DEFAULT_FORMAT
from tailrace.cores.graph.model import Model
from tailrace.cores.limbs import Patterns
from tailrace.cores.parts import DEFAULT_PART, Part
from tailrace.hw.hardware import timing_for
from tailrace.hw.hls.trace import Formats, Function, Ranges, Shapes, trace
from tailrace.hw.patterns.accumulating import Accumulating
from tailrace.hw.patterns.sums import HEADROOM


def reduce(
    function: Function,
    *,
    format: Formats = DEFAULT_FORMAT,
    part: Part | str = DEFAULT_PART,
    mhz: float | None = None,
    shapes: Shapes | None = None,
    ranges: Ranges | None = None,
    latency: int | None = None,
    window: int | None = None,
) -> "Reduction":
    """Compile the sum of a function's results over a batch. The options are those of `compile`.

    A float sum is exact in `window` bits from the top of its largest term, by default 96 more than the
    format has, and is rounded once. If bits below the window could reach the result, that is an error. A
    fixed-point sum is exact, with 31 more integer bits than its terms need.
    """
    timing = timing_for(part, mhz)
    kernel = trace(function, format=format, shapes=shapes, ranges=ranges, headroom=HEADROOM)
    total = Reduction(kernel, timing, latency, window)
    total.reference = function
    return total


class Reduction(Accumulating):
    """Gives the sums `latency` cycles after the word with `last`. Make one with `reduce`."""

    answers_every_word = False

    @cached_property
    def _sum_model(self) -> Model:
        return Model(self._unrounded)

    def _answers(self, inputs: Mapping[str, Patterns], tables: Mapping[str, Patterns]) -> dict[str, Patterns]:
        sums, count = self._sum_model(inputs, tables), max(map(len, inputs.values()))
        return {name: sum.finish(sum.from_patterns(name, sums), count) for name, _, sum in self.sums}
