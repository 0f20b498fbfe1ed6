"""The engines that a `chain_block` takes."""

from dataclasses import replace

from tailrace.cores.errors import InputError
from tailrace.cores.formats import DEFAULT_FORMAT
from tailrace.cores.graph.timing import Timing
from tailrace.cores.parts import DEFAULT_PART, Part
from tailrace.hw.hardware import timing_for
from tailrace.hw.hls.trace import Formats, Function, Shapes, Tracing
from tailrace.hw.patterns.all_pairs import AllPairs
from tailrace.hw.patterns.fourier.pattern import FourierPattern
from tailrace.hw.patterns.pairs.engine import Sizes, chains_for, check_size
from tailrace.hw.patterns.pairs.kernel import Pairing, PairKernel


def pair_engine(
    function: Function,
    *,
    fields: Shapes,
    varying: str,
    shapes: Shapes | None = None,
    format: Formats = DEFAULT_FORMAT,
    pairing: Pairing = "others",
    periodic: str | None = None,
    lanes: int = 1,
    capacity: int = 4096,
    runs: int = 512,
    chains: int = 1,
    part: Part | str = DEFAULT_PART,
    mhz: float | None = None,
    dsp_price: float | None = None,
    saves_luts: bool = False,
) -> AllPairs:
    """An engine that sums `function(target, source)` over the pairs that a script names.

    Records have these `fields`, of which the `varying` one may change from call to call. `shapes` are those
    of the function's parameters. A target meets `"all"` records, the `"others"`, or the `"later"` ones; the
    last suits a function that returns its terms on both. The schedule may shift the `periodic` field to a
    source's images. `capacity` records and `runs` entries of a schedule fit on chip, in up to `chains`.

    A DSP must save `dsp_price` LUTs, if that is given. If it `saves_luts`, short delays are flip-flops.
    Unlike `tr.all_pairs`, it leaves the ranges of sums and tables to its caller.
    """
    if pairing not in ("all", "others", "later"):
        raise InputError(f"pairing is 'all', 'others' or 'later', not {pairing!r}")
    for name in {varying, periodic or varying} - fields.keys():
        raise InputError(f"a record has no field {name!r}; it has {', '.join(fields)}")
    chains = chains_for(check_size("lanes", lanes), check_size("chains", chains))
    sizes = Sizes(lanes=lanes, capacity=capacity, runs=runs, chains=chains)
    tracing = Tracing(function, format, {**fields, **(shapes or {})}, {})
    pair = PairKernel.trace(tracing, list(fields), list(fields))
    timing = _timing(part, mhz, dsp_price, saves_luts)
    return AllPairs(pair, timing, sizes, pairing=pairing, varying=varying, periodic=periodic)


def fourier_engine(
    *,
    lanes: int = 1,
    capacity: int = 4096,
    modes: int = 4096,
    part: Part | str = DEFAULT_PART,
    mhz: float | None = None,
    dsp_price: float | None = None,
    saves_luts: bool = False,
) -> FourierPattern:
    """An engine that takes charges to a potential, through the modes of a `Transform`.

    `capacity` points and that many `modes` fit on chip. The other options are those of `pair_engine`.
    """
    return FourierPattern(
        "modes",
        _timing(part, mhz, dsp_price, saves_luts),
        lanes=check_size("lanes", lanes),
        capacity=check_size("capacity", capacity),
        constants=check_size("modes", modes, like="capacity"),
    )


def _timing(part: Part | str, mhz: float | None, dsp_price: float | None, saves_luts: bool) -> Timing:
    return replace(timing_for(part, mhz), dsp_price=dsp_price, is_spread=True, dsp_shifters=int(saves_luts))
