"""What a program's engine sees of its device: load and store ports, registers, and the start of a run."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Any

from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from tailrace.hw.fabric.link.plan import LinkPlan

ADDRESS_BITS = 32
"""Of a byte's address in device memory."""
CALLER_BITS = 16
STATUS_BITS = 32
STATUS_ADDRESS = 0
"""Where the device stores the status of a run that has ended."""


class Status(IntEnum):
    """The word there, which the device stores last. `FAILED + k` is for the program's check number k."""

    RUNNING = 0
    DONE = 1
    BUS_ERROR = 2
    FAILED = 3


@dataclass(frozen=True)
class LoadPort:
    """Gives one `response` for each `request`, in order, at up to one a cycle.

    An access is naturally aligned, of at least `granule` bytes and at most `width` bits. Its bytes are the
    low ones of the response, and the others are junk. With `enable` low, memory is not touched and all of the
    response is junk. The engine has at most `depth` requests whose responses it has not taken. A request
    should come from registers; `response.valid` does, and `response.ready` may be late.

    A port that can `coalesce` asks the cache once for each run of requests to one line, and buffers lines.
    The other kind asks for each request, enabled or not, and buffers only elements. It is the one for
    addresses that jump about.

    If a coalescing port `straddles`, an access may start at any multiple of `granule`, and all of the
    response is good. A request then takes two cycles if it touches two lines and the port has kept neither;
    it keeps the last two. So a walk through memory takes no more than its lines, or its requests. One that
    `repeats` a walk keeps up to `MemoryPlan.kept_lines` consecutive lines, and does not ask for those again.

    A port of the other kind may have several `lanes`. A request then has an access for each, and the response
    has `width` bits for each. It keeps a window of what it has read, and asks only for the rest.
    """

    width: int
    granule: int
    depth: int
    coalesce: bool
    straddles: bool = False
    repeats: bool = False
    lanes: int = 1

    def __post_init__(self) -> None:
        _check(self.width, self.depth)
        if self.granule.bit_count() != 1 or not 0 < 8 * self.granule <= self.width:
            raise ValueError(f"a port of {self.width} bits cannot have a granule of {self.granule} bytes")

    @property
    def signature(self) -> wiring.Signature:
        """As the engine sees it."""
        access = data.StructLayout({"address": ADDRESS_BITS, "enable": 1})
        request = data.ArrayLayout(access, self.lanes) if self.lanes > 1 else access
        return wiring.Signature(
            {
                "request": Out(stream.Signature(request, always_ready=True)),
                "response": In(stream.Signature(self.width * self.lanes)),
            }
        )


@dataclass(frozen=True)
class StorePort:
    """Stores the bytes of each `request` that have their `strobe` set, in order, at up to one a cycle.

    The address's bits below the port's width are ignored; or, if it has a `granule` in bytes, only those
    below that, so that a word may straddle lines; strobes are then alike within a granule. Successive
    requests to one line are merged.
    `retired` is high for a cycle for each request whose room is free again, and the engine has at most
    `depth` requests that have not retired. A request should come from registers.
    """

    width: int
    depth: int
    granule: int | None = None

    def __post_init__(self) -> None:
        _check(self.width, self.depth)

    @property
    def straddles(self) -> bool:
        return self.granule is not None and 8 * self.granule < self.width

    @property
    def signature(self) -> wiring.Signature:
        """As the engine sees it."""
        request = data.StructLayout({"address": ADDRESS_BITS, "data": self.width, "strobe": self.width // 8})
        return wiring.Signature(
            {"request": Out(stream.Signature(request, always_ready=True)), "retired": In(1)}
        )


@dataclass(frozen=True, kw_only=True)
class EnginePorts:
    """An engine's ports: `load_k`, `store_k` and `register_k` for each of these, and those below.

    - `start` is high for a cycle, just after a reset. The registers, of the given widths, then keep still.
    - `done` is high for a cycle, with the `status`. The engine requests nothing after it, and needs no fence.
    - `region`, below `regions`, numbers the statement now running. Cycles and bytes are counted for each.
    - While `fence` is high the engine requests nothing. Load ports forget their current line, and store ports
      hand over theirs. The engine lowers it after a cycle in which `settled` is high.
    - `settled` says that every store requested in an earlier cycle is ordered before any load or store
      requested from now on. Between fences nothing is promised of different ports, except that a load whose
      response was taken is ordered before a later store.
    - `progress` lets a simulator tell a stuck engine from a busy one: it must be high now and then. Left
      alone, it is always high.
    - A coprocessor may have so many bits of `results`, which come with `done`. One that `queues` calls gets
      each one's region as `caller`, and gives that back as `serving` while it `is_serving` that call.
    - With `links`, it has a stream `send_<name>` and a stream `receive_<name>` for each of their channels.
    """

    loads: tuple[LoadPort, ...] = ()
    stores: tuple[StorePort, ...] = ()
    registers: tuple[int, ...] = ()
    regions: int = 1
    results: int = 0
    queues: bool = False
    links: LinkPlan | None = None

    @property
    def loads_and_stores(self) -> tuple[LoadPort | StorePort, ...]:
        return *self.loads, *self.stores

    @property
    def memory_members(self) -> dict[str, wiring.Member]:
        """The part of the signature that faces the memory system."""
        return {
            **{f"load_{k}": Out(port.signature) for k, port in enumerate(self.loads)},
            **{f"store_{k}": Out(port.signature) for k, port in enumerate(self.stores)},
            "fence": Out(1),
            "settled": In(1),
        }

    @property
    def signature(self) -> wiring.Signature:
        """The engine's."""
        queueing = {"caller": In(CALLER_BITS), "serving": Out(CALLER_BITS), "is_serving": Out(1)}
        channels = self.links.channels if self.links else ()
        return wiring.Signature(
            {
                **self.memory_members,
                **{f"send_{each.name}": Out(stream.Signature(each.sent)) for each in channels},
                **{f"receive_{each.name}": In(stream.Signature(each.received)) for each in channels},
                **{f"register_{k}": In(width) for k, width in enumerate(self.registers)},
                "start": In(1),
                "done": Out(1),
                "status": Out(STATUS_BITS),
                "region": Out(range(max(self.regions, 2))),
                "progress": Out(1, init=1),
                **({"results": Out(self.results)} if self.results else {}),
                **(queueing if self.queues else {}),
            }
        )

    def loads_of(self, engine: wiring.Component) -> list[Any]:
        return [getattr(engine, f"load_{k}") for k in range(len(self.loads))]

    def stores_of(self, engine: wiring.Component) -> list[Any]:
        return [getattr(engine, f"store_{k}") for k in range(len(self.stores))]

    def channels_of(self, engine: wiring.Component) -> list[tuple[Any, Any]]:
        """The stream that each channel sends, and the one that it receives."""
        names = [channel.name for channel in self.links.channels] if self.links else []
        return [(getattr(engine, f"send_{name}"), getattr(engine, f"receive_{name}")) for name in names]

    def registers_of(self, engine: wiring.Component) -> list[Any]:
        return [getattr(engine, f"register_{k}") for k in range(len(self.registers))]


def _check(width: int, depth: int) -> None:
    if width < 8 or width.bit_count() != 1:
        raise ValueError(f"a port's width is a power of two, from 8 bits; not {width}")
    if depth < 1:
        raise ValueError(f"a port's depth is at least 1, not {depth}")
