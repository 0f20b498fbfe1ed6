"""What `run` would count, from the compiler's cost model, and the lanes that are quickest within a budget."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tailrace.apps.supercap.devices import Machine, Meter, is_of_product
from tailrace.designs.supercap.bitstream import Bitstream
from tailrace.designs.supercap.resident import DeviceSolver
from tailrace.designs.supercap.scaling import Trend, area_with, pick_lanes, trends_of
from tailrace.designs.supercap.system import System
from tailrace.designs.supercap.terms import Work
from tailrace.hw.programs.chains.script import write_script
from tailrace.hw.programs.hosted import LINK_BYTES
from tailrace.running.designs import predict

Report = dict[str, Any]

# Other lanes skip other pairs, so a trend holds only near the lanes that were counted.
_NEAR = 1.25
_ROUNDS = 2


class _Forecaster(Meter):
    """A device that only predicts its cycles. Every reply is zero."""

    def __call__(self, *args: Mapping[str, Work]) -> Any:
        self.cost += predict(self.bitstream.program, args, {})
        return {
            kernel: (
                np.zeros((sum(job.replies for job in work.jobs), work.format.row_length), np.int64),
                write_script(work.format, work.jobs).cycles,
            )
            for kernel, work in args[0].items()
        }


def predict_run(system: System, bitstreams: Sequence[Bitstream]) -> Report:
    """A product on devices with these bitstreams, and the most resources that one of them takes.

    One that holds the solver takes no byte from the host for a product, and keeps its engines loaded.
    """
    first = bitstreams[0]
    sharing = [Bitstream(first.preset.sharing)] if first.solves else bitstreams
    machine = Machine(meters := [_Forecaster(each, "model") for each in sharing])
    machine.electrodes(system).multiply(np.ones(system.atoms))
    kernels = {
        name: {key: own[key] for key in ("lanes", "devices", "pairs", "cycles")}
        | {"cycles_per_product": own["cycles"]}
        for name, own in machine.kernels().items()
    }
    areas = [resources(each) for each in bitstreams]
    report = {
        "devices": len(bitstreams),
        "solver": first.preset.solver,
        "kernels": kernels,
        **{name: max(area[name] for area in areas) for name in areas[0] if name != "lanes"},
        "lanes": {name: own["lanes"] for name, own in kernels.items()},
        "cycles": machine.cost.cycles,
        "cycles_per_product": machine.cycles_per_product,
        "cycles_per_step": machine.cycles_per_product,
        "bytes_per_product": LINK_BYTES * sum(meter.clock()[1] for meter in meters),
    }
    if first.solves:
        solver = DeviceSolver(system, first.engines, meters[0])
        report |= _predict_step(solver, first) | {"bytes_per_product": 0}
        for own, work in zip(kernels.values(), solver.geometry.ewald_sum[:2], strict=True):
            own["cycles_per_product"] = work.script.cycles - work.script.resume_cycles
    return report


def _predict_step(solver: DeviceSolver, bitstream: Bitstream) -> Report:
    """What one more step adds to a solve."""
    problem = solver.problem(
        replace(solver.system, point_positions=np.zeros((0, 3)), point_charges=np.zeros(0))
    )
    fewer, more = (
        bitstream.program.forecast(
            solver.geometry, problem._replace(step_limit=limit), lambda: solver.inverse
        )
        for limit in (2, 3)
    )
    added = (
        cycles - fewer.line_cycles[line] for line, cycles in more.line_cycles.items() if is_of_product(line)
    )
    return {"cycles_per_product": round(sum(added)), "cycles_per_step": more.cycles - fewer.cycles}


def resources(bitstream: Bitstream) -> Report:
    """Its lanes, and its predicted area."""
    return {"lanes": dict(bitstream.preset.lanes), **bitstream.program.area.counts()}


def quickest(
    system: System, start: Bitstream, trends: Mapping[str, Trend], budget: Mapping[str, int]
) -> Bitstream | None:
    """The bitstream with these `trends`, with the best lanes; or None if not even one a kernel fits."""

    def fits(lanes: Mapping[str, int]) -> bool:
        return all(count <= budget[name] for name, count in area_with(start, lanes).counts().items())

    def cycles(own: Mapping[str, Trend]) -> int:
        return max(trend.cycles() for trend in own.values())

    best, best_trends = start, trends
    for _ in range(_ROUNDS):
        if (lanes := pick_lanes(best_trends, fits)) is None:
            return None
        if lanes != (counted := best.preset.lanes):
            best_trends = trends_of(system, best := Bitstream(replace(start.preset, lanes=lanes)))
        if all(1 / _NEAR <= lanes[kernel] / counted[kernel] <= _NEAR for kernel in lanes):
            break
    return start if fits(start.preset.lanes) and cycles(trends) <= cycles(best_trends) else best
