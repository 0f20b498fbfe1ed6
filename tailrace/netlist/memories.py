"""Amaranth's memories as cells, in the shapes and with the attributes that synthesis tools infer RAM from."""

from collections.abc import Callable, Iterator, Mapping, Sequence

from amaranth.hdl import Const, Elaboratable, Module, Shape, ShapeCastable, Signal, Value
from amaranth.lib import memory as lib

from tailrace.cores.families import ULTRASCALE_PLUS, Family
from tailrace.cores.graph import storage
from tailrace.netlist.cells import Attributes, Bits, Clock, Memory, ReadPort, Register, WritePort
from tailrace.netlist.logic import Logic

# Yosys 0.69 believes that an UltraScale LUT RAM with one address for reading and writing has 65,536 rows. It
# then fails on any such memory of more rows than this that does not ask for another kind.
_DEEPEST_LUT_RAM = 256
_QUARTUS_STYLES = {"distributed": "MLAB", "block": "M20K", "ultra": "M20K", "logic": "logic"}


class MemoryPorts(Elaboratable):
    """Stands for a memory, as Amaranth's `get_memory` hook allows.

    It has one statement for each clocked port, which copies the port's enable in the port's domain. So what
    `EnableInserter` and `DomainRenamer` do to the ports can be read from those statements.
    """

    def __init__(self, memory: lib.Memory) -> None:
        self.memory = memory
        ports = (*memory.write_ports, *memory.read_ports)
        self.enables = {
            port: Signal(len(port.en), name="enable", reset_less=True)
            for port in ports
            if port.domain != "comb"
        }

    def elaborate(self, platform: object) -> Module:
        m = Module()
        for port, enable in self.enables.items():
            m.d[port.domain] += enable.eq(port.en)
        return m


def add_memory(
    logic: Logic,
    ports: MemoryPorts,
    name: str,
    enables: Mapping[int, tuple[Clock, Bits]],
    bits_of: Callable[[Value], Bits],
) -> Iterator[tuple[Signal, Bits]]:
    """Adds the memory's cells, and gives each read port's data signal with the nets that drive it.

    `enables` has the clock and the nets of each signal of `ports.enables`, by its `id`.
    """
    memory, width = ports.memory, Shape.cast(ports.memory.shape).width
    if not (width and memory.depth):
        return
    writes = {}
    for port in memory.write_ports:
        clock, enable = enables[id(ports.enables[port])]
        writes[port] = WritePort(clock, bits_of(port.addr), bits_of(Value.cast(port.data)), enable)
    attributes = dict(memory.attrs)
    if writes and all(len(port.transparent_for) == len(writes) for port in memory.read_ports):
        attributes["no_rw_check"] = 1  # the bypass hides what the RAM gives in a collision
    cell = Memory(logic.place, name, width, _contents(memory), attributes, list(writes.values()), [])
    logic.cells.append(cell)
    for port in memory.read_ports:
        timing = (None, [1]) if port.domain == "comb" else enables[id(ports.enables[port])]
        read = ReadPort(timing[0], bits_of(port.addr), timing[1][0], logic.nets(width, f"{name}_data"))
        cell.reads.append(read)
        data: Bits = read.result
        for write in port.transparent_for:
            data = _bypassed(logic, name, data, read, writes[write])
        yield Value.cast(port.data), data


def _contents(memory: lib.Memory) -> Sequence[int]:
    shape, rows = memory.shape, list(memory.init[:])
    if not isinstance(shape, ShapeCastable):
        return rows
    default = Const.cast(shape.const(None)).value
    return [default if row is None else Const.cast(shape.const(row)).value for row in rows]


def _bypassed(logic: Logic, name: str, stored: Bits, read: ReadPort, write: WritePort) -> Bits:
    """What was read, or what was written to that address at the same edge.

    The multiplexer follows the RAM's own output register. Vivado makes LUT RAM of a memory whose bypass lies
    before that register.
    """

    def registered(bits: Bits, role: str) -> Bits:
        result = logic.nets(len(bits), f"{name}_{role}")
        following = logic.mux(read.enable, bits, result)
        logic.cells.append(Register(logic.place, write.clock, following, 0, {}, result))
        return result

    same, _ = logic.binary("==", (read.address, False), (write.address, False))
    hits = registered(logic.cell("&", len(write.enables), write.enables, [*same] * len(write.enables)), "hit")
    written, size = registered(write.data, "written"), len(write.data) // len(hits)
    fields = (slice(start, start + size) for start in range(0, len(written), size))
    data = [
        net for hit, at in zip(hits, fields, strict=True) for net in logic.mux(hit, written[at], stored[at])
    ]
    return logic.named(data, f"{name}_bypassed", always=True)


def vendor_attributes(memory: Memory, family: Family | None) -> Attributes:
    """The memory's attributes as Yosys and Vivado spell them, and then as Quartus does.

    Yosys reads both spellings, but Vivado's first.
    """
    attributes = dict(memory.attributes)
    if family and (style := _ram_style(memory, family)):
        attributes = {"ram_style": style, **attributes}
    for ours, theirs in ("ram_style", "ramstyle"), ("rom_style", "romstyle"):
        words = [_QUARTUS_STYLES[style]] if (style := str(attributes.get(ours))) in _QUARTUS_STYLES else []
        # In a collision, Quartus may also spoil the bytes that are not written.
        is_whole = all(len(port.enables) == 1 for port in memory.writes)
        if ours == "ram_style" and attributes.get("no_rw_check") and is_whole:
            words.append("no_rw_check")
        if words:
            attributes.setdefault(theirs, ", ".join(words))
    return attributes


def _ram_style(memory: Memory, family: Family) -> str | None:
    """The kind of RAM that the area model chooses. None leaves the choice to synthesis."""
    depth = len(memory.contents)
    if family != ULTRASCALE_PLUS or depth <= _DEEPEST_LUT_RAM or len(memory.writes) != 1:
        return None
    if any(port.clock != memory.writes[0].clock for port in memory.reads):
        return None
    area = storage.memory(depth, memory.width, family)
    if area.urams and not any(memory.contents):  # UltraRAM starts as zeros
        return "ultra"
    return "block" if area.brams or area.urams else None
