"""Hardware that fetches its input from a store of chunks by DMA, and writes its results there.

The host publishes the data and a *script*, whose tokens name the chunks of data in the order of their use.
A run of tokens goes to one *unit* of the kernel, and leads to one result.
"""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from amaranth.hdl import Module
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from tailrace.cores.errors import InputError
from tailrace.cores.formats import Float, Format, parse_format
from tailrace.cores.limbs import Patterns
from tailrace.cores.parts import DEFAULT_PART, Part
from tailrace.hw.fabric.chunks.image import StoreImage
from tailrace.hw.fabric.chunks.items import Integers, Items
from tailrace.hw.fabric.chunks.plan import JOB, RECEIPT, STATUS, PortPlan
from tailrace.hw.fabric.chunks.port import ChunkPort, handle_layout, tokens
from tailrace.hw.fabric.chunks.store import INDEX_BITS, Chunk, Partition, Store
from tailrace.hw.fabric.core import core_members
from tailrace.hw.fabric.delay import delay
from tailrace.hw.fabric.dram import Dram
from tailrace.hw.fabric.link.topology import Topology
from tailrace.hw.fabric.packing import Words, pack, unpack
from tailrace.hw.fabric.shared import Shared
from tailrace.hw.fabric.streams import deal
from tailrace.hw.hardware import Emulator, Hardware, Host, Job, Program, describe_fields, timing_for
from tailrace.hw.hardware.settings import MOST_DEVICES, power_of_two, read_bytes, whole

_BINARY32 = Float(8, 23, subnormals=True)
_POWERS_OF_TWO = {"chunk": (2, 32), "slots": (4, 1 << 16), "ahead": (4, 1 << 20)}


@dataclass(frozen=True, kw_only=True)
class Preset:
    """One bitstream, on a number of `devices`. Each may use `memory` bytes, which is a run-time limit."""

    elements: int
    port: PortPlan
    format: Float = _BINARY32
    memory: int = 64 << 20
    devices: int = 1
    part: Part | str = DEFAULT_PART
    mhz: float | None = None

    def changed(
        self,
        design: str,
        limits: Mapping[str, tuple[int, int]],
        *,
        format: Format | str | None = None,
        part: Part | str | None = None,
        mhz: float | None = None,
        **settings: Any,
    ) -> Self:
        """The preset with a user's options. `limits` bounds `elements` and the design's own settings."""
        limits = {**limits, "devices": (1, MOST_DEVICES)}
        known = [*limits, "memory", "in_place", *_POWERS_OF_TWO]
        if unknown := [name for name in settings if name not in known]:
            raise InputError(f"{design} has no setting {unknown[0]!r}; it has {', '.join(known)}")
        if not isinstance(parsed := self.format if format is None else parse_format(format), Float):
            raise InputError(f"{design} takes a Float such as binary32, not {format}")
        own: dict[str, Any] = {
            name: whole(name, settings[name], *limits[name]) for name in limits.keys() & settings
        }
        sizes: dict[str, Any] = {
            name: power_of_two(name, settings[name], *_POWERS_OF_TWO[name])
            for name in _POWERS_OF_TWO.keys() & settings
        }
        in_place = settings.get("in_place", self.port.in_place)
        if str(in_place).lower() not in ("0", "1", "false", "true"):
            raise InputError(f"in_place is true or false, not {in_place!r}")
        port = replace(self.port, **sizes, in_place=str(in_place).lower() in ("1", "true"))
        timing = timing_for(part or self.part, mhz)
        banks = 1 + len(port.store_banks) + port.stripes
        dram = Dram.for_design(timing.part, timing.mhz, banks=banks, word_bytes=port.dram.word_bytes)
        port = replace(port, dram=dram, queue=max(port.queue, 2 * port.chunk))
        port.regions(memory := read_bytes("memory", settings.get("memory", self.memory)))
        return replace(self, **own, port=port, format=parsed, memory=memory, part=part or self.part, mhz=mhz)


@dataclass(frozen=True)
class Script:
    """Tokens, in chunks of those `lengths`. `chunks` and `results` have a count for each device."""

    tokens: Mapping[str, Patterns]
    lengths: Integers
    chunks: Integers
    results: Integers


def unit_members(plan: PortPlan, operand_bits: int, elements: int) -> dict[str, wiring.Member]:
    """The ports of a unit of that many elements. It gets a run of `handles` when it raises `wants`."""
    return {
        "handles": In(stream.Signature(handle_layout(plan, operand_bits))),
        "wants": Out(1),
        "reader": Out(plan.reader),
        "packets": Out(stream.Signature(plan.packet)),
        "active": Out(range(elements + 1)),
    }


