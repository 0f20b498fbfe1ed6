"""What the budget chooses among: ways to run a statement, and the hardware that those share."""

import functools
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

from tailrace.cores.graph.storage import Area
from tailrace.hw.programs.device.area import port_area
from tailrace.hw.programs.device.plan import MemoryPlan
from tailrace.hw.programs.device.ports import LoadPort, StorePort


class Resource(Protocol):
    """Hardware that statements share, since one runs at a time. It is hashable."""

    @property
    def area(self) -> Area: ...


class Share(NamedTuple):
    """A resource that is known only by a key."""

    key: object
    area: Area


@dataclass(frozen=True, eq=False, kw_only=True)
class Choice:
    """It takes `cycles` for a run, that many of each resource, and an area of its `own`.

    If it `is_wide`, it is taken only where it saves a real share of the program's time.
    """

    cycles: float
    units: Counter[Resource]
    own: Area
    is_wide: bool

    @property
    def area(self) -> Area:
        """If nothing else shares its resources."""
        return area_of(self.units) + self.own


class Candidate(NamedTuple):
    """Something that runs an estimated number of times, with its choices, the smallest first."""

    runs: float
    options: Sequence[Choice]


def area_of(units: Mapping[Any, float]) -> Area:
    """Of that many of each resource."""
    return sum((kind.area * count for kind, count in units.items()), Area())


@functools.lru_cache(maxsize=1024)
def port_resources(port: LoadPort | StorePort, plan: MemoryPlan) -> Counter[Resource]:
    """A port as a share for each doubling of its width, so that a wide one also serves as a narrow one.

    What it takes to straddle or to repeat has shares of its own, and so has each lane of a gather.
    """
    if isinstance(port, LoadPort) and port.lanes > 1:
        two, three = (port_area(replace(port, lanes=lanes), plan) for lanes in (2, 3))
        first, lane = Share(("gather", port.width), two), Share(("lane", port.width), three + two * -1)
        return +Counter[Resource]({first: 1, lane: port.lanes - 2})
    kind = port.coalesce if isinstance(port, LoadPort) else None
    shares, narrower = Counter[Resource](), [Area()] * 3
    for width in (8 << k for k in range((port.width // 8).bit_length())):
        forms = _forms(port, width)
        areas = [port_area(form, plan) for form in forms]
        extras = [areas[0], areas[1] + areas[0] * -1, areas[2] + areas[0] * -1]
        for number, (extra, below) in enumerate(zip(extras, narrower, strict=True)):
            if extra != below:
                shares[Share((kind, number, width), extra + below * -1)] = 1
        narrower = extras
    return shares


def _forms(port: LoadPort | StorePort, width: int) -> list[LoadPort | StorePort]:
    """At that width: aligned, straddling if the port does, and repeating if the port does."""
    granule = min(port.granule or width, width // 8)
    if isinstance(port, StorePort):
        plain = StorePort(width, port.depth)
        return [plain, replace(plain, granule=granule) if port.straddles else plain, plain]
    aligned = LoadPort(width, width // 8, port.depth, port.coalesce)
    straddling = replace(aligned, granule=granule, straddles=True) if port.straddles else aligned
    return [aligned, straddling, replace(aligned, repeats=port.repeats)]
