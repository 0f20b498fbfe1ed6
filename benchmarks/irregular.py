"""What the benchmarks of spgemm and gradient share."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import tailrace as tr
from benchmarks.plots import plot
from benchmarks.support import heading, row
from tailrace.cores.graph.storage import Area
from tailrace.hw.patterns.scripted import Scripted
from tailrace.sim.served import ServedHost
from tailrace.sim.server import Latency

ALLOWANCE = 700_000
"""Cycles for the first reads and the last write of a remote store."""


class Run(NamedTuple):
    result: Any
    cycles: int
    activity: dict[str, Any]


def simulate(hardware: Scripted, *inputs: Any, latency: Latency = Latency.NONE, **options: Any) -> Run:
    with ServedHost(hardware, latency=latency, long_run=True) as host:
        result = hardware.compute(host, *inputs, **options)
    return Run(result, host.cycles, host.activity())


def footprint(run: Run) -> int:
    """A tenth of the bytes that went through the device's memory when it held them all."""
    return int(run.activity["memory_bytes"] // 10)


def latencies(
    hardware: Scripted, inputs: Sequence[Any], work: int, predict: Callable[[Latency], int]
) -> list[Run]:
    """A table of the same job with each latency."""
    heading("latency", ["cycles", "by plan", "work a cycle", "memory occupied", "elements busy", "the bound"])
    runs: list[Run] = []
    for latency in Latency:
        runs.append(run := simulate(hardware, *inputs, latency=latency))
        shares = (f"{run.activity[name]:.1%}" for name in ("memory_occupancy", "busy"))
        bound = round(1.05 * runs[0].cycles + ALLOWANCE) if latency is Latency.REMOTE else ""
        row(latency.value, run.cycles, predict(latency), f"{work / run.cycles:.2f}", *shares, bound)
    return runs


def sweep(
    name: str,
    unit: str,
    designs: Mapping[int, Scripted],
    cases: Mapping[str, tuple[int, Sequence[Any], Latency]],
) -> None:
    """Speed and the memory's occupancy against the count of elements. A case is work, inputs and latency."""
    heading("elements", [f"{case}: {figure}" for case in cases for figure in (f"{unit} a cycle", "occupied")])
    figures: dict[str, list[tuple[float, float]]] = {case: [] for case in cases}
    for elements, hardware in designs.items():
        for case, (work, inputs, latency) in cases.items():
            run = simulate(hardware, *inputs, latency=latency)
            figures[case].append((work / run.cycles, 100 * run.activity["memory_occupancy"]))
        row(elements, *(f"{figure:.2f}" for each in figures.values() for figure in each[-1]))
    for k, (kind, label) in enumerate({"speed": f"{unit} a cycle", "occupancy": "% of cycles"}.items()):
        title = f"{name}: {'speed' if kind == 'speed' else 'occupancy of the memory'}"
        with plot(f"{name}-{kind}", title, "elements", label) as axes:
            for case, points in figures.items():
                axes.plot(list(designs), [point[k] for point in points], label=case)
            axes.set_xscale("log", base=2)
            axes.set_xticks(list(designs), list(map(str, designs)))


def resources(designs: Mapping[str, Any], area: Callable[[Any], Area]) -> None:
    """Each design, and one of its elements."""
    heading("", ["LUTs", "flip-flops", "DSPs", "BRAM18", "URAM", "by plan"])
    for name, hardware in designs.items():
        used, predicted = (
            tr.synthesize(hardware),
            " / ".join(f"{n:,}" for n in area(hardware).counts().values()),
        )
        row(name, used.luts, used.ffs, used.dsps, used.brams, used.urams, predicted)
        for each in used.shared:
            kind = each.name.rpartition("_")[2]
            row(f"{each.instances} × {kind}", each.luts, each.ffs, each.dsps, each.brams, each.urams, "")
