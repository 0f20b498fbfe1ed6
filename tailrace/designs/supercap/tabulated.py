"""The fast architecture: two engines in fixed point, with one table for each function.

The short-range engine takes each pair within the cutoff once, for both atoms. The mode engine also takes
the k=0 term, which is a convolution along z and so one more row of modes.

Every format rounds down and wraps, which costs no logic. The host scales lengths, charges and weights so
that no sum that matters can wrap, and it does the only rounding to nearest.
"""

import math
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
from scipy.special import erf

from tailrace.cores.formats import Fixed, Float
from tailrace.cores.graph.timing import Timing
from tailrace.hw.hls.pipeline import Pipeline
from tailrace.hw.hls.tabulate import Tabulated, tabulate
from tailrace.hw.hls.trace import Function, Tracing, trace
from tailrace.hw.hls.tracer import cast
from tailrace.hw.patterns.all_pairs import AllPairs
from tailrace.hw.patterns.pairs.engine import Feedback, Sizes
from tailrace.hw.patterns.pairs.kernel import PairKernel
from tailrace.hw.patterns.projection import SCATTERS, Projection

KERNELS = ("short_range", "modes")


def _wrapping(integer_bits: int, fraction_bits: int, signed: bool = True) -> Fixed:
    return Fixed(integer_bits, fraction_bits, signed, rounding="floor", overflow="wrap")


# The short range. Lengths are in cutoffs. A charge is below 1, and fills one side of a multiplier.
POSITION = _wrapping(12, 32)
SQUARED_DISTANCE = _wrapping(2, 42, signed=False)
CHARGE = _wrapping(1, 26)
SCREENED = _wrapping(2, 32)
PAIR_SUM = _wrapping(19, 44)
TABLE = "screened"
TABLE_ERROR = 2.0**-30
# The table is built to hold these values of α and η, in inverse cutoffs, and all between them.
ALPHAS, ETAS = (1.0, 7.0), (2.0, 256.0)

# The modes. Positions are in periods. The charges' magnitudes add up to less than 1, and so do the weights'.
TURNS = _wrapping(0, 32, signed=False)
INDEX = _wrapping(12, 0)
WAVE = _wrapping(1, 26)
WAVE_ERROR = 2.0**-26
WAVE_PEAK = 1 - 2.0**-16  # keeps the cosine of 0 within its format
SHARE = _wrapping(1, 47)
AMPLITUDE = _wrapping(1, 51)
MODE_SUM = _wrapping(2, 60)


def screened(alpha: float, eta: float, scale: float) -> Function:
    """From r², scale × (erfc(α r) − erfc(η r)) / r."""
    return lambda squared: (
        scale * (erf(eta * np.sqrt(squared)) - erf(alpha * np.sqrt(squared))) / np.sqrt(squared)
    )


def screened_scale(alpha: float, eta: float) -> float:
    """A scale that keeps that function below 1, for any η up to this."""
    return math.sqrt(math.pi) / 2 / max(alpha, eta)


def short_range(target: Any, source: Any, *, box: Any) -> Any:
    """The potential of each atom at the other, for the nearest image. Positions lie within one box."""
    apart = abs(source.position - target.position)
    apart = np.where(apart < 1, apart, box - apart)
    squared = np.sum(_square(apart))
    is_near = np.all(apart < 1) & (squared < 1)
    potential = np.where(
        is_near, _screened_table()(cast(squared, replace(SQUARED_DISTANCE, integer_bits=0))), 0
    )
    return tuple(cast(potential, PAIR_SUM) * cast(atom.charge, PAIR_SUM) for atom in (source, target))


def modes(mode: Any, atom: Any, *, scatters: Any) -> Any:
    """The atom's share of the mode's structure factors, or the mode's potential at the atom."""
    turns = cast(np.dot(mode.index, atom.fraction), TURNS)
    waves = np.stack([table(turns) for table in _wave_tables()])
    terms = cast(np.where(scatters > 0, mode.amplitude, atom.charge), MODE_SUM) * cast(waves, MODE_SUM)
    return terms, np.sum(terms)


def weigh(factors: Any, weight: Any) -> Any:
    """A mode's amplitudes, from its structure factors."""
    return cast(cast(factors, _WEIGHT) * weight, replace(AMPLITUDE, rounding="nearest"))


def engine(kernel: str, timing: Timing, sizes: Sizes) -> AllPairs | Projection:
    """The engine of that kernel."""
    if kernel == "short_range":
        formats = {"position": POSITION, "charge": CHARGE, "box": POSITION}
        tracing, fields = Tracing(short_range, formats, {"position": 3, "box": 3}, {}), ["position", "charge"]
        pair = PairKernel.trace(tracing, fields, fields)
        return AllPairs(pair, timing, replace(sizes, targets=0), pairing="later", varying="charge")
    formats = {"index": INDEX, "amplitude": AMPLITUDE, "fraction": TURNS, "charge": SHARE}
    shapes = {"index": 3, "amplitude": 2, "fraction": 3}
    tracing = Tracing(modes, formats | {SCATTERS: Fixed(1, 0, signed=False)}, shapes, {})
    pair = PairKernel.trace(tracing, ["index", "amplitude"], ["fraction", "charge"])
    weighing = trace(weigh, format={"factors": MODE_SUM, "weight": _WEIGHT}, shapes={"factors": 2})
    return Projection(
        pair, timing, sizes, feedback=Feedback(Pipeline(weighing, timing), "amplitude"), varying="charge"
    )


_WEIGHT = Float(7, 33)
_HALF = 17  # the short side of a DSP
_EXACT = _wrapping(1, 48, signed=False)


def _square(x: Any) -> Any:
    """The square of x's fraction, within 2^-39, from one DSP: the low half's own square needs few bits."""
    high = cast(x, _wrapping(0, _HALF, signed=False))
    low = cast(x * 2**_HALF, _wrapping(0, 32 - _HALF, signed=False))
    rough = cast(low, _wrapping(0, 6, signed=False))
    high, low, rough = (cast(part, _EXACT) for part in (high, low, rough))
    terms = high * (high + low * 2.0 ** (1 - _HALF)), rough * rough * 4.0**-_HALF
    return sum(cast(term, SQUARED_DISTANCE) for term in terms)


@cache
def _screened_table() -> Tabulated:
    corners = [(ALPHAS[0], ETAS[0]), *((ALPHAS[1], eta) for eta in np.geomspace(*ETAS, 8).tolist())]
    first, *others = (screened(alpha, eta, screened_scale(alpha, eta)) for alpha, eta in corners)
    return tabulate(
        first, domain=(0, 1), error=TABLE_ERROR, format=SCREENED, clamp=True, loadable=TABLE, also=others
    )


@cache
def _wave_tables() -> list[Tabulated]:
    def wave(function: Function, turns: Any) -> Any:
        return WAVE_PEAK * function(math.tau * turns)

    return [
        tabulate(partial(wave, f), domain=(0, 1), error=WAVE_ERROR, format=WAVE, clamp=True)
        for f in (np.cos, np.sin)
    ]
