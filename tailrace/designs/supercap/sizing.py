"""The lanes that make a product quickest within a budget."""

from collections.abc import Mapping
from dataclasses import replace

from tailrace.designs.supercap.design import Supercap
from tailrace.designs.supercap.forecast import Forecast, Trend
from tailrace.designs.supercap.resources import ResourceModel
from tailrace.designs.supercap.system import System

_MOST_LANES = 4096
# Wider blocks skip fewer pairs, so a trend holds only near the lanes that were counted.
_NEAR = 1.25
_ROUNDS = 2


def size(system: System, start: Forecast, budget: Mapping[str, int]) -> Forecast | None:
    """The same bitstream with the best lanes, or None if not even one for each kernel fits."""
    model, preset, forecast = start.resources, start.hardware.preset, start
    for _ in range(_ROUNDS):
        if (lanes := pick_lanes(forecast.trends, model, budget)) is None:
            return None
        counted = forecast.hardware.preset.lanes
        if lanes != counted:
            forecast = Forecast(system, Supercap(replace(preset, lanes=lanes)))
        if all(1 / _NEAR <= lanes[kernel] / counted[kernel] <= _NEAR for kernel in lanes):
            break
    if _fits(model, preset.lanes, budget) and _cycles(start) < _cycles(forecast):
        return start
    return forecast


def pick_lanes(
    trends: Mapping[str, Trend], model: ResourceModel, budget: Mapping[str, int]
) -> dict[str, int] | None:
    """Kernels run at once, so only the slowest one's lanes matter. It gets more until they do not fit."""
    best, lanes = None, dict.fromkeys(trends, 1)
    while _fits(model, lanes, budget):
        best = lanes
        slowest = max(trends, key=lambda kernel: trends[kernel].cycles(lanes=lanes[kernel]))
        if (more := _quicker(trends[slowest], lanes[slowest])) is None:
            break
        lanes = lanes | {slowest: more}
    return best


def _quicker(trend: Trend, lanes: int) -> int | None:
    """The fewest lanes that take fewer cycles than these."""
    cycles, more = trend.cycles(lanes=lanes), filter(trend.suits, range(lanes + 1, _MOST_LANES + 1))
    return next((count for count in more if trend.cycles(lanes=count) < cycles), None)


def _fits(model: ResourceModel, lanes: Mapping[str, int], budget: Mapping[str, int]) -> bool:
    return all(count <= budget[name] for name, count in model(lanes).counts().items())


def _cycles(forecast: Forecast) -> int:
    return max(count.ended for count in forecast.shared(1)[0].later.values())
