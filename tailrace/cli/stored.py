"""What `run` and `plan` share for the designs that read a store of chunks."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, TypeAlias

import typer

from tailrace.boards.top import BAUD
from tailrace.cli.designs import Engine, count_devices
from tailrace.cli.output import counted, cycles_line, show, show_table
from tailrace.cli.synth import RESOURCES
from tailrace.cli.target import Request, design_options
from tailrace.cores.errors import InputError
from tailrace.hw.programs.program import Program
from tailrace.hw.programs.store import Latency
from tailrace.running.designs import Cost, execute
from tailrace.sim.memory_mapped import Outcome
from tailrace.sim.mpi import Ranks
from tailrace.sim.programs import simulate_program
from tailrace.sim.store import Traffic

Report: TypeAlias = dict[str, Any]

LatencyOption: TypeAlias = Annotated[
    Latency,
    typer.Option(
        "--latency", case_sensitive=False, help="Of the store: on the device's node, or on another."
    ),
]
MemoryOption: TypeAlias = Annotated[
    str | None, typer.Option("--memory", metavar="BYTES", help="Of each device's memory, such as 4MiB.")
]
SeedOption: TypeAlias = Annotated[
    int, typer.Option("--seed", metavar="N", min=0, help="Of the latency's jitter.")
]


@dataclass(frozen=True)
class Job:
    """A design's call: its arguments, and its `work` in a `unit` of which an element does one a cycle."""

    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    unit: str
    work: int
    latency: Latency


def design_settings(
    request: Request, memory: str | None, devices: int | None, ranks: Ranks | None = None
) -> Report:
    """The design's options. By default there is a device for each rank."""
    chosen = design_options(request)
    for name, value in {"memory": memory, "devices": devices}.items():
        if value is not None and chosen.setdefault(name, value) != value:
            raise InputError(f"--{name} and --set {name} differ; give one of them")
    return chosen | {"devices": count_devices(chosen.get("devices"), ranks)} if ranks else chosen


def check_latency(latency: Latency, engine: Engine, port: str | None) -> None:
    """Only a simulated store can be far away."""
    if latency is not Latency.NONE and port is not None:
        raise InputError("a board's store is in its own memory; leave out --latency")
    if latency is not Latency.NONE and engine is not Engine.RTL:
        raise InputError(f"the engine {engine.value} has no latency; choose the engine rtl")


def describe(design: Program, elements: int, job: Job) -> Report:
    """The machine, and the amount of work."""
    assert design.store
    return {
        "design": design.name,
        "part": design.part,
        "mhz": float(design.mhz),
        "elements": elements,
        "devices": design.devices,
        "memory": design.store.capacity,
        "latency": job.latency.value,
        job.unit: job.work,
    }


def run(
    design: Program,
    elements: int,
    job: Job,
    engine: Engine,
    *,
    seed: int = 0,
    port: str | None = None,
    baud: int = BAUD,
) -> tuple[Any, Report]:
    """The call's result, and the report's entries for its speed. Only a run in RTL has its traffic."""
    if engine is not Engine.RTL or port is not None:
        result, cost = execute(design, job.args, job.kwargs, engine=engine.value, port=port, baud=baud)
        return result, speed(design, job, cost)
    result, outcome = simulate_program(design, job.args, job.kwargs | {"latency": job.latency, "seed": seed})
    paged, _ = design.at_distance({"latency": job.latency})
    return result, speed(design, job, Cost.of(outcome.cycles, design)) | _activity(
        paged, elements, job, outcome
    )


def speed(design: Program, job: Job, cost: Cost) -> Report:
    """The report's entries for time."""
    return cost.report(design) | {f"{job.unit}_per_cycle": cost.cycles and job.work / cost.cycles}


