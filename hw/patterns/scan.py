"""The running sums of a kernel over a stream, at one term a cycle."""

from collections.abc import Mapping

from tailrace.cores.formats import DEFAULT_FORMAT
from tailrace.cores.limbs import Patterns
from tailrace.cores.parts import DEFAULT_PART, Part
from tailrace.hw.hardware import timing_for
from tailrace.hw.hardware.settings import whole
from tailrace.hw.hls.trace import Formats, Function, Ranges, Shapes, trace
from tailrace.hw.patterns.accumulating import Accumulating
from tailrace.hw.patterns.sums import HEADROOM

LONGEST_STRIDE = 64


def scan(
    function: Function,
    *,
    format: Formats = DEFAULT_FORMAT,
    part: Part | str = DEFAULT_PART,
    mhz: float | None = None,
    shapes: Shapes | None = None,
    ranges: Ranges | None = None,
    latency: int | None = None,
    window: int | None = None,
    stride: int = 1,
) -> "Scan":
    """Compile the running sums of a function's results, like `np.cumsum`. The options are those of `reduce`.

    Each sum is what `reduce` gives for the terms so far. With a `stride`, that many sums are interleaved: a
    term joins those that came `stride`, 2 × `stride`, ... places before it.
    """
    stride = whole("stride", stride, 1, LONGEST_STRIDE)
    timing = timing_for(part, mhz)
    kernel = trace(function, format=format, shapes=shapes, ranges=ranges, headroom=HEADROOM)
    running = Scan(kernel, timing, latency, window, stride)
    running.reference = function
    return running


class Scan(Accumulating):
    """Gives the sums so far `latency` cycles after each word. Make one with `scan`."""

    answers_every_word = True

    def _answers(self, inputs: Mapping[str, Patterns], tables: Mapping[str, Patterns]) -> dict[str, Patterns]:
        sums = self._model(inputs, tables, every_step=True)
        return {name: each.swapaxes(0, 1).reshape(-1, *each.shape[2:]) for name, each in sums.items()}
