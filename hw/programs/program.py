"""`tr.program`: a whole NumPy function as hardware."""

import copy
import inspect
import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from numbers import Integral
from typing import Any, NamedTuple

from tailrace.cores.budget import Budget
from tailrace.cores.errors import InputError
from tailrace.cores.graph.timing import Timing
from tailrace.cores.parts import DEFAULT_PART, Part
from tailrace.hw.fabric.link.plan import LinkPlan
from tailrace.hw.fabric.link.topology import Topology
from tailrace.hw.hardware import timing_for
from tailrace.hw.hardware.settings import MOST_DEVICES, read_grid
from tailrace.hw.hls.trace import Formats
from tailrace.hw.programs.budget import fit
from tailrace.hw.programs.coprocessors.router.coprocessor import ring
from tailrace.hw.programs.device.registers import register_writes
from tailrace.hw.programs.device.top import ProgramTop
from tailrace.hw.programs.forecast import Forecast, forecast
from tailrace.hw.programs.front.binding import Call
from tailrace.hw.programs.front.translate import Translation, translate
from tailrace.hw.programs.hosted import Finish, HostedCall, HostFunctions, Prepare
from tailrace.hw.programs.image import Bank, Datum, Image, joined, striped
from tailrace.hw.programs.ir.values import Value
from tailrace.hw.programs.loops.estimates import Sizes
from tailrace.hw.programs.machine.engine import Engine
from tailrace.hw.programs.model import Model
from tailrace.hw.programs.passes import optimize
from tailrace.hw.programs.split.partition import Placement


def program(
    function: Callable[..., Any],
    /,
    *args: Any,
    format: Formats | None = None,
    part: Part | str = DEFAULT_PART,
    mhz: float | None = None,
    budget: Budget = None,
    reproducible: bool = False,
    devices: int | Sequence[int] = 1,
    **kwargs: Any,
) -> "Program":
    """Compile a whole function, with its loops and arrays, from the arguments of an example call.

    The example fixes ranks and dtypes and tunes the schedule; values and sizes are given at run time.
    `format` is one format for every float, or a mapping by argument or variable name; by default each value
    keeps its dtype. `budget` is a share of the part, or counts of "luts", "dsps", "brams" and "urams".
    With `reproducible`, no bit of a sum depends on the budget, the part, the clock or the devices.
    Several `devices` share the rows of its arrays, on a ring of links; the budget is that of each.
    """
    count = math.prod(read_grid("devices", devices, axes=2, most=MOST_DEVICES))
    timing, translation = timing_for(part, mhz), translate(function, args, kwargs, format)
    return Program(function, translation, timing, budget, bool(reproducible), count)


