"""What `tailrace plan supercap` predicts, beside simulated RTL and Yosys."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

import tailrace as tr
from tailrace.apps.supercap.design import build
from tailrace.apps.supercap.plan import predict
from tailrace.designs.supercap.accelerator import Accelerator
from tailrace.designs.supercap.design import Supercap
from tailrace.designs.supercap.example import example
from tailrace.designs.supercap.forecast import Forecast
from tailrace.designs.supercap.resources import ResourceModel
from tailrace.designs.supercap.system import System
from tailrace.running.hosts import connect

CYCLES_WITHIN, RESOURCES_WITHIN = 0.03, 0.15


class Comparison(NamedTuple):
    what: str
    predicted: int
    measured: int

    @property
    def error(self) -> float:
        return (self.predicted - self.measured) / max(self.measured, 1)


def compare_cycles(system: System, hardware: Supercap, devices: int = 1) -> list[Comparison]:
    """Simulates two products."""
    with connect([hardware] * devices, simulated=True, long_run=system.atoms > 200) as simulated:
        accelerator = Accelerator(system, hardware.preset.architecture, simulated)
        accelerator.product(np.ones(system.atoms))
        first = {"cycles": simulated.cycles, "kernels": simulated.activity()}
        accelerator.product(np.ones(system.atoms))
    plan = predict([(Forecast(system, hardware), devices)])
    later = Comparison("later products", plan["cycles_per_product"], simulated.latest_cycles or 0)
    return [*_compare_first(plan, first), later]


def compare_resources(hardware: Supercap) -> list[Comparison]:
    """Runs Yosys, unless the cache has the result."""
    measured, predicted = tr.synthesize(hardware), ResourceModel(hardware)(hardware.preset.lanes)
    return [Comparison(name, count, getattr(measured, name)) for name, count in predicted.counts().items()]


def print_table(cases: Mapping[str, Iterable[Comparison]], measured_by: str, within: float) -> None:
    print(f"| case | | predicted | {measured_by} | error | within {within:.0%} |\n|---|---|--:|--:|--:|---|")
    for case, comparisons in cases.items():
        for each in comparisons:
            verdict = "yes" if abs(each.error) <= within else "**no**"
            figures = f"{each.predicted:,} | {each.measured:,} | {each.error:+.2%}"
            print(f"| {case} | {each.what} | {figures} | {verdict} |")
    print()


def main() -> None:
    small = build("small")
    cycles = {f"small, example, {count} devices": compare_cycles(example(), small, count) for count in (1, 4)}
    cycles["small in tiles of 16, example"] = compare_cycles(example(), build("small", capacity=32))
    print_table(cycles, "simulated", CYCLES_WITHIN)
    print_table({"small": compare_resources(small)}, "Yosys", RESOURCES_WITHIN)


def _compare_first(plan: Mapping[str, Any], run: Mapping[str, Any]) -> list[Comparison]:
    return [
        Comparison("first product", plan["cycles"], run["cycles"]),
        *(
            Comparison(f"its {k}", own["cycles"], run["kernels"][k]["cycles"])
            for k, own in plan["kernels"].items()
        ),
    ]
