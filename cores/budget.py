"""A user's budget: how much of a part a design may take."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from numbers import Real
from typing import TypeAlias, TypeVar

from tailrace.cores.errors import InputError
from tailrace.cores.graph.storage import Area
from tailrace.cores.graph.timing import DSP_SHIFTERS, Timing
from tailrace.cores.parts import Part

Budget: TypeAlias = Mapping[str, float] | float | None

RESOURCES = {"luts": "LUTs", "dsps": "DSPs", "brams": "block RAMs", "urams": "URAMs"}
# The prices of a DSP, in LUTs, among which a budget chooses.
_PRICES = (0, 32, 64, 128, 256, 512, 1024, math.inf)

_Built = TypeVar("_Built")


def within_budget(
    name: str,
    build: Callable[[Timing], _Built],
    area: Callable[[_Built], Area],
    timing: Timing,
    budget: Budget,
) -> _Built:
    """What `build` makes at the price of a DSP nearest to the default at which its area fits the budget.

    If even free multipliers leave too many LUTs, the adders' shifters move into DSPs too.
    """
    built = build(timing)
    if budget is None:
        return built
    limit, used = budget_limit(budget, timing.part), area(built)
    has_spare_dsps = used.dsps <= limit.dsps
    if not has_spare_dsps:
        others = [replace(timing, dsp_price=price) for price in _PRICES if price > timing.price]
    elif used.luts > limit.luts:
        others = [replace(timing, dsp_price=price) for price in reversed(_PRICES) if price < timing.price]
        others += [replace(timing, dsp_price=0, dsp_shifters=count) for count in DSP_SHIFTERS]
    else:
        others = []
    for other in map(build, others):
        if has_spare_dsps and area(other).dsps > limit.dsps:
            break
        built, used = other, area(other)
        if used.luts <= limit.luts if has_spare_dsps else used.dsps <= limit.dsps:
            break
    if used.fits(limit):
        return built
    raise too_large(name, used, limit, "the budget")


def too_large(name: str, needs: Area, limit: Area, holder: str) -> InputError:
    """The refusal of a design that needs more than the `holder` of that limit has."""
    counts = needs.counts()
    short = [key for key in RESOURCES if counts[key] > getattr(limit, key)]
    wants = ", ".join(f"{counts[key]:,} {RESOURCES[key]}" for key in dict.fromkeys(["luts", "dsps", *short]))
    has = ", ".join(f"{getattr(limit, key):,.0f} {RESOURCES[key]}" for key in short) or "too few flip-flops"
    return InputError(
        f"{name} needs at least {wants}, but {holder} has {has}; allow more, or use a narrower format"
    )


def budget_limit(budget: Mapping[str, float] | float, part: Part) -> Area:
    """What a user's budget allows. It is never more than the part."""
    whole = Area(part.luts, part.ffs, part.dsps, part.brams, part.urams)
    if isinstance(budget, int | float) and not isinstance(budget, bool) and 0 < budget <= 1:
        return whole * float(budget)
    if not isinstance(budget, Mapping):
        raise InputError(
            f"the budget is {budget!r}; give a share of the part such as 0.5, "
            'or counts such as {"luts": 20000}'
        )
    counts = read_counts(budget, "a budget")
    return replace(whole, **{key: min(count, getattr(whole, key)) for key, count in counts.items()})


def read_counts(counts: Mapping[str, float], what: str) -> dict[str, float]:
    """A user's resources by name, checked."""
    for key, count in counts.items():
        if key not in RESOURCES:
            raise InputError(f"{what} has no {key!r}; choose from {', '.join(RESOURCES)}")
        if not isinstance(count, Real) or not count >= 0:
            raise InputError(f"{what} cannot have {count!r} {RESOURCES[key]}; give a count")
    return dict(counts)