class Program:
    """What `tr.program` gives. `tr.simulate`, `tr.profile`, `tr.verilog` and `tr.synthesize` take it."""

    latency = None  # it depends on the data
    host: HostFunctions | None = None

    def __init__(
        self,
        function: Callable[..., Any],
        translation: Translation,
        timing: Timing,
        budget: Budget,
        reproducible: bool,
        devices: int = 1,
    ) -> None:
        self.function, self.translation, self.timing = function, translation, timing
        fitted = fit(
            optimize(translation.routine), timing, budget, reproducible=reproducible, devices=devices
        )
        self.linked, self.name = fitted.linked, fitted.linked.name
        self.design, self.area, self._ordered = fitted.design, fitted.area, fitted.ordered
        self.devices = devices
        if devices > 1 and not self.linked.partition:
            warnings.warn(
                f"no statement of {self.name} can be split by rows, so each device does all the work",
                stacklevel=3,
            )

    def __repr__(self) -> str:
        return f"<program {self.name} for {self.part} at {self.mhz:g} MHz>"

    @property
    def part(self) -> str:
        """The part that it is scheduled for."""
        return self.timing.part.name

    @property
    def mhz(self) -> float:
        """The clock that it is scheduled for."""
        return self.timing.mhz

    @property
    def links(self) -> LinkPlan | None:
        """Its channels to other devices, if they have anything to exchange."""
        return self.design.ports.links

    @property
    def topology(self) -> Topology:
        """Its devices, and the cables between them."""
        return ring(self.devices) if self.links else Topology(self.devices)

    def model(self, /, *args: Any, **kwargs: Any) -> Any:
        """Call it as the function, for the hardware's bits at the speed of compiled code.

        `max_cycles=` ends a run that the hardware could not have finished in that many.
        """
        limit = self.cycle_limit(kwargs)
        return self.run(lambda image: self._model.run(image, image.bank(), max_cycles=limit), args, kwargs)

    def launch(self, /, *args: Any, **kwargs: Any) -> "Launch":
        """All that a host needs for one call, whose arguments are the function's."""
        call = self._bind(args, kwargs)
        image, dram = self._image(call.inputs), self.design.memory.dram
        banks = striped(image.bank(), dram)

        def finish(each: Sequence[Sequence[Bank]]) -> Any:
            memories = [joined(own, dram) for own in each]
            return call.result(image.outputs(image.gather(memories) if memories[1:] else memories[0]))

        devices = [Share(banks, self.register_writes(image, k)) for k in range(self.devices)]
        return Launch(banks, self.register_writes(image), devices, finish)

    def forecast(self, /, *args: Any, **kwargs: Any) -> Forecast:
        """The cycles that a call with the function's arguments would take, predicted without running it."""
        return self.forecast_of(self._image(self._bind(args, kwargs).inputs))

    def forecast_of(self, image: Image) -> Forecast:
        """The same, for a call that is laid out in memory already."""
        return self._forecast(image.integers, image.placement)

    def with_host(self, prepare: Prepare, finish: Finish = lambda result, context: result) -> "Program":
        """The same hardware, called as `prepare` is. The host runs both functions, and times them.

        `prepare` returns the program's arguments as a tuple, and a context. A call then gives
        `finish(result, context)`.
        """
        if self.host:
            raise InputError(f"{self.name} has host functions already; join yours with those")
        hosted = copy.copy(self)
        hosted.host = HostFunctions(prepare, finish)
        hosted.function = hosted.host.around(self.function)
        return hosted

    @cached_property
    def cycles(self) -> int:
        """Of the example's call, as `forecast` predicts them."""
        example, partition = self.linked.example, self.linked.partition
        return self._forecast(example, Placement(partition, example) if partition else None).cycles

    def run(self, device: Callable[[Image], Bank], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """One call, on something that takes memory and registers and gives the memory back."""
        call = self._bind(args, kwargs)
        return call.result(self._image(call.inputs).run(device))

    def register_writes(self, image: Image, device: int | None = None) -> dict[int, int]:
        """{byte address: 32-bit value} for that device, or for one that does all the work."""
        registers = image.registers
        if image.placement and device is not None:
            registers = registers | image.placement.registers(device, self.design.coprocessors)
        return register_writes(
            self.design.ports, list(registers.values()), [0] * self.design.memory.dram.banks
        )

    def option(self, kwargs: dict[str, Any], name: str, default: Any) -> Any:
        """Takes an option of a run out of a call's keywords, unless the function has such an argument."""
        return default if name in inspect.signature(self.function).parameters else kwargs.pop(name, default)

    def cycle_limit(self, kwargs: dict[str, Any]) -> int | None:
        """Takes `max_cycles` out of a call's keywords."""
        limit = self.option(kwargs, "max_cycles", None)
        is_whole = isinstance(limit, Integral) or (isinstance(limit, float) and limit.is_integer())
        if limit is not None and not (is_whole and limit >= 1):
            raise InputError(f"max_cycles is a whole number from 1, not {limit!r}")
        return None if limit is None else int(limit)

    def top(self) -> ProgramTop:
        """A new top module."""
        return ProgramTop(Engine(self.design), self.design.ports, self.design.memory)

    def describe(self) -> dict[str, Any]:
        """Its arguments and results, and what is fixed of them, for the manifest."""
        return self.translation.describe()

    def _bind(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Call | HostedCall:
        bind = self.translation.bind
        return self.host.bind(bind, args, kwargs) if self.host else bind(*args, **kwargs)

    def _forecast(self, known: dict[Value, int], placement: Placement | None) -> Forecast:
        """Of the last device, whose slabs are the largest."""
        if placement:
            known = (
                known | placement.registers(self.devices - 1, self.design.coprocessors) | placement.guesses()
            )
        return forecast(self.design, self.linked, Sizes(known))

    def _image(self, inputs: Sequence[Datum]) -> Image:
        return Image(self.linked, inputs, capacity=self.design.memory.capacity)

    @cached_property
    def _model(self) -> Model:
        return Model(replace(self.linked, body=self._ordered))


class Share(NamedTuple):
    """What the host gives to one of several devices."""

    banks: list[bytes]
    registers: dict[int, int]


class Launch:
    """Copy the `banks` in, each from address 0 of its master, and write the `registers`.

    Then write 1 to address 0, read it until its bit 1 is set, and give the banks to `result`. That runs all
    the work on one device. To share it, do the same with each of the `devices`, and then `gather`.
    """

    def __init__(
        self,
        banks: list[bytes],
        registers: dict[int, int],
        devices: list[Share],
        finish: Callable[[Sequence[Sequence[Bank]]], Any],
    ) -> None:
        self.banks, self.registers, self.devices, self._finish = banks, registers, devices, finish

    def result(self, banks: Sequence[Bank]) -> Any:
        """Returns, updates arguments and raises as the function would have, from the banks after the run."""
        return self._finish([self._checked(banks)])

    def gather(self, banks: Sequence[Sequence[Bank]]) -> Any:
        """As `result`, from the banks of each device after their shared run."""
        if isinstance(banks, bytes | bytearray) or len(banks) != len(self.devices):
            raise InputError(f"give a list with the banks of each device; there are {len(self.devices)}")
        return self._finish(list(map(self._checked, banks)))

    def _checked(self, banks: Sequence[Bank]) -> Sequence[Bank]:
        if isinstance(banks, bytes | bytearray) or len(banks) != len(self.banks):
            raise InputError(f"give a list with the bytes of each bank; this device has {len(self.banks)}")
        return banks
