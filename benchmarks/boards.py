"""Bitstreams for the ULX3S, and each one's Verilog over its simulated serial line.

The whole takes about an hour. `python -m benchmarks.boards TARGET ...` runs single ones.
"""

import sys
from pathlib import Path

from benchmarks.support import heading, row
from tailrace import apps
from tailrace.boards.bitstream import build_for
from tailrace.boards.host import SIMULATED, BoardHost
from tailrace.boards.platforms import find_board
from tailrace.boards.top import BAUD
from tailrace.cli.target import Request, resolve
from tailrace.cli.trial import try_out

TARGETS = ("slab", "supercap", "slater", "jacobi")
SLAB = f"{Path(__file__).parents[1] / 'examples' / 'slab.py'}:slab"


def main(*names: str) -> None:
    board = find_board("ulx3s-85f")
    heading("", ["LUTs", "multipliers", "BRAM18", "clock", "routed MHz", "over the line"])
    for name in names or TARGETS:
        is_design = name in apps.DESIGNS
        target = resolve(
            name if is_design else SLAB, Request(part=board.part, preset="board" if is_design else None)
        )
        rounds = try_out(target, judge=False).recording.rounds
        with BoardHost(target.hardware, SIMULATED) as host:
            is_equal = True
            for jobs, expected in rounds:
                for engine, job in jobs.items():
                    host.start(engine, job)
                    is_equal &= (host.wait({engine: job})[engine] == expected[engine]).all()
        built = build_for(board, target.hardware, clock=None, baud=BAUD)
        assert built.timing
        used = (built.timing.usage.get(cell, 0) for cell in ("TRELLIS_COMB", "MULT18X18D", "DP16KD"))
        row(
            name,
            *used,
            f"{built.clock:g}",
            f"{built.timing.mhz:.1f}",
            "the model's bits" if is_equal else "DIFFERENT",
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
