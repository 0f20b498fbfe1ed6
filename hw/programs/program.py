"""`tr.program`: a whole NumPy function as hardware."""

import copy
import inspect
import math
import time
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from numbers import Integral
from typing import Any, Protocol
from weakref import WeakKeyDictionary

from tailrace.cores.budget import Budget
from tailrace.cores.errors import InputError
from tailrace.cores.graph.storage import Area
from tailrace.cores.graph.timing import Timing
from tailrace.cores.parts import DEFAULT_PART, Part
from tailrace.hw.fabric.chunks.paging import PagerPlan
from tailrace.hw.fabric.dram import PAGE_BYTES
from tailrace.hw.fabric.link.plan import LinkPlan
from tailrace.hw.fabric.link.topology import Topology
from tailrace.hw.hardware import timing_for
from tailrace.hw.hardware.settings import MOST_DEVICES, choice, read_grid
from tailrace.hw.hls.trace import Formats
from tailrace.hw.programs.budget import fit
from tailrace.hw.programs.coprocessors.router.coprocessor import ring
from tailrace.hw.programs.coprocessors.stencils.coprocessor import StencilCoprocessor
from tailrace.hw.programs.coprocessors.stencils.tiling import Size
from tailrace.hw.programs.device.registers import pager_registers, register_writes
from tailrace.hw.programs.device.top import ProgramTop
from tailrace.hw.programs.forecast import Forecast, forecast
from tailrace.hw.programs.front.translate import translate
from tailrace.hw.programs.hosted import Call, Driver, Finish, HostFunctions, Prepare, SharedCall
from tailrace.hw.programs.image import Arguments, Bank, Image, joined, outputs_of, run_together, striped
from tailrace.hw.programs.ir.statements import Routine
from tailrace.hw.programs.ir.values import Value
from tailrace.hw.programs.launch import Gather, Launch, Share
from tailrace.hw.programs.loops.estimates import CableSpeed, Sizes
from tailrace.hw.programs.machine.engine import Engine
from tailrace.hw.programs.model import Model
from tailrace.hw.programs.overlap import Overlap, overlap
from tailrace.hw.programs.passes import optimize
from tailrace.hw.programs.split.partition import Placement
from tailrace.hw.programs.store import Latency, Paging, Prefetch, Store

_counterparts: WeakKeyDictionary["Program", "Program"] = WeakKeyDictionary()


