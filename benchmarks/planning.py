"""What `tailrace plan supercap` predicts, beside simulated RTL and Yosys."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

import tailrace as tr
from tailrace.apps.supercap.devices import Machine, Meter
from tailrace.apps.supercap.forecast import predict_run
from tailrace.designs.supercap.bitstream import Bitstream
from tailrace.designs.supercap.example import example
from tailrace.designs.supercap.presets import configure
from tailrace.designs.supercap.system import System

WITHIN = 0.1


class Comparison(NamedTuple):
    what: str
    predicted: int
    measured: int

    @property
    def error(self) -> float:
        return (self.predicted - self.measured) / max(self.measured, 1)


def compare_cycles(system: System, bitstream: Bitstream, devices: int = 1) -> list[Comparison]:
    """Simulates one product."""
    machine = Machine([Meter(bitstream, "rtl") for _ in range(devices)])
    machine.electrodes(system).product(np.ones(system.atoms))
    plan, kernels = predict_run(system, [bitstream] * devices), machine.kernels()
    own = (
        Comparison(f"its {name}", x["cycles"], kernels[name]["cycles"]) for name, x in plan["kernels"].items()
    )
    return [Comparison("a product", plan["cycles"], machine.cost.cycles or 0), *own]


def compare_resources(bitstream: Bitstream) -> list[Comparison]:
    """Runs Yosys, unless the cache has the result."""
    measured, predicted = tr.synthesize(bitstream.program), bitstream.program.area
    return [Comparison(name, count, getattr(measured, name)) for name, count in predicted.counts().items()]


def print_table(cases: Mapping[str, Iterable[Comparison]], measured_by: str) -> None:
    print(f"| case | | predicted | {measured_by} | error | within {WITHIN:.0%} |\n|---|---|--:|--:|--:|---|")
    for case, comparisons in cases.items():
        for each in comparisons:
            verdict = "yes" if abs(each.error) <= WITHIN else "**no**"
            figures = f"{each.predicted:,} | {each.measured:,} | {each.error:+.2%}"
            print(f"| {case} | {each.what} | {figures} | {verdict} |")
    print()


def main() -> None:
    small, tiled = (Bitstream(configure(solver="host", **sizes)) for sizes in ({}, {"capacity": 32}))
    cycles = {f"small, example, {count} devices": compare_cycles(example(), small, count) for count in (1, 4)}
    cycles["small in tiles of 16, example"] = compare_cycles(example(), tiled)
    print_table(cycles, "simulated")
    print_table({"small": compare_resources(Bitstream(configure()))}, "Yosys")
