"""What a device takes of its part, all but the engine, predicted without synthesis."""

from amaranth.utils import ceil_log2, exact_log2

from tailrace.cores.graph.storage import Area, memory, multiplexer
from tailrace.hw.fabric.area import fifo_area, queue
from tailrace.hw.programs.device.gathers import address_layout, sector_port, step_layout
from tailrace.hw.programs.device.loads import RESPONSES, buffered_lines
from tailrace.hw.programs.device.master import STAMP_BITS, window_bits
from tailrace.hw.programs.device.plan import MemoryPlan
from tailrace.hw.programs.device.ports import ADDRESS_BITS, EnginePorts, LoadPort, StorePort
from tailrace.hw.programs.device.registers import BASES, REPORTS
from tailrace.hw.programs.device.shifters import BITS_A_STAGE
from tailrace.hw.programs.device.stores import request_layout

_PROGRESS = Area(luts=300, ffs=350)
"""The registers, comparisons and counters that let copies overlap a run."""


def memory_area(ports: EnginePorts, plan: MemoryPlan) -> Area:
    """Of a `ProgramTop` without its engine: the ports, the cache, the AXI manager and the registers."""
    total = _cache(plan.serving(ports)) + _sharing(ports, plan) + _registers(ports, plan)
    total += _PROGRESS * plan.overlaps
    return sum((port_area(port, plan) for port in ports.loads_and_stores), total)


def port_area(port: LoadPort | StorePort, plan: MemoryPlan) -> Area:
    """Of one port, without its share of the arbiter and of the multiplexers behind it."""
    if isinstance(port, StorePort):
        return _store(port, plan)
    if port.lanes > 1:
        return _gather(port, plan)
    return _coalescing_load(port, plan) if port.coalesce else _element_load(port, plan)


def _gather(port: LoadPort, plan: MemoryPlan) -> Area:
    family, sectors, address, bits = (
        plan.family,
        plan.window_sectors,
        address_layout(port, plan),
        8 * plan.sector_bytes,
    )
    aligner = multiplexer(bits // port.width, port.width, family) + multiplexer(
        2, port.width - 8 * port.granule, family
    )
    lane = (
        memory(sectors, bits, family)
        + memory(sectors, address["tag"].width, family, is_clocked=False)
        + multiplexer(sectors, 1, family)
        + aligner
        + Area(luts=port.width + 3 * address.size, ffs=port.width + 3 * address.size)
    )
    return (
        lane * port.lanes
        + _element_load(sector_port(port, plan), plan)
        + queue(port.depth, address.size * port.lanes, family)
        + queue(port.depth, step_layout(port, plan).size, family)
        + queue(RESPONSES, port.width * port.lanes, family)
        + aligner
        + Area(luts=sectors + 40, ffs=sectors + bits + ADDRESS_BITS)
    )


def _element_load(port: LoadPort, plan: MemoryPlan) -> Area:
    return _ring(port.depth, ADDRESS_BITS + 1, plan) + queue(port.depth, port.width, plan.family)


def _coalescing_load(port: LoadPort, plan: MemoryPlan) -> Area:
    family, lines = plan.family, buffered_lines(port, plan)
    return (
        _ring(port.depth, plan.line_address_bits, plan)
        + queue(port.depth, 1 + plan.offset_bits - exact_log2(port.granule), family)
        + memory(lines, plan.line_bits, family, is_clocked=lines > plan.lut_ram_depth)
        + (_straddler(port, plan) if port.straddles else _aligner(port.granule, port.width, plan))
        + Area(luts=120, ffs=5 * plan.line_address_bits) * port.repeats
        + queue(RESPONSES, port.width, family)
        + Area(luts=40, ffs=plan.line_address_bits + 4 * ceil_log2(lines))
    )


