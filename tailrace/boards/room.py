"""The room that a board's own logic leaves for a program."""

from dataclasses import replace

from tailrace.cores.budget import Budget, budget_limit
from tailrace.cores.graph.storage import Area
from tailrace.hw.programs.budget import DEFAULT_BUDGET
from tailrace.hw.programs.program import Program

# Bounds on the link and the shell, with the DDR3's controller and Ethernet, or with the memory in block RAM.
_WITH_DRAM, _WITH_BLOCK_RAM = Area(luts=12_000, brams=12), Area(luts=4_000, brams=70)
_ROUTABLE = 0.85  # the share of a part's LUTs that is left to the router
_MARGIN = 1.1  # of a budget over the LUTs that are predicted


def budget_with_room(program: Program, budget: Budget, *, has_dram: bool) -> dict[str, int] | None:
    """The program's budget less the board's own logic, or None if the program fits as it is."""
    part, area, own = program.timing.part, program.area, _WITH_DRAM if has_dram else _WITH_BLOCK_RAM
    room = {"luts": _ROUTABLE * part.luts - own.luts, "dsps": part.dsps, "brams": part.brams - own.brams}
    if all(getattr(area, resource) <= count for resource, count in room.items()):
        return None
    limit = budget_limit(DEFAULT_BUDGET if budget is None else budget, part)
    if budget is None:  # which grows to what the program needs
        limit = replace(limit, luts=max(limit.luts, _MARGIN * area.luts), dsps=max(limit.dsps, area.dsps))
    return {resource: int(min(getattr(limit, resource), count)) for resource, count in room.items()}