class FrontEnd(Protocol):
    """What a program is made from: a `routine`, the host's side of a call, and their part of the manifest."""

    @property
    def routine(self) -> Routine: ...

    def bind(self, /, *args: Any, **kwargs: Any) -> Call: ...

    def describe(self) -> dict[str, Any]: ...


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
    _driver: Driver | None = None
    store: Store | None = None
    pager: PagerPlan | None = None  # of each bank
    _script: Prefetch | None = None
    _pagings: WeakKeyDictionary[Image, Paging]

    def __init__(
        self,
        function: Callable[..., Any],
        translation: FrontEnd,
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
        self.devices, self._own_area = devices, fitted.area
        self.topology = ring(devices) if self.linked.partition and self.links else Topology(devices)
        if sum(bool(each.ports.links) for each in self.design.coprocessors) > 1:
            raise InputError(f"only one block of {self.name} may have links, and only without devices=")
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
    def lanes(self) -> int:
        """Of its widest pipeline."""
        return max((pipeline.loop.arrangement.lanes for pipeline in self.design.pipelines), default=1)

    @property
    def chain_size(self) -> Size:
        """The `lanes` and the `chain` of its loop of time steps, which are 1 if it has none."""
        sizes = (each.size for each in self.design.coprocessors if isinstance(each, StencilCoprocessor))
        return next(sizes, Size(1, 1, 0))

    @property
    def links(self) -> LinkPlan | None:
        """Its channels to other devices, if they have anything to exchange."""
        return self.design.ports.links

    def model(self, /, *args: Any, **kwargs: Any) -> Any:
        """Call it as the function, for the hardware's bits at the speed of compiled code.

        `max_cycles=` ends a run that the hardware could not have finished in that many.
        """
        limit = self.cycle_limit(kwargs)

        def modelled(images: Sequence[Image]) -> list[Bank]:
            return [self._model.run(image, image.bank(), max_cycles=limit) for image in images]

        return self.run_all(modelled, args, kwargs, 1 if self.links else self.devices)

    def launch(self, /, *args: Any, **kwargs: Any) -> Launch:
        """All that a host needs for one call, whose arguments are the function's."""
        dram = self.design.memory.dram

        def prepared(devices: int) -> tuple[list[Share], Gather]:
            call = self._bind(args, kwargs, devices)
            images = self._images(call)

            def finish(each: Sequence[Sequence[Bank]]) -> Any:
                memories = [joined(banks[: dram.banks], dram) for banks in each]
                return call.result(outputs_of(images, self.gathered(images, memories)))

            return self.shares(images, devices), finish

        alone = prepared(1)
        return Launch(*alone, *(prepared(self.devices) if self.devices > 1 else alone))

    def forecast(self, /, *args: Any, **kwargs: Any) -> Forecast:
        """The cycles that a call with the function's arguments would take, predicted without running it.

        Several devices take a `cable=`, as a simulation does.
        """
        program, latency = self.at_distance(kwargs)
        cable = self.option(kwargs, "cable", None)
        return program.forecast_all(self._images(self._bind(args, kwargs, self.devices)), latency, cable)

    def forecast_all(
        self, images: Sequence[Image], latency: Latency = Latency.NONE, cable: Any = None
    ) -> Forecast:
        """The same, for a call that is laid out in memory already: that of the slowest device."""
        speed = CableSpeed(cable.microseconds, cable.gbps) if cable else CableSpeed()
        slowest = max((self.forecast_of(x, latency, speed) for x in images), key=lambda each: each.cycles)
        each = self.overlaps(images, self.devices)
        spared = min(x.unused_bytes + x.hidden_bytes if x else 0 for x in each)
        return replace(slowest, copied_bytes=max(slowest.copied_bytes - spared, 0))

    def forecast_of(
        self, image: Image, latency: Latency = Latency.NONE, cable: CableSpeed = Sizes.cable
    ) -> Forecast:
        """Of one image, with all its copying."""
        arrays = {each.address: each.elements for each in image.arrays}
        own = self._forecast(image.integers, image.placement, cable, arrays)
        return replace(own, cycles=self.paging(image).cycles(own.cycles, latency)) if self.pager else own

    def with_store(self, store: Store | None = None, script: Prefetch | None = None) -> "Program":
        """The same engine, with its arguments and results in a store of chunks. Runs then take a `latency=`.

        `script` gets the function's arguments, and gives `Reads` by name for the arrays that are not read
        once from end to end. It affects only speed. Any pagers come on top of the budget.
        """
        if not isinstance(store := Store() if store is None else store, Store):
            raise InputError(f"with_store takes a tr.Store, not {store!r}")
        stored, memory = copy.copy(self), self.design.memory
        stored.store, stored._script, stored._pagings = store, script, WeakKeyDictionary()
        stored.pager = store.pager(memory) if store.is_paged else None
        pagers = stored.pager.area(memory.family) * memory.dram.banks if stored.pager else Area()
        stored.area = self._own_area + pagers
        return stored

    @property
    def in_place(self) -> "Program":
        """The same without pagers, as a board or a card runs it."""
        return self._counterpart() if self.pager else self

    def at_distance(self, kwargs: dict[str, Any]) -> tuple["Program", Latency]:
        """Takes the store's `latency` out of a call's keywords. With any, the program needs its pagers."""
        latency = choice(Latency, self.option(kwargs, "latency", "none") if self.store else "none")
        return self if self.pager or latency is Latency.NONE else self._counterpart(), latency

    def paging(self, image: Image) -> Paging:
        """How its pagers will fetch that image. Planning that counts as the host's preparation."""
        assert self.store
        if image not in self._pagings:
            start = time.process_time()
            self._pagings[image] = Paging(image, self.store, self.design.memory, self._script)
            if self.host:
                self.host.usage.prepare_seconds += time.process_time() - start
        return self._pagings[image]

    def with_host(
        self,
        prepare: Prepare,
        finish: Finish = lambda result, context: result,
        *,
        devices: int | Topology | None = None,
    ) -> "Program":
        """The same hardware, called as `prepare` is. The host runs both functions, and times them.

        `prepare` returns the program's arguments as a tuple, and a context. A call then gives
        `finish(result, context)`.

        With `devices`, each runs the program on a share of its own. `prepare` then takes their number as the
        keyword `devices`, and returns a list of tuples; `finish` gets a list of results. A `Topology` also
        cables the links of a block. The model of those is one device that does all the work.
        """
        if self.host or self._driver:
            raise InputError(f"{self.name} has host functions already; join yours with those")
        hosted = copy.copy(self)
        hosted.host = HostFunctions(prepare, finish, is_sharing=devices is not None)
        hosted.function = hosted.host.around(self.function)
        if devices is not None:
            if self.devices > 1:
                raise InputError(f"{self.name} shares its rows among devices already; omit devices= there")
            count = devices.devices if isinstance(devices, Topology) else devices
            (hosted.devices,) = read_grid("devices", count, axes=1, most=MOST_DEVICES)
            hosted.topology = devices if isinstance(devices, Topology) else Topology(hosted.devices)
            hosted.topology.check(self.links)
        return hosted

    def with_driver(self, driver: Callable[..., Any]) -> "Program":
        """The same hardware, for a host that runs it several times in one call.

        It is called as `driver` is, less its first parameter. That is a function to run this program once.
        `forecast` is of the first run, and `launch` takes a call that needs no other.
        """
        driven = copy.copy(self)
        driven._driver = Driver(driver, self)
        driven.function = driven._driver.around(self.function)
        return driven

    def drive(self, once: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """A call's result, where `once(program, args, kwargs)` makes each of its runs."""
        if not self._driver:
            return once(self, args, kwargs)
        program = self._driver.program
        return self._driver.around(lambda *own, **named: program.drive(once, own, named))(*args, **kwargs)

    @cached_property
    def cycles(self) -> int:
        """Of the example's call, as `forecast` predicts them."""
        example, partition = self.linked.example, self.linked.partition
        return self._forecast(example, Placement(partition, example) if partition else None).cycles

    def run(self, device: Callable[[Image], Bank], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """One call, on something that takes memory and registers and gives the memory back."""
        return self.run_all(lambda images: [device(images[0])], args, kwargs, 1)

    def run_all(
        self,
        run: Callable[[Sequence[Image]], Sequence[Bank]],
        args: Sequence[Any],
        kwargs: dict[str, Any],
        devices: int,
    ) -> Any:
        """The same on so many devices. There is an image for each if the host shares the work out, or one."""

        def once(program: Program, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
            call = program._bind(args, kwargs, devices)
            return call.result(run_together(self._images(call), run))

        return self.drive(once, args, kwargs)

    def shares(self, images: Sequence[Image], devices: int) -> list[Share]:
        """What each of so many devices gets of those images."""

        def banks(image: Image) -> list[bytes]:
            own = striped(image.bank(), self.design.memory.dram)
            return self.paging(image).banks(own) if self.pager else own

        if images[1:] or devices == 1:
            return [Share(banks(image), self.register_writes(image)) for image in images]
        common = banks(images[0])
        return [Share(common, self.register_writes(images[0], k)) for k in range(devices)]

    @staticmethod
    def gathered(images: Sequence[Image], memories: Sequence[Bank]) -> Sequence[Bank]:
        """A memory for each image, from that of each device."""
        return memories if len(memories) == len(images) else [images[0].gather(memories)]

    def overlaps(self, images: Sequence[Image], devices: int) -> list[Overlap | None]:
        """For each of so many devices, what its host can copy while it runs on its share of those images."""
        if self.store:
            return [None] * devices
        if images[1:] or not (placement := images[0].placement) or devices == 1:
            return [
                overlap(self.design, self.linked, x.integers) for x in [*images] * (devices // len(images))
            ]
        each = (placement.registers(k, self.design.coprocessors) for k in range(devices))
        return [overlap(self.design, self.linked, images[0].integers | own) for own in each]

    def register_writes(self, image: Image, device: int | None = None) -> dict[int, int]:
        """{byte address: 32-bit value} for that device, or for one that does all the work."""
        registers = image.registers
        if image.placement and device is not None:
            registers = registers | image.placement.registers(device, self.design.coprocessors)
        ports, banks = self.design.ports, self.design.memory.dram.banks
        writes = register_writes(ports, list(registers.values()), [0] * banks)
        if self.pager:
            settings, *bases = pager_registers(ports, banks)
            writes |= settings.writes(self.paging(image).settings)
            writes |= {address: 0 for base in bases for address in base.addresses}
        return writes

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
        return ProgramTop(Engine(self.design), self.design.ports, self.design.memory, self.pager)

    def describe(self) -> dict[str, Any]:
        """Its arguments and results, and what is fixed of them, for the manifest."""
        return self.translation.describe()

    def _bind(self, args: Sequence[Any], kwargs: dict[str, Any], devices: int) -> SharedCall:
        if self._driver:
            return self._driver.bind(args, kwargs, partial(self._driver.program._bind, devices=devices))
        if self.host:
            return self.host.bind(self.translation.bind, args, kwargs, devices)
        call = self.translation.bind(*args, **kwargs)
        return SharedCall([Arguments(args, kwargs)], [call.inputs], lambda outputs: call.result(outputs[0]))

    def _forecast(
        self,
        known: dict[Value, int],
        placement: Placement | None,
        cable: CableSpeed = Sizes.cable,
        arrays: dict[int, Any] | None = None,
    ) -> Forecast:
        """Of the last device, whose slabs are the largest."""
        if placement:
            known = (
                known | placement.registers(self.devices - 1, self.design.coprocessors) | placement.guesses()
            )
        return forecast(self.design, self.linked, Sizes(known, cable, arrays))

    def _images(self, call: SharedCall) -> list[Image]:
        each, memory = zip(call.shares, call.arguments, strict=True), self.design.memory
        sizes = {"capacity": memory.capacity, "page_bytes": memory.dram.banks * PAGE_BYTES * bool(self.store)}
        return [Image(self.linked, inputs, arguments=given, **sizes) for inputs, given in each]

    def _counterpart(self) -> "Program":
        """With pagers if it has none, and else without. It is kept, and so is its Verilog."""
        assert self.store
        if self not in _counterparts:
            _counterparts[self] = self.with_store(
                replace(self.store, in_place=bool(self.pager)), self._script
            )
        return _counterparts[self]

    @cached_property
    def _model(self) -> Model:
        return Model(replace(self.linked, body=self._ordered))
