"""Bitstreams for boards, and each one's Verilog on its simulated board.

The whole takes about two hours. `python -m benchmarks.boards TARGET ...` runs single ones.
"""

import copy
import sys
from ipaddress import IPv4Address

import numpy as np

import tailrace as tr
from benchmarks.support import heading, row
from tailrace import designs
from tailrace.boards.bitstream import build_for
from tailrace.boards.platforms import find_board
from tailrace.boards.simulated import SIMULATED

ULX3S, ECPIX5 = find_board("ulx3s-85f"), find_board("ecpix5-85")


def axpy(x, y):
    y += 3 * x
    return y.sum()


def diffuse(u, steps):
    for _ in range(steps):
        u[1:-1] += 0.25 * (u[:-2] - 2 * u[1:-1] + u[2:])
    return u.max()


COUNTS, ROD = np.arange(300, dtype=np.int32), np.linspace(0, 1, 10_000, dtype=np.float32) ** 8
PROGRAMS = {  # with their example, their budget, their board and its address
    "diffuse": (diffuse, (ROD, 10), {"luts": 12_000}, ULX3S, None),
    "axpy": (axpy, (COUNTS, COUNTS[::-1]), None, ECPIX5, IPv4Address("192.0.2.2")),
}


def main(*names: str) -> None:
    heading("", ["board", "LUTs", "multipliers", "BRAM18", "clock", "routed MHz", "simulated"])
    for name in names or (*PROGRAMS, *designs.DESIGNS):
        if name in PROGRAMS:
            function, example, budget, board, address = PROGRAMS[name]
            hardware = tr.program(function, *example, part=board.part, budget=budget)
            result = tr.run(hardware, *copy.deepcopy(example), port=f"{SIMULATED}:{board.name}")
            is_right = result == hardware.model(*copy.deepcopy(example))
        else:
            hardware, board, address = tr.design(name, preset="board"), ULX3S, None
            module = designs.load(name)
            checks = module.check(hardware, tr.run(hardware, **module.example(hardware), port=SIMULATED))
            is_right = all(check.error <= check.bound for check in checks)
        built = build_for(board, hardware, address=address)
        assert built.timing
        used = (built.timing.usage.get(cell, 0) for cell in ("TRELLIS_COMB", "MULT18X18D", "DP16KD"))
        clocks = f"{built.clock:g}", f"{built.routed_mhz:.1f}"
        row(name, board.name, *used, *clocks, "right" if is_right else "WRONG")


if __name__ == "__main__":
    main(*sys.argv[1:])
