"""A job of the design `jacobi`, as its commands describe it."""

from typing import Any

import numpy as np

from tailrace.cli.output import counted
from tailrace.designs.jacobi.design import compiled
from tailrace.designs.jacobi.grids import MOST_STEPS, check_shape
from tailrace.designs.jacobi.presets import Preset
from tailrace.hw.hardware.settings import whole
from tailrace.hw.programs.hosted import copy_cycles
from tailrace.hw.programs.image import Image
from tailrace.hw.programs.ir.statements import Array
from tailrace.running.designs import Cost
from tailrace.sim.cable import Cable


class Job:
    """So many steps of a grid of that shape, on the preset's `program`. Its `image` holds no cells."""

    def __init__(self, preset: Preset, shape: tuple[int, ...], steps: int) -> None:
        check_shape(shape, "the grid")
        self.preset, self.shape, self.steps = preset, shape, whole("steps", steps, 0, MOST_STEPS)
        self.program = program = compiled(preset)
        self.size, self.updates = (
            program.chain_size,
            (shape[0] - 2) * (shape[1] - 2) * steps,
        )
        array = program.linked.inputs[0]
        assert isinstance(array, Array)
        cells = np.broadcast_to(np.zeros((), f"V{array.element_bytes}"), shape)
        self.image = Image(program.linked, [cells, steps], capacity=program.design.memory.capacity)

    @property
    def busy_devices(self) -> int:
        """Those whose results count. With too few rows to share, each device does all the work."""
        return self.program.devices if self.image.placement and self.image.placement.is_split else 1

    def describe(self) -> dict[str, Any]:
        """The job and the machine. Only a step of a cell inside the ring counts among the `updates`."""
        return {
            "design": "jacobi",
            "shape": self.shape,
            "steps": self.steps,
            "updates": self.updates,
            "format": str(self.preset.format),
            "lanes": self.size.lanes,
            "chain": self.size.chain,
            "devices": self.program.devices,
            "mesh": self.preset.devices,
        }

    def predict(self, cable: Cable | None = None) -> Cost:
        """What `run` would count."""
        forecast = self.program.forecast_all([self.image], cable=cable)
        return Cost(forecast.cycles, copy_cycles(forecast.copied_bytes))

    def speed(self, cost: Cost) -> dict[str, Any]:
        """The keys for what it took."""
        return cost.report(self.program) | {"updates_per_cycle": cost.cycles and self.updates / cost.cycles}


def summary(report: dict[str, Any]) -> str:
    """A one-line description of the job."""
    where = f" on {report['devices']} devices" * (report["devices"] > 1)
    cells = "{:,}x{:,} cells".format(*report["shape"])
    return f"{counted(report['steps'], 'step')} of {cells} in {report['format']}{where}"
