"""What `run` and `plan` share for the designs that read a store of chunks."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Annotated, Any, TypeAlias, TypeVar

import typer

from tailrace.boards.host import BoardHost
from tailrace.boards.top import BAUD
from tailrace.cli.designs import Engine, count_devices, progress
from tailrace.cli.output import counted, cycles_line, show, show_table, working
from tailrace.cli.synth import RESOURCES
from tailrace.cli.target import Request, design_options
from tailrace.cores.errors import InputError
from tailrace.cores.graph.storage import Area
from tailrace.hw.hardware import Host, ModelHost
from tailrace.hw.patterns.scripted import Scripted
from tailrace.sim.mpi import Ranks
from tailrace.sim.served import ServedHost
from tailrace.sim.server import Latency
from tailrace.sim.store_forecast import Load, busiest_bank, predict

Report: TypeAlias = dict[str, Any]
_Hardware = TypeVar("_Hardware", bound=Scripted)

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


def hardware_options(
    request: Request, memory: str | None, devices: int | None, ranks: Ranks | None = None
) -> Report:
    """The design's options. By default there is a device for each rank."""
    chosen = design_options(request)
    for name, value in {"memory": memory, "devices": devices}.items():
        if value is not None and chosen.setdefault(name, value) != value:
            raise InputError(f"--{name} and --set {name} differ; give one of them")
    return chosen | {"devices": count_devices(chosen.get("devices"), ranks)} if ranks else chosen


@contextmanager
def connect(
    hardware: Scripted,
    engine: Engine,
    latency: Latency,
    seed: int,
    ranks: Ranks | None,
    port: str | None = None,
    baud: int = BAUD,
) -> Iterator[Host | None]:
    """The engine's host, or that of the board at a `port`; golden has none."""
    if port is not None:
        if latency is not Latency.NONE:
            raise InputError("a board's store is in its own memory; leave out --latency")
        with BoardHost(hardware, port, baud) as board, working("running on the board"):
            yield board
        return
    if engine is not Engine.RTL:
        if latency is not Latency.NONE:
            raise InputError(f"the engine {engine.value} has no latency; choose the engine rtl")
        with working("computing"):
            yield ModelHost(hardware) if engine is Engine.MODEL else None
        return
    with (
        ServedHost(hardware, latency=latency, seed=seed, ranks=ranks) as host,
        progress("simulating") as advance,
    ):
        host.on_progress = lambda share: advance(share, "of the results are in the store")
        yield host


def describe(hardware: Scripted, latency: Latency) -> Report:
    """The machine."""
    return {
        "design": hardware.name,
        "format": str(hardware.format),
        "part": hardware.part,
        "mhz": float(hardware.mhz),
        "elements": hardware.elements,
        "devices": hardware.topology.devices,
        "memory": hardware.capacity,
        "latency": latency.value,
    }


def speed(report: Report, unit: str, cycles: int | None) -> Report:
    """The report's entries for speed, given the cycles if known. `report[unit]` counts the work done."""
    return {
        "cycles": cycles,
        f"{unit}_per_cycle": report[unit] / cycles if cycles else None,
        "seconds": cycles and cycles / report["mhz"] / 1e6,
    }


def measured(report: Report, unit: str, host: Host | None) -> Report:
    """The report's entries for cycles and stalls, which only a run in RTL has."""
    if not isinstance(host, ServedHost):
        return speed(report, unit, None)
    return speed(report, unit, host.cycles) | host.activity()


def show_speed(report: Report, unit: str, kind: str) -> None:
    """The cycles, which are of that kind, and what they were spent on."""
    if not report["cycles"]:
        return
    show(cycles_line(report, kind, f"{report[f'{unit}_per_cycle']:,.3g} {unit} a cycle"))
    if stalls := report.get("stalls"):
        waits = ", ".join(f"{share:.0%} for {reason.replace('_', ' ')}" for reason, share in stalls.items())
        show(
            f"The busiest bank was occupied in {report['memory_occupancy']:.0%} of them. The device held "
            f"up to {report['memory_bytes']:,} bytes: {counted(report['fetched_chunks'], 'chunk')} fetched, "
            f"{report['evicted_chunks']:,} evicted and {report['written_chunks']:,} written back.",
            f"The elements worked for {report['busy']:.0%}, and waited {waits}.",
        )


def plan(
    report: Report,
    unit: str,
    sized: Callable[[int], _Hardware],
    load: Callable[[_Hardware], Load],
    area: Callable[[_Hardware], Area],
    *,
    most: int,
    limits: Mapping[str, int],
    watts: float | None,
) -> Report:
    """The report with predictions for its own count of elements, and for others up to the `most`."""

    def choice(elements: int) -> Report:
        needs = load(hardware := sized(elements))
        cycles, used = predict(hardware, needs, Latency(report["latency"])), area(hardware).counts()
        figures = {"elements": elements, **speed(report, unit, cycles), **used}
        return figures | {
            "memory_occupancy": busiest_bank(hardware, needs) / report["devices"] / cycles,
            "joules": watts and watts * report["devices"] * figures["seconds"],
            "fits": all(used[name] <= limit for name, limit in limits.items()),
        }

    choices = {
        n: choice(n) for n in sorted({report["elements"], *(1 << k for k in range(most.bit_length()))})
    }
    picked = min(
        (each for each in choices.values() if each["fits"]), key=lambda each: each["cycles"], default=None
    )
    others = {"budget": limits, "watts": watts, "picked": picked, "choices": list(choices.values())}
    return report | {"predicted": True, **choices[report["elements"]], **others}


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