class Scripted(Hardware):
    """A chunk port with compute units. A design adds `units`, their model `interpret`, and `compute`."""

    store_port: PortPlan

    def __init__(self, preset: Preset, operand_bits: int) -> None:
        self.format, self.elements, self.capacity = preset.format, preset.elements, preset.memory
        self.store_port, self.memory, self.operand_bits = preset.port, preset.port.dram, operand_bits
        self.timing, self.topology = timing_for(preset.part, preset.mhz), Topology(preset.devices)
        self.regions = preset.port.regions(preset.memory)

    @cached_property
    def tokens(self) -> Items:
        return tokens(self.store_port, self.operand_bits)

    @abstractmethod
    def units(self) -> list[Shared]:
        """The compute units, each a component with `unit_members`."""

    @abstractmethod
    def interpret(self, store: Store, chunk: Integers, operand: Patterns) -> Sequence[Chunk]:
        """The model: updates the store as a device would for those tokens. Returns the new chunks."""

    def core(self) -> wiring.Component:
        return _Core(self)

    def publish(
        self, host: Host, partition: Partition, chunks: Sequence[Chunk] = (), *, room: int = 0
    ) -> None:
        """Replaces a partition of the host's store by those chunks, or makes `room` for that many."""
        if (count := max(len(chunks), room)) > 1 << INDEX_BITS:
            raise InputError(
                f"the input needs {count:,} chunks of one kind; the limit is {1 << INDEX_BITS:,}"
            )
        host.store.create(partition, count, self.store_port.chunk_bytes, chunks)

    def follow(self, host: Host, script: Script, *, work: int) -> None:
        """Publishes the script, and runs each device on its share. `work` counts kernel evaluations."""
        self.publish(host, Partition.SCRIPT, self.tokens.to_chunks(script.tokens, script.lengths))
        image = StoreImage(host.store, self.store_port, sum(count for _, count in self.regions.values()))
        places = {"descriptors": image.results, "log": image.log, "room": image.room}
        for name, (base, count) in self.regions.items():
            places |= {f"{name}_base": base, f"{name}_mask": count - 1}

        def program(first: int, count: int, results: int) -> Program[None]:
            if count:
                own = {
                    "first": image.index(Partition.SCRIPT.first + first),
                    "count": count,
                    "results": results,
                }
                words, share = pack(JOB, own | places), work * count // len(script.lengths)
                receipt = yield Job(
                    words=words, last=np.ones(1, np.bool_), replies=1, work=share, banks=image
                )
                image.extents(receipt)  # which raises if the results had no room

        firsts = np.cumsum(script.chunks) - script.chunks
        host.run_each(list(map(program, firsts.tolist(), script.chunks.tolist(), script.results.tolist())))

    def emulator(self) -> Emulator:
        def respond(engine: str, job: Job) -> Words:
            image = job.banks
            assert isinstance(image, StoreImage)
            first, count = (int(unpack(JOB, job.words)[name][0]) for name in ("first", "count"))
            ids = range(image.id(first), image.id(first) + count)
            script, _ = self.tokens.from_chunks(image.store.read(ids))
            written = self.interpret(image.store, script["chunk"].astype(np.int64), script["operand"])
            words = sum(len(chunk.data) for chunk in written) // self.store_port.word_bytes
            return pack(RECEIPT, {"chunks": len(written), "words": words})

        return respond

    def describe(self) -> dict[str, Any]:
        return {
            "elements": self.elements,
            "format": str(self.format),
            "inputs": describe_fields(JOB, {}),
            "outputs": describe_fields(RECEIPT, {}),
            "parameters": [],
        }


class _Core(wiring.Component):
    def __init__(self, hardware: Scripted) -> None:
        self._hardware = hardware
        super().__init__(core_members(JOB, RECEIPT, memory=hardware.memory) | {"store_status": Out(STATUS)})

    def elaborate(self, platform: object) -> Module:
        m, hardware = Module(), self._hardware
        units = [shared.instance() for shared in hardware.units()]
        m.submodules.port = port = ChunkPort(hardware.store_port, hardware.operand_bits, units=len(units))
        for outer, inner in (self.i, port.i), (self.o, port.o), *zip(self.memory, port.memory, strict=True):
            wiring.connect(m, wiring.flipped(outer), inner)
        for k, unit in enumerate(units):
            m.submodules[f"unit{k}"] = unit
            wiring.connect(m, unit.reader, port.readers[k])
            wiring.connect(m, unit.packets, port.packets[k])
        sinks, wanting = [unit.handles for unit in units], [unit.wants for unit in units]
        deal(m, port.handles, sinks, wanting, ends=port.handles.payload.payload.ends_run)
        m.d.comb += self.store_status.eq(port.store_status)
        m.d.comb += port.active.eq(delay(m, sum(unit.active for unit in units), 1, name="active"))
        return m
