"""A user's budget: how much of a part a design may take."""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import TypeAlias

from tailrace.cores.errors import InputError
from tailrace.cores.graph.storage import Area
from tailrace.cores.parts import Part

Budget: TypeAlias = Mapping[str, float] | float | None

RESOURCES = {"luts": "LUTs", "dsps": "DSPs", "brams": "block RAMs", "urams": "URAMs"}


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
