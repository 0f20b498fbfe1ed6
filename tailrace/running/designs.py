"""A call of a design that is a program, on any engine or as a forecast, with what it cost."""

from dataclasses import asdict, dataclass, fields
from typing import Any

from tailrace.boards.programs import run_program
from tailrace.boards.top import BAUD
from tailrace.hw.programs.hosted import copy_cycles
from tailrace.hw.programs.program import Program
from tailrace.sim.memory_mapped import Outcome
from tailrace.sim.programs import simulate_program


@dataclass(frozen=True)
class Cost:
    """What calls took. `+` adds those of calls made in turn; cycles are None where nothing counts them.

    `device_cycles` run from DRAM to DRAM. `copy_cycles` are those of loading the arguments and fetching the
    results, at 512 bits a cycle, unless those lie in a store or the copy overlaps the run.
    The seconds are the host's processor time.
    """

    device_cycles: int | None = None
    copy_cycles: int | None = None
    prepare_seconds: float = 0.0
    finish_seconds: float = 0.0

    @classmethod
    def of(cls, device_cycles: int | None, design: Program, spared_bytes: int = 0) -> "Cost":
        """Of the design's latest call, in which so many bytes were copied during the run, or not at all."""
        assert design.host, "a design has host functions"
        usage = design.host.usage
        copying = (
            None
            if device_cycles is None
            else 0
            if design.store
            else copy_cycles(max(usage.copied_bytes - spared_bytes, 0))
        )
        return cls(device_cycles, copying, usage.prepare_seconds, usage.finish_seconds)

    @property
    def cycles(self) -> int | None:
        """With loading and fetching."""
        return None if self.device_cycles is None else self.device_cycles + (self.copy_cycles or 0)

    def __add__(self, other: "Cost") -> "Cost":
        pairs = ((getattr(self, each.name), getattr(other, each.name)) for each in fields(self))
        return Cost(*(b if a is None else a + (b or 0) for a, b in pairs))

    def report(self, design: Program) -> dict[str, Any]:
        """The keys that a command's JSON has for it."""
        seconds = self.cycles and self.cycles / design.mhz / 1e6
        timing = {"part": design.part, "mhz": float(design.mhz), "cycles": self.cycles, "seconds": seconds}
        return timing | asdict(self)


def execute(
    design: Program,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    *,
    engine: str = "rtl",
    port: str | None = None,
    baud: int = BAUD,
) -> tuple[Any, Cost]:
    """The result of a call, on the board at `port` or else on the `engine`: rtl, model or golden (NumPy)."""
    assert design.host, "a design has host functions"
    if port is not None:
        result, cycles = run_program(design, args, dict(kwargs), port=port, baud=baud)
    elif engine == "rtl":
        return simulate(design, args, kwargs)[:2]
    elif engine == "model":
        result, cycles = design.model(*args, **kwargs), None
    else:
        return design.function(*args, **kwargs), Cost()
    return result, Cost.of(cycles, design)


def simulate(design: Program, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, Cost, Outcome]:
    """`execute` in RTL, with all that the simulation counted."""
    result, outcome = simulate_program(design, args, dict(kwargs), may_overlap=True)
    return result, Cost.of(outcome.cycles, design, outcome.spared_bytes), outcome


def predict(design: Program, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Cost:
    """What `execute` would count in RTL, from the compiler's cost model. Only `prepare` runs."""
    assert design.host, "a design has host functions"
    forecast = design.forecast(*args, **kwargs)
    copying = 0 if design.store else copy_cycles(forecast.copied_bytes)
    return Cost(forecast.cycles, copying, design.host.usage.prepare_seconds)
