"""The sweeps in floating point, as published, with the powers of r from a table."""

import math
import operator
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tailrace.cores.formats import Float
from tailrace.cores.graph.word import Word
from tailrace.cores.operators import unpacked
from tailrace.cores.operators.add import add
from tailrace.cores.operators.multiply import multiply
from tailrace.cores.operators.unpacked import Unpacked
from tailrace.designs.slater.arithmetic import Arithmetic, Record, previous
from tailrace.designs.slater.mesh import MOST_POINTS, Array, Factors
from tailrace.hw.hls.lower import inline
from tailrace.hw.patterns.sums import FloatSum


def panel(earlier: Any, before: Any, f: Any, ahead: Any, starts: Any) -> Any:
    """What Simpson's sum gains over the two intervals up to f, in units of h/3. If it `starts`, over one.

    That is earlier + 4 before + f, or (5 before + 8 f - ahead) / 4, on the same three adders.
    """
    is_first = starts == 1
    ends = np.where(is_first, before, earlier) + np.where(is_first, 2 * f, f)
    return ends + np.where(is_first, 0.25 * (before - ahead), 4 * before)


class FloatArithmetic(Arithmetic[Unpacked]):
    """Floating-point sweeps in one format. The sums are `FloatSum`s with the narrowest window."""

    sample: Float

    def __init__(self, format: Float) -> None:
        self.sample = self.result = format
        self.fields = {"inner": format.width, "outer": format.width}
        self._sum = FloatSum(format, window=format.precision + 1, headroom=MOST_POINTS.bit_length())

    def _encode(self, factors: Factors, bounds: Array) -> tuple[dict[str, NDArray[Any]], int]:
        format = self.sample
        # A narrow format needs smaller terms, to keep their sum in its range.
        excess = max(math.frexp((bounds * factors.outer).sum())[1] - format.bias, 0)
        fields = {
            "inner": format.encode(factors.inner),
            "outer": format.encode(np.ldexp(factors.outer, -excess)),
        }
        if not all(
            np.isfinite(format.decode(x)).all() for x in [*fields.values(), format.encode(2 * bounds)]
        ):
            raise OverflowError
        return fields, excess

    def unpack(self, sample: Word) -> Unpacked:
        return unpacked.unpack(sample, self.sample)

    def share(self, u2: Unpacked, u4: Unpacked, record: Record) -> Unpacked:
        ahead = multiply(multiply(u2, u4), self.unpack(record["inner"]))
        f = _previous(ahead)
        before = _previous(f)
        gain = inline(
            panel, earlier=_previous(before), before=before, f=f, ahead=ahead, starts=record["starts"]
        )
        running = self._sum.accumulate(gain, counts=record["live"], ends=~record["live"], stride=2)
        return multiply(self.unpack(self._sum.round(running.after)), self.unpack(record["outer"]))

    def term(self, u1: Unpacked, u3: Unpacked, share: Unpacked) -> Unpacked:
        return multiply(_previous(multiply(u1, u3)), share)

    def total(self, terms: Sequence[Unpacked], live: Sequence[Word], ends: Word) -> Word:
        # Where a direction is not live, its outer factor is zero, and so is its term.
        running = self._sum.accumulate(reduce(add, terms), counts=reduce(operator.or_, live), ends=ends)
        return self._sum.round(running.after)


def _previous(x: Unpacked) -> Unpacked:
    words = {name: previous(word) for name, word in vars(x).items() if isinstance(word, Word)}
    return Unpacked(format=x.format, **words)