def _straddler(port: LoadPort, plan: MemoryPlan) -> Area:
    """What splits requests, joins two lines and rotates them."""
    bits, places = 8 * port.granule, plan.offset_bits - exact_log2(port.granule)
    total = queue(port.depth, ADDRESS_BITS + 4, plan.family) + Area(luts=100, ffs=5 * ADDRESS_BITS)
    total += Area(luts=plan.line_bits + 2 * (1 << places), ffs=3 * plan.line_bits)
    for left in range(places, 0, -BITS_A_STAGE):
        moves = min(left, BITS_A_STAGE)
        width = min(port.width + ((1 << left - moves) - 1) * bits, plan.line_bits)
        total += _shifter(moves, width, plan)
    return total


def _shifter(distance_bits: int, width: int, plan: MemoryPlan) -> Area:
    stages = -(-distance_bits // BITS_A_STAGE)
    return Area(luts=width * (stages if plan.family.lut_inputs > 4 else distance_bits), ffs=width * stages)


def _store(port: StorePort, plan: MemoryPlan) -> Area:
    request, granules = request_layout(port, plan), plan.line_bytes // (port.granule or 1)
    total = _ring(port.depth, request.size, plan) + queue(port.depth, 3, plan.family)
    total += Area(luts=2 * granules + 20, ffs=plan.line_bits + granules + 2 * plan.line_address_bits)
    if port.straddles:
        spills = request["spills"].width
        total += _shifter(exact_log2(spills), port.width + 2 * spills, plan)
        total += Area(luts=port.width + 3 * plan.line_address_bits + 2 * granules, ffs=3 * ADDRESS_BITS)
    return total


def _ring(depth: int, width: int, plan: MemoryPlan) -> Area:
    counters = 3 * ceil_log2(depth)
    return memory(depth, width, plan.family) + Area(luts=counters, ffs=counters + plan.ram_registers * width)


def _aligner(granule: int, width: int, plan: MemoryPlan) -> Area:
    """A choice of the `width` bits, and then of their low half, of its low half, and so on."""
    folds = multiplexer(2, width - 8 * granule, plan.family)
    return multiplexer(plan.line_bits // width, width, plan.family) + folds


def _cache(plan: MemoryPlan) -> Area:
    family, address, word, banks = plan.family, plan.line_address_bits, 9 * plan.line_bytes, plan.dram.banks
    return (
        memory(plan.lines, word, family)  # a byte with an enable of its own takes nine bits
        + memory(plan.lines, address - plan.index_bits + 1, family)
        + memory(plan.stamp_slots, STAMP_BITS, family)
        + memory(plan.in_flight, word, family)
        + queue(plan.in_flight, plan.index_bits + plan.offset_bits + 6, family)
        + queue(plan.in_flight, address + window_bits(plan) + 2, family)
        + (queue(plan.depth, 3, family) + Area(luts=250, ffs=300)) * banks
        + queue(plan.lut_ram_depth, word // banks + address, family) * banks
        + (fifo_area(plan.queued_words, plan.dram.word_bits, family) * banks if plan.queued_words else Area())
        + Area(luts=word + 550, ffs=3 * word + 500)
    )


def _sharing(ports: EnginePorts, plan: MemoryPlan) -> Area:
    """The arbiters, the multiplexers behind them, and the aligner of the ports that take elements."""
    family, elements = plan.family, [sector_port(port, plan) for port in ports.loads if not port.coalesce]
    total = (
        multiplexer(max(len(ports.loads), 1), ADDRESS_BITS, family)
        + multiplexer(max(len(ports.stores), 1), 9 * plan.line_bytes + plan.line_address_bits, family)
        + Area(luts=8, ffs=1) * len(ports.loads_and_stores)
    )
    if elements:
        total += _aligner(min(port.granule for port in elements), max(port.width for port in elements), plan)
    return total


def _registers(ports: EnginePorts, plan: MemoryPlan) -> Area:
    own, bits = (
        plan.dram.banks * BASES[0].width + sum(report.width for report in REPORTS),
        sum(ports.registers),
    )
    return Area(luts=2 * own + bits / 6, ffs=own + bits + 300)
