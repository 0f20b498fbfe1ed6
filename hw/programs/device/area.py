"""What a device takes of its part, all but the engine, predicted without synthesis."""

from amaranth.utils import ceil_log2, exact_log2

from tailrace.cores.graph.storage import Area, memory, multiplexer
from tailrace.hw.fabric.area import queue
from tailrace.hw.programs.device.clients import RESPONSES, buffered_lines
from tailrace.hw.programs.device.master import STAMP_BITS, window_bits
from tailrace.hw.programs.device.plan import MemoryPlan
from tailrace.hw.programs.device.ports import ADDRESS_BITS, EnginePorts, LoadPort, StorePort
from tailrace.hw.programs.device.registers import BASE, REPORTS


def memory_area(ports: EnginePorts, plan: MemoryPlan) -> Area:
    """Of a `ProgramTop` without its engine: the ports, the cache, the AXI manager and the registers."""
    total = _cache(plan) + _sharing(ports, plan) + _registers(ports, plan)
    return sum((port_area(port, plan) for port in ports.loads_and_stores), total)


def port_area(port: LoadPort | StorePort, plan: MemoryPlan) -> Area:
    """Of one port, without its share of the arbiter and of the multiplexers behind it."""
    if isinstance(port, StorePort):
        return _store(port, plan)
    return _coalescing_load(port, plan) if port.coalesce else _element_load(port, plan)


def _element_load(port: LoadPort, plan: MemoryPlan) -> Area:
    return _ring(port.depth, ADDRESS_BITS + 1, plan) + queue(port.depth, port.width, plan.family)


def _coalescing_load(port: LoadPort, plan: MemoryPlan) -> Area:
    family, lines = plan.family, buffered_lines(port, plan)
    return (
        _ring(port.depth, plan.line_address_bits, plan)
        + queue(port.depth, 1 + plan.offset_bits - exact_log2(port.granule), family)
        + memory(lines, plan.line_bits, family, is_clocked=lines > plan.lut_ram_depth)
        + _aligner(port.granule, port.width, plan)
        + queue(RESPONSES, port.width, family)
        + Area(luts=40, ffs=plan.line_address_bits + 4 * ceil_log2(lines))
    )


def _store(port: StorePort, plan: MemoryPlan) -> Area:
    line = Area(luts=2 * plan.line_bytes + 20, ffs=9 * plan.line_bytes + 2 * plan.line_address_bits)
    return (
        _ring(port.depth, ADDRESS_BITS + port.width * 9 // 8, plan) + queue(port.depth, 2, plan.family) + line
    )


def _ring(depth: int, width: int, plan: MemoryPlan) -> Area:
    counters = 3 * ceil_log2(depth)
    return memory(depth, width, plan.family) + Area(luts=counters, ffs=counters + plan.ram_registers * width)


def _aligner(granule: int, width: int, plan: MemoryPlan) -> Area:
    """A choice of the `width` bits, and then of their low half, of its low half, and so on."""
    folds = multiplexer(2, width - 8 * granule, plan.family)
    return multiplexer(plan.line_bits // width, width, plan.family) + folds


def _cache(plan: MemoryPlan) -> Area:
    family, address, word = plan.family, plan.line_address_bits, 9 * plan.line_bytes
    return (
        memory(plan.lines, word, family)  # a byte with an enable of its own takes nine bits
        + memory(plan.lines, address - plan.index_bits + 1, family)
        + memory(plan.stamp_slots, STAMP_BITS, family)
        + memory(plan.in_flight, word, family)
        + queue(plan.in_flight, plan.index_bits + plan.offset_bits + 6, family)
        + queue(plan.in_flight, address + window_bits(plan) + 2, family)
        + queue(plan.depth, 3, family)
        + queue(plan.lut_ram_depth, word + address, family)
        + Area(luts=word + 800, ffs=3 * word + 800)
    )


def _sharing(ports: EnginePorts, plan: MemoryPlan) -> Area:
    """The arbiters, the multiplexers behind them, and the aligner of the ports that take elements."""
    family, elements = plan.family, [port for port in ports.loads if not port.coalesce]
    total = (
        multiplexer(max(len(ports.loads), 1), ADDRESS_BITS, family)
        + multiplexer(max(len(ports.stores), 1), 9 * plan.line_bytes + plan.line_address_bits, family)
        + Area(luts=8, ffs=1) * len(ports.loads_and_stores)
    )
    if elements:
        total += _aligner(min(port.granule for port in elements), max(port.width for port in elements), plan)
    return total


def _registers(ports: EnginePorts, plan: MemoryPlan) -> Area:
    own, bits = BASE.width + sum(report.width for report in REPORTS), sum(ports.registers)
    return Area(luts=2 * own + bits / 6, ffs=own + bits + 300)
