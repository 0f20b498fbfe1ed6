"""What a kernel, a pattern and a stream offer, and how a host talks to them.

Each turns a user's inputs into `Job`s. It does not know whether a simulator, a board or the bit-exact model
answers those.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, TypeAlias

from amaranth.lib import data, wiring

from tailrace.cores.formats import refuse_masked
from tailrace.cores.graph.timing import Timing
from tailrace.cores.limbs import Patterns
from tailrace.cores.parts import Part, parse_part
from tailrace.hw.fabric.packing import Flags, Words, fields


@dataclass(frozen=True, kw_only=True)
class Job:
    """One batch for a core: its input words, its settings, and the number of replies.

    The last reply has `last` set, unless `ends` says which have.
    """

    words: Words
    last: Flags
    replies: int
    parameters: Mapping[str, Patterns] = field(default_factory=dict)
    tables: Mapping[str, Patterns] = field(default_factory=dict)
    work: int = 0  # evaluations of the kernel
    silence: int = 0  # cycles for which the core may compute while no word moves on any port
    ends: Flags | None = None

    @property
    def patience(self) -> int:
        """A bound on the cycles without a word moving: two for each word and evaluation, and its silence."""
        return 2 * (len(self.words) + self.work) + self.silence


Emulator: TypeAlias = Callable[[Job], Words]
"""From a job to the words that it gives. It remembers what a device would."""


def timing_for(part: Part | str, mhz: float | None) -> Timing:
    """The part at that clock, or at its own."""
    part = parse_part(part)
    return Timing(part, part.mhz if mhz is None else mhz)


class Hardware(ABC):
    """A core with streams, and its host side. `latency` is None where it depends on the data."""

    name: str
    timing: Timing
    latency: int | None = None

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


def describe_fields(
    layout: data.StructLayout, formats: Mapping[str, object], align: int = 8
) -> list[dict[str, Any]]:
    """Each field's place and format. One without a format is an unsigned integer."""
    return [
        {**asdict(field), "format": str(formats.get(field.name, f"uq{field.width}.0"))}
        for field in fields(layout, align=align)
    ]


class Host(ABC):
    """Runs jobs on some form of the hardware."""

    def __init__(self, hardware: Hardware) -> None:
        self.hardware = hardware

    def call(self, /, *args: Any, **kwargs: Any) -> Any:
        """The hardware's results for a user's inputs."""
        for name, value in (*((f"argument {k}", x) for k, x in enumerate(args, 1)), *kwargs.items()):
            refuse_masked(value, name)
        return self.hardware.compute(self, *args, **kwargs)

    @abstractmethod
    def run(self, job: Job) -> Words:
        """Writes the job's settings, sends its words, and waits for its replies."""


class ModelHost(Host):
    """A host that answers from the bit-exact model, without timing."""

    def __init__(self, hardware: Hardware) -> None:
        super().__init__(hardware)
        self._emulator = hardware.emulator()

    def run(self, job: Job) -> Words:
        return self._emulator(job)
