"""The design supercap on real inputs: cycles from simulated RTL, and resources from Yosys.

The whole takes about an hour. `python -m benchmarks.supercap PART ...` runs single parts.
"""

import statistics
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

import tailrace as tr
from benchmarks.support import find_data, heading, route, row
from tailrace.apps.supercap.charges import read_charges
from tailrace.apps.supercap.design import build
from tailrace.apps.supercap.metalwalls import read_system
from tailrace.cores.errors import TailraceError
from tailrace.designs.supercap import solver
from tailrace.designs.supercap.accelerator import Accelerator
from tailrace.designs.supercap.design import Supercap
from tailrace.designs.supercap.reference import GoldenOperator
from tailrace.designs.supercap.system import Array, System
from tailrace.hw.fabric.packing import Words
from tailrace.hw.fabric.switch import tag, tagged
from tailrace.hw.hardware import Host, Job
from tailrace.running.hosts import connect
from tailrace.sim.devices import Devices

IN_RTL = ("mw-ion-2", "mw-3d-2", "mw-plate-32", "il-graphene-832-coarse")
BY_MODEL = ("mw-il-224", "il-graphene-832", "supercap-2496")
PRODUCTION = "porous-42508"
# LUTs and DSPs of a pipe on the paper's VU9P, from its shares of the chip, the shell included.
PAPER_LANES = {"k0": (6_515, 62), "short_range": (16_625, 79), "modes": (17_790, 136)}


class Answering(Host):
    """Does all that a host does with a device's words, but takes the replies from a stock of zeros."""

    def __init__(self, hardware: Supercap) -> None:
        super().__init__(hardware)
        self._names = list(hardware.engines)
        self._layout = tagged([engine.gear_out.layout for engine in hardware.engines.values()])
        self._stock: dict[tuple[str, int], Words] = {}

    def start(self, engine: str, job: Job) -> None:
        self.hardware.route(engine, job)
        if (engine, job.replies) not in self._stock:
            zeros = np.zeros((job.replies, 1), np.uint8)
            self._stock[engine, job.replies] = tag(self._layout, self._names.index(engine), zeros)

    def wait(self, running: Mapping[str, Job]) -> dict[str, Words]:
        return {
            name: self.hardware.sort(self._stock[name, job.replies])[name] for name, job in running.items()
        }


class Rough:
    """A diagonal in place of A, which takes next to no time and keeps the solver going."""

    def __init__(self, system: System) -> None:
        self._diagonal = np.geomspace(1, 1e4, system.atoms)

    def product(self, charges: Array) -> Array:
        return self._diagonal * charges

    def potential(self, frame: System) -> Array:
        return self._diagonal


def load(folder: Path) -> tuple[System, Array]:
    """A case, and its expected charges: binary64's, or else MetalWalls'."""
    system = read_system(folder)
    return system, read_charges(min(folder.glob("charges.[bm]*.out")), system.atoms)


def solve_cases(data: Path, preset: str, cases: tuple[str, ...], *, simulated: bool) -> None:
    """Each case's error, steps and time. The first RTL time includes the simulator's build."""
    hardware = build(preset)
    last = ("cycles a product", "least busy lanes") if simulated else ("terms a second",)
    heading(
        f"{preset}, {'RTL' if simulated else 'model'}", ["error", "steps", "binary64's", "seconds", *last]
    )
    for case in cases:
        system, expected = load(data / case)
        start, terms = time.perf_counter(), list[int]()
        with connect([hardware], simulated=simulated, long_run=True) as devices:
            devices.hosts[0].on_job = lambda job, terms=terms: terms.append(job.work)
            accelerator = Accelerator(system, hardware.preset.architecture, devices)
            solution = solver.solve(system, accelerator)
        seconds = time.perf_counter() - start
        error = np.linalg.norm(solution.charges - expected) / np.linalg.norm(expected)
        figures: list[object] = [f"{sum(terms) / seconds:.1e}"]
        if simulated:
            busy = min(kernel["busy"] for kernel in devices.activity().values() if kernel["pairs"])
            figures = [accelerator.cycles_per_product, f"{busy:.1%}"]
        golden = solver.solve(system, GoldenOperator(system))
        row(case, f"{error:.1e}", solution.steps, golden.steps, round(seconds), *figures)


