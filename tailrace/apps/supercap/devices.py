"""The devices of a run, on any engine, and the solver on them, with what that costs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from tailrace.boards.top import BAUD
from tailrace.designs.supercap import ewald_sum
from tailrace.designs.supercap.bitstream import Bitstream
from tailrace.designs.supercap.electrodes import Activity, Electrodes, HostSolver
from tailrace.designs.supercap.resident import DeviceSolver
from tailrace.designs.supercap.shares import Device, SharedOperator
from tailrace.designs.supercap.system import System
from tailrace.hw.programs.ir.values import Line
from tailrace.hw.programs.machine.steps import Step
from tailrace.running.designs import Cost, execute, simulate
from tailrace.sim.mpi import Ranks


def is_of_product(line: Line | None) -> bool:
    """Whether that line of the solver's program is a part of A·Q."""
    return line is not None and line.file == ewald_sum.__file__


class Meter:
    """Calls one device's program on an `engine`, or on the board at a `port`, and adds up the `cost`.

    A simulated solve also gives the `cycles_per_product`: a mean, with the first one's loading.
    """

    def __init__(self, bitstream: Bitstream, engine: str, port: str | None = None, baud: int = BAUD) -> None:
        self.bitstream, self._engine, self._port, self._baud = bitstream, engine, port, baud
        self.cost = Cost()
        self.cycles_per_product: int | None = None

    def __call__(self, *args: Any) -> Any:
        program = self.bitstream.program
        if self._engine != "rtl" or self._port or not self.bitstream.solves:
            result, cost = execute(program, args, {}, engine=self._engine, port=self._port, baud=self._baud)
        else:
            result, cost, outcome = simulate(program, args, {})
            lines = (x.origin if isinstance(x, Step) else x for x in program.design.regions)
            spent = sum(
                own.cycles for line, own in zip(lines, outcome.regions, strict=False) if is_of_product(line)
            )
            self.cycles_per_product = round(spent / result.products) if result.products else None
        self.cost += cost
        return result

    def clock(self) -> tuple[int, int]:
        """The cycles so far: on the device, and for copying."""
        return self.cost.device_cycles or 0, self.cost.copy_cycles or 0


class Machine:
    """The devices that these meters call. Under MPI a rank calls only its own."""

    def __init__(self, meters: Sequence[Meter], ranks: Ranks | None = None) -> None:
        self._meters, self._ranks = meters, ranks
        self._solvers: list[DeviceSolver | SharedOperator] = []

    def electrodes(self, system: System, on_product: Callable[[], None] = lambda: None) -> Electrodes:
        """A new solver for that system's electrodes. A host's tells of each product."""
        first = self._meters[0]
        if first.bitstream.solves:
            self._solvers.append(solver := DeviceSolver(system, first.bitstream.engines, first))
            return solver
        devices = [Device(meter.bitstream.engines, meter, meter.clock) for meter in self._meters]
        self._solvers.append(
            operator := SharedOperator(system, first.bitstream.preset.architecture, devices, self._ranks)
        )
        return HostSolver(system, operator, on_product=on_product)

    @property
    def cost(self) -> Cost:
        """The slowest device's cycles for each potential, and this process's time for all devices."""
        total = sum((meter.cost for meter in self._meters), Cost())
        if total.cycles is None or not (
            operators := [x for x in self._solvers if isinstance(x, SharedOperator)]
        ):
            return total
        device_cycles, copy_cycles = map(sum, zip(*(each.cycles.tolist() for each in operators), strict=True))
        return replace(total, device_cycles=device_cycles, copy_cycles=copy_cycles)

    @property
    def cycles_per_product(self) -> int | None:
        """Without copying: the mean of the device's latest solve, or the host's latest product."""
        last = self._solvers[-1]
        return (
            self._meters[0].cycles_per_product
            if isinstance(last, DeviceSolver)
            else int(last.latest[0]) or None
        )

    def kernels(self) -> dict[str, Mapping[str, Any]]:
        """For each: its lanes a device, its devices and pairs, its slowest device's cycles, and its load."""
        lanes = {k: engine.lanes for meter in self._meters for k, engine in meter.bitstream.engines.items()}
        kernels: dict[str, Mapping[str, Any]] = {}
        for kernel, count in lanes.items():
            pairs, cycles = map(
                sum, zip(*(x.activity.get(kernel, Activity()) for x in self._solvers), strict=True)
            )
            devices = sum(kernel in meter.bitstream.engines for meter in self._meters)
            busy = pairs / (count * devices * cycles or 1)
            kernels[kernel] = {
                "lanes": count,
                "devices": devices,
                "pairs": pairs,
                "cycles": cycles,
                "busy": busy,
            }
        return kernels
