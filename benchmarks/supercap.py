"""The design supercap on real inputs: cycles from simulated RTL, and resources from Yosys.

The whole takes about an hour. `python -m benchmarks.supercap PART ...` runs single parts.
"""

import sys
from pathlib import Path

import numpy as np

import tailrace as tr
from benchmarks.support import find_data, heading, route, row
from tailrace.apps.supercap.charges import read_charges
from tailrace.apps.supercap.design import build
from tailrace.apps.supercap.devices import Machine, Meter
from tailrace.apps.supercap.forecast import predict_run
from tailrace.apps.supercap.metalwalls import read_system
from tailrace.designs.supercap.bitstream import Bitstream
from tailrace.designs.supercap.electrodes import HostSolver
from tailrace.designs.supercap.presets import configure
from tailrace.designs.supercap.reference import GoldenOperator
from tailrace.designs.supercap.system import Array, System

IN_RTL = ("mw-ion-2", "mw-3d-2", "mw-plate-32", "il-graphene-832-coarse")
BY_MODEL = ("mw-il-224", "il-graphene-832", "supercap-2496")
PRODUCTION = "porous-42508"
# LUTs and DSPs of a pipe on the paper's VU9P, from its shares of the chip, the shell included.
PAPER_LANES = {"k0": (6_515, 62), "short_range": (16_625, 79), "modes": (17_790, 136)}


def load(folder: Path) -> tuple[System, Array]:
    """A case, and its expected charges: binary64's, or else MetalWalls'."""
    system = read_system(folder)
    return system, read_charges(min(folder.glob("charges.[bm]*.out")), system.atoms)


def solve_cases(data: Path, preset: str, cases: tuple[str, ...], engine: str) -> None:
    """Each case's error, steps and cycles."""
    bitstream = Bitstream(configure(preset))
    heading(f"{preset}, {engine}", ["error", "steps", "plain steps", "cycles", "cycles a product"])
    for case in cases:
        (system, expected), machine = load(data / case), Machine([Meter(bitstream, engine)])
        solution = machine.electrodes(system).solve(system)
        error = np.linalg.norm(solution.charges - expected) / np.linalg.norm(expected)
        plain = (
            ""
            if case == PRODUCTION
            else HostSolver(system, GoldenOperator(system), preconditioned=False).solve(system).steps
        )
        row(
            case,
            f"{error:.1e}",
            solution.steps,
            plain,
            machine.cost.cycles or "",
            machine.cycles_per_product or "",
        )


def production(data: Path) -> None:
    """One product of the paper's size on `vu9p`, in RTL, as for `--apply`; and a predicted step."""
    (system, charges), preset = load(data / PRODUCTION), configure("vu9p")
    machine = Machine([Meter(Bitstream(preset.sharing), "rtl")])
    product, expected = machine.electrodes(system).product(charges), GoldenOperator(system).product(charges)
    heading(PRODUCTION, ["lanes", "pairs", "cycles", "lanes busy"])
    for name, kernel in machine.kernels().items():
        row(name, kernel["lanes"], kernel["pairs"], kernel["cycles"], f"{kernel['busy']:.1%}")
    cost, plan = machine.cost, predict_run(system, [Bitstream(preset)])
    print(
        f"\n{cost.cycles:,} cycles, of which {cost.copy_cycles:,} copy. "
        f"Error {np.abs(product - expected).max() / np.abs(expected).max():.1e} of the largest entry.\n"
        f"In a solve on the device, a product takes a predicted {plan['cycles_per_product']:,} cycles, "
        f"and a step {plan['cycles_per_step']:,}."
    )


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
    "vu9p": lambda data: solve_cases(data, "vu9p", IN_RTL, "rtl"),
    "model": lambda data: solve_cases(data, "vu9p", BY_MODEL, "model"),
    "solve": lambda data: solve_cases(data, "vu9p", (PRODUCTION,), "model"),
    "small": lambda data: solve_cases(data, "small", IN_RTL, "rtl"),
    "paper": lambda data: solve_cases(data, "paper", IN_RTL, "rtl"),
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
