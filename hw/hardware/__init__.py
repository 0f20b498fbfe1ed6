"""What every compiled thing offers, and how a host program talks to it.

A host program is a generator: it yields a `Job` and is sent the words that the job gives. It does
not know whether a simulator, or the bit-exact model, answers.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, TypeAlias, TypeVar

from amaranth.lib import data, wiring

from tailrace.cores.formats import refuse_masked
from tailrace.cores.graph.timing import Timing
from tailrace.cores.limbs import Patterns
from tailrace.cores.parts import Part, parse_part
from tailrace.hw.fabric.chunks.plan import PortPlan
from tailrace.hw.fabric.chunks.store import Store
from tailrace.hw.fabric.dram import BankUse, Dram
from tailrace.hw.fabric.link.messages import Exchange, MessageRouter
from tailrace.hw.fabric.link.plan import LinkPlan
from tailrace.hw.fabric.link.topology import Topology
from tailrace.hw.fabric.packing import Flags, Words, fields

T = TypeVar("T")


@dataclass(frozen=True, kw_only=True)
class Job:
    """One unit of work for an engine: its input words, its settings, and the number of replies.

    The last reply has `last` set, unless `ends` says which have.
    """

    words: Words
    last: Flags
    replies: int
    parameters: Mapping[str, Patterns] = field(default_factory=dict)
    tables: Mapping[str, Patterns] = field(default_factory=dict)
    work: int = 0  # evaluations of the kernel
    silence: int = 0  # cycles for which a cluster's device may compute while no word moves on any port
    banks: BankUse | None = None
    ends: Flags | None = None


Program: TypeAlias = Generator[Job, Words, T]
# From an engine's name and a job to the words that it gives. It remembers what a device would.
Emulator: TypeAlias = Callable[[str, Job], Words | Exchange]


def timing_for(part: Part | str, mhz: float | None) -> Timing:
    """The part at that clock, or at its own."""
    part = parse_part(part)
    return Timing(part, part.mhz if mhz is None else mhz)


class Hardware(ABC):
    """A core, and its host side. `latency` is None where it depends on the data.

    Each device of its `topology` holds that core, with this `memory`, these `links` and this `store_port`.
    """

    name: str
    timing: Timing
    latency: int | None = None
    memory: Dram | None = None
    links: LinkPlan | None = None
    store_port: PortPlan | None = None
    topology: Topology = Topology()

    @property
    def part(self) -> str:
        """The part that it is scheduled for."""
        return self.timing.part.name

    @property
    def mhz(self) -> float:
        """The clock that it is scheduled for."""
        return self.timing.mhz

    def component(self) -> wiring.Component:
        """A new, pure Amaranth component in `sync`, with streams `i` and `o`."""
        return self.core()

    def model(self, /, *args: Any, **kwargs: Any) -> Any:
        """What the hardware would give, bit for bit."""
        return ModelHost(self).call(*args, **kwargs)

    @abstractmethod
    def core(self) -> wiring.Component:
        """A new core, as `fabric.core` defines it."""

    @abstractmethod
    def compute(self, host: "Host", /, *args: Any, **kwargs: Any) -> Any:
        """A user's inputs to results, through the host."""

    @abstractmethod
    def emulator(self) -> Emulator:
        """A new device, fresh from reset, that answers from the word graphs."""

    @abstractmethod
    def describe(self) -> dict[str, Any]:
        """The words on its streams and the formats of its parameters, for the manifest."""

    def route(self, engine: str, job: Job) -> Job:
        """The job translated for the core's own ports, where several engines share them."""
        return job

    def tag(self, engine: str, words: Words) -> Words:
        """An engine's replies as they appear on the core's output."""
        return words

    def sort(self, words: Words) -> dict[str, Words]:
        """Splits the words from the core's output by the engine that gave them."""
        return {self.name: words}


def describe_fields(
    layout: data.StructLayout, formats: Mapping[str, object], align: int = 8
) -> list[dict[str, Any]]:
    """Each field's place and format. One without a format is an unsigned integer."""
    return [
        {**asdict(field), "format": str(formats.get(field.name, f"uq{field.width}.0"))}
        for field in fields(layout, align=align)
    ]


class Host(ABC):
    """Runs host programs on some form of the hardware. `on_job` is told of each job that ends."""

    def __init__(self, hardware: Hardware) -> None:
        self.hardware, self.store = hardware, Store()
        self.on_job: Callable[[Job], None] = lambda job: None
        # Each of several devices counts as an engine.
        count = hardware.topology.devices
        self.devices = {f"{hardware.name}[{k}]" if count > 1 else hardware.name: k for k in range(count)}

    def call(self, /, *args: Any, **kwargs: Any) -> Any:
        """The hardware's results for a user's inputs."""
        for name, value in (*((f"argument {k}", x) for k, x in enumerate(args, 1)), *kwargs.items()):
            refuse_masked(value, name)
        return self.hardware.compute(self, *args, **kwargs)

    def run(self, programs: Mapping[str, Program[T]]) -> dict[str, T]:
        """Runs each engine's host program concurrently, one job after another."""
        results: dict[str, T] = {}
        running: dict[str, Job] = {}
        replies: Mapping[str, Any] = dict.fromkeys(programs)
        while True:
            for engine, words in replies.items():
                if engine in running:
                    self.on_job(running.pop(engine))
                try:
                    running[engine] = programs[engine].send(words)
                except StopIteration as stop:
                    results[engine] = stop.value
                else:
                    self.start(engine, running[engine])
            if not running:
                return results
            replies = self.wait(running)

    def run_one(self, program: Program[T]) -> T:
        """Runs the host program of hardware that has one engine."""
        return self.run({self.hardware.name: program})[self.hardware.name]

    def run_each(self, programs: Sequence[Program[T]]) -> list[T]:
        """Runs a host program on each device of the topology, concurrently."""
        results = self.run(dict(zip(self.devices, programs, strict=True)))
        return [results[name] for name in self.devices]

    @abstractmethod
    def start(self, engine: str, job: Job) -> None:
        """Submits a job, without waiting."""

    @abstractmethod
    def wait(self, running: Mapping[str, Job]) -> dict[str, Words]:
        """The replies of each job that has ended, by engine. There may be none yet."""


class ModelHost(Host):
    """A host that answers from the bit-exact model, without timing."""

    def __init__(self, hardware: Hardware) -> None:
        super().__init__(hardware)
        self._emulators = [hardware.emulator() for _ in self.devices]
        self._post = MessageRouter(hardware.links, hardware.topology)
        self._exchanges: dict[int, Exchange] = {}

    def start(self, engine: str, job: Job) -> None:
        """Nothing happens until the host waits."""

    def wait(self, running: Mapping[str, Job]) -> dict[str, Words]:
        ended, engines = {}, {}
        for engine, job in running.items():
            device = self.devices.get(engine, 0)
            answer = self._exchanges.get(device) or self._emulators[device](engine, job)
            if isinstance(answer, Generator):
                self._exchanges[device], engines[device] = answer, engine
            else:
                ended[engine] = answer
        if not ended:
            for device, words in self._post.run(self._exchanges).items():
                del self._exchanges[device]
                ended[engines[device]] = words
        return ended
