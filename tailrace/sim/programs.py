"""A program's call through its Verilog, and what each of its lines costs."""

from dataclasses import dataclass, field
from typing import Any

from tailrace.cores.errors import CycleLimitError, InputError
from tailrace.export import build
from tailrace.hw.programs.image import Bank, Image, joined, striped
from tailrace.hw.programs.lines import LineCost, line_costs
from tailrace.hw.programs.machine.steps import Step
from tailrace.hw.programs.program import Program
from tailrace.sim import memory_mapped
from tailrace.sim.memory_mapped import IDEAL, Outcome, StoppedError


@dataclass(frozen=True, kw_only=True)
class Profile:
    """One run in simulated RTL, from its start to the last result written to DRAM. `print` gives a table."""

    result: Any = field(repr=False)
    cycles: int
    bytes_read: int
    bytes_written: int
    lines: list[LineCost]

    def __str__(self) -> str:
        rows = [("line", "cycles", "read", "written", "LUTs", "DSPs", "limit", "source")]
        for cost in self.lines:
            counts = (cost.line, cost.cycles, cost.bytes_read, cost.bytes_written, cost.luts, cost.dsps)
            limit = f"in line {cost.fused_into}" if cost.fused_into else cost.reason
            rows.append((*(f"{count:,}" for count in counts), limit, cost.source))  # type: ignore[arg-type]
        rows.append(
            ("all", f"{self.cycles:,}", f"{self.bytes_read:,}", f"{self.bytes_written:,}", "", "", "", "")
        )
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        cells = ([*map(str.rjust, row[:-2], widths), row[-2].ljust(widths[-2]), row[-1]] for row in rows)
        return "\n".join("  ".join(row).rstrip() for row in cells)


def profile(program: Program, /, *args: Any, **kwargs: Any) -> Profile:
    """Simulate a program as `tr.simulate` does, and give the cycles, bytes and area of each source line."""
    if not isinstance(program, Program):
        raise InputError(f"{program!r} is no program; pass what tr.program returns")
    result, outcome = simulate_program(program, args, kwargs)
    return Profile(
        result=result,
        cycles=outcome.cycles,
        bytes_read=outcome.bytes_read,
        bytes_written=outcome.bytes_written,
        lines=line_costs(program.design, outcome.regions, program.forecast(*args, **kwargs)),
    )


def simulate_program(program: Program, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, Outcome]:
    """What the call returns, and what the device counted.

    Besides the function's own, the keywords are `simulator`, `max_cycles` and the memory's `conditions`.
    """
    simulator, limit = program.option(kwargs, "simulator", "verilator"), program.cycle_limit(kwargs)
    conditions = program.option(kwargs, "conditions", IDEAL)
    plan, outcomes = program.design.memory, list[Outcome]()

    def device(image: Image) -> Bank:
        banks, registers = striped(image.bank(), plan.dram), program.register_writes(image)
        options = {"simulator": simulator, "conditions": conditions, "max_cycles": limit}
        forecast = program.forecast_of(image)
        options["expected_cycles"] = 0 if forecast.is_guess else forecast.cycles
        outcomes.append(memory_mapped.run(build(program).verilog, plan, banks, registers, **options))
        return joined(outcomes[-1].banks, plan.dram)

    try:
        return program.run(device, args, kwargs), outcomes[-1]
    except StoppedError as error:
        region = list(program.design.regions)[error.region]
        line = region.origin if isinstance(region, Step) else region
        place = f" at {line.file}:{line.number}" if line else ""
        raise CycleLimitError(
            f"{error}; it was{place}. Raise that, or see whether its loops converge"
        ) from None