def _activity(design: Program, elements: int, job: Job, outcome: Outcome) -> Report:
    """The traffic of all devices, and the shares of their cycles. The elements wait whenever a pager does."""
    assert design.host
    memory, cycles = design.design.memory, outcome.cycles * design.devices
    words = (outcome.bytes_read + outcome.bytes_written) // memory.dram.word_bytes
    traffic = outcome.traffic or Traffic(0, 0, 0, words, 0, 0, 0)
    busy = min(job.work / elements / cycles, 1)
    writes = min(traffic.write_cycles / cycles, 1 - busy)
    reads = min(traffic.read_cycles / cycles, 1 - busy - writes)
    slots = design.pager and traffic.slots * design.pager.chunk * memory.line_bytes
    names = (
        "memory_words",
        "store_words",
        "fetched_chunks",
        "missed_chunks",
        "written_chunks",
        "evicted_chunks",
    )
    return {
        "memory_occupancy": max(traffic.memory_words, traffic.store_words) / memory.dram.banks / cycles,
        "busy": busy,
        "stalls": {
            "store_reads": reads,
            "store_writes": writes,
            "memory": max(1 - busy - reads - writes, 0),
            "other_elements": 0.0,
        },
        **{name: getattr(traffic, name) for name in names},
        "memory_bytes": slots or design.host.usage.copied_bytes,
    }


def show_speed(report: Report, unit: str, kind: str) -> None:
    """The cycles, which are of that kind, and what they were spent on."""
    if not report["cycles"]:
        return
    show(cycles_line(report, kind, f"{report[f'{unit}_per_cycle']:,.3g} {unit} a cycle"))
    if stalls := report.get("stalls"):
        waits = ", ".join(f"{share:.0%} for {reason.replace('_', ' ')}" for reason, share in stalls.items())
        chunks = (
            f": {counted(report['fetched_chunks'], 'chunk')} fetched, {report['evicted_chunks']:,} evicted "
            f"and {report['written_chunks']:,} written"
            if report["fetched_chunks"]
            else ", in place"
        )
        show(
            f"The busiest bank was occupied in {report['memory_occupancy']:.0%} of them. The device held "
            f"up to {report['memory_bytes']:,} bytes{chunks}.",
            f"The elements worked for {report['busy']:.0%}, and waited {waits}.",
        )


def plan(
    sized: Callable[[int], Program],
    elements: int,
    job: Job,
    *,
    most: int,
    limits: Mapping[str, int],
    watts: float | None,
) -> Report:
    """The report's predictions for that count of elements, and for each power of two up to the `most`."""

    def choice(count: int) -> Report:
        design, _ = sized(count).at_distance({"latency": job.latency})
        forecast, memory = design.forecast(*job.args, **job.kwargs, latency=job.latency), design.design.memory
        # Through a pager, each word goes into device memory and out again.
        lines = forecast.copied_bytes / memory.line_bytes * (2 if design.pager else 1)
        used, seconds = design.area.counts(), forecast.cycles / design.mhz / 1e6
        return {
            "elements": count,
            "cycles": forecast.cycles,
            f"{job.unit}_per_cycle": job.work / forecast.cycles,
            "seconds": seconds,
            **used,
            "memory_occupancy": min(lines / forecast.cycles, 1),
            "joules": watts and watts * design.devices * seconds,
            "fits": all(used[name] <= limit for name, limit in limits.items()),
        }

    choices = {n: choice(n) for n in sorted({elements, *(1 << k for k in range(most.bit_length()))})}
    fitting = (each for each in choices.values() if each["fits"])
    picked = min(fitting, key=lambda each: each["cycles"], default=None)
    others = {"budget": limits, "watts": watts, "picked": picked, "choices": list(choices.values())}
    return {"predicted": True, **choices[elements], **others}


def show_plan(report: Report, unit: str) -> None:
    show_speed(report, unit, "predicted")
    headers = ("predicted", "elements", f"{unit} a cycle", *RESOURCES.values())
    rows = [
        (
            "the quickest that fits" if each is report["picked"] else "" if each["fits"] else "too large",
            str(each["elements"]),
            f"{each[f'{unit}_per_cycle']:,.2f}",
            *(f"{each[key]:,}" for key in RESOURCES),
        )
        for each in report["choices"]
    ]
    budget = ("budget", "", "", *(f"{report['budget'][key]:,}" for key in RESOURCES))
    show_table(headers, [*rows, budget], numeric=headers[1:])