def production(data: Path) -> None:
    """One product of the paper's size on `vu9p`, in RTL, loading included."""
    start = time.perf_counter()
    hardware, (system, charges) = build("vu9p"), load(data / PRODUCTION)
    with connect([hardware], simulated=True, long_run=True) as devices:
        product = Accelerator(system, "tabulated", devices).product(charges)
    seconds, expected = time.perf_counter() - start, GoldenOperator(system).product(charges)
    assert devices.cycles is not None
    heading(PRODUCTION, ["lanes", "pairs", "cycles", "lanes busy"])
    for name, kernel in devices.activity().items():
        row(name, kernel["lanes"], kernel["pairs"], kernel["cycles"], f"{kernel['busy']:.1%}")
    print(
        f"\n{devices.cycles:,} cycles, or {devices.cycles / hardware.mhz / 1e3:.2f} ms "
        f"at an assumed {hardware.mhz:g} MHz. "
        f"Error {np.abs(product - expected).max() / np.abs(expected).max():.1e} of the largest entry. "
        f"Simulated in {seconds:.0f} s."
    )


def host(data: Path) -> None:
    """The host's own time for that product, once the geometry is sorted, and for a step of the solver."""
    hardware, (system, charges) = build("vu9p"), load(data / PRODUCTION)
    accelerator = Accelerator(system, "tabulated", Devices([hardware], {0: Answering(hardware)}))
    once, *later = (_seconds(partial(accelerator.product, charges)) for _ in range(200))
    print(f"\nThe host takes {once:.1f} s once, and then {1e3 * statistics.median(later):.2f} ms a product.")
    moments = [time.process_time()]
    with suppress(TailraceError):
        solver.solve(
            replace(system, step_limit=50), Rough(system), lambda _: moments.append(time.process_time())
        )
    once, *later = np.diff(moments)
    print(f"The solver takes {once:.1f} s once, and then {1e3 * statistics.median(later):.2f} ms a step.")


def _seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def resources() -> None:
    """Each preset and its lanes, with the paper's pipes beside the published ones."""
    heading("", ["count", "LUTs", "flip-flops", "DSPs", "BRAM18", "URAM", "the paper's LUTs / DSPs"])
    for preset in "paper", "vu9p":
        used = tr.synthesize(build(preset))
        row(f"**{preset}**", "", used.luts, used.ffs, used.dsps, used.brams, used.urams, "")
        for lane in (each for each in used.shared if each.name.endswith("_lane")):
            kernel = lane.name.removeprefix("tailrace_supercap_").removesuffix("_lane")
            theirs = "{:,} / {}".format(*PAPER_LANES[kernel]) * (preset == "paper")
            row(
                f"{kernel} lane",
                lane.instances,
                lane.luts,
                lane.ffs,
                lane.dsps,
                lane.brams,
                lane.urams,
                theirs,
            )


def board() -> None:
    """`board`, placed and routed."""
    route(build("board"))


ON_DATA = {
    "production": production,
    "host": host,
    "vu9p": lambda data: solve_cases(data, "vu9p", IN_RTL, simulated=True),
    "model": lambda data: solve_cases(data, "vu9p", BY_MODEL, simulated=False),
    "solve": lambda data: solve_cases(data, "vu9p", (PRODUCTION,), simulated=False),
    "small": lambda data: solve_cases(data, "small", IN_RTL, simulated=True),
    "paper": lambda data: solve_cases(data, "paper", IN_RTL, simulated=True),
}
WITHOUT_DATA = {"resources": resources, "board": board}


def main(*parts: str) -> None:
    for part in parts or [*ON_DATA, *WITHOUT_DATA]:
        if part in WITHOUT_DATA:
            WITHOUT_DATA[part]()
        elif data := find_data("supercapacitor"):
            ON_DATA[part](data)


if __name__ == "__main__":
    main(*sys.argv[1:])
