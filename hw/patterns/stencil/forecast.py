"""A stencil engine's estimated cycles and area, without simulation or synthesis."""

from tailrace.cores.graph.area import datapath_area
from tailrace.cores.graph.storage import Area, delay_line, multiplexer
from tailrace.hw.fabric.area import queue
from tailrace.hw.fabric.bursts import BURST_BITS, read_depth
from tailrace.hw.fabric.link.area import links_area
from tailrace.hw.fabric.link.plan import FRAME_WORDS
from tailrace.hw.patterns.stencil import header
from tailrace.hw.patterns.stencil.engine import BLOCK_DEPTH, BUFFER_LATENCY, WALKER_LATENCY, Engine
from tailrace.hw.patterns.stencil.router import OUTBOX_DEPTH
from tailrace.hw.patterns.stencil.tiling import GridTile, Tiling

# Cycles through the registers and queues on the way, beyond the latency of the memory or the cable.
_TO_HOST, _FROM_MEMORY, _TO_MEMORY, _OVER_LINK = 6, 7, 11, 20


def cycles(tiling: Tiling, *, latency: int = 0, rate: float = 1) -> int:
    """Cycles from the first word in to the last word out, if the host never stalls.

    A cable takes `latency` cycles, and carries `rate` words a cycle. All devices wait for the slowest.
    """
    engine, tiles = tiling.engine, tiling.tiles
    extra, dram = engine.gear.beats - 1, engine.memory.latency
    sweep = max(tile.header.fed for tile in tiles) + engine.flight
    exchange = max(tile.header.fed + _ending(tile, latency, rate) for tile in tiles) + engine.flight
    exchange = max(exchange, max(tile.header.fed for tile in tiles) / engine.memory.rate)
    loading = max(tile.header.loaded for tile in tiles) * extra
    unloading = max(tile.header.replies for tile in tiles) * extra
    geared = loading + unloading if tiling.passes > 1 else max(loading, unloading)
    between = exchange + dram + _TO_MEMORY + dram + _FROM_MEMORY
    return round(
        engine.header_words * engine.gear.beats + geared + (tiling.passes - 1) * between + sweep + _TO_HOST
    )


def _ending(tile: GridTile, latency: int, rate: float) -> float:
    """The cycles of a pass beyond its sweep: to write the last burst, and to send the last halo."""
    engine, rows, columns, burst = tile.tiling.engine, tile.rows, tile.columns, 1 << BURST_BITS
    halo = (rows.before + rows.after) * columns.framed
    if not engine.links:
        return halo + burst
    # Whole rows come faster than a link takes them.
    each = engine.links.channels[0].words_an_element * (1 + 1 / FRAME_WORDS) / rate
    hops = bool(halo) + bool(columns.before or columns.after)
    return halo * (each - 1) + max(hops * (latency + _OVER_LINK), burst)


def lane_area(engine: Engine) -> Area:
    """One lane's area, estimated from its netlist. The LUTs may be off by a quarter."""
    return datapath_area(engine.staging) + Area(ffs=engine.cell.size)


def area(engine: Engine, lane: Area) -> Area:
    """The area of one device, from that of one lane."""
    ultra = engine.ultra_stages
    buffers = engine.line_buffer(ultra=True) * ultra + engine.line_buffer(ultra=False) * (
        engine.chain - ultra
    )
    stages = (lane * engine.lanes + _stage(engine)) * engine.chain
    return stages + buffers + _control(engine) + links_area(engine.links, engine.timing.family)


def _stage(engine: Engine) -> Area:
    """The area of a stage without its lanes and its line buffer."""
    arriving = BUFFER_LATENCY * engine.item.size + (BUFFER_LATENCY - 1) * engine.lines.size
    window = (2 * engine.radius + 1) * engine.reach * engine.word.size
    beside = delay_line(engine.staging.latency, engine.item.size - engine.word.size, engine.timing.family)
    return beside + Area(luts=engine.lanes, ffs=arriving + window + engine.settings.size)


def _control(engine: Engine) -> Area:
    family, word, routed = engine.timing.family, engine.word.size, engine.routed.size
    run = engine.address_bits + BURST_BITS
    stripe = word // engine.stripes
    banks = queue(BLOCK_DEPTH, stripe, family) + queue(BLOCK_DEPTH, run, family)
    banks += queue(read_depth(engine.memory), stripe, family)
    outboxes = queue(OUTBOX_DEPTH, engine.packet.size, family) * len(engine.sides)
    queues = (
        queue(engine.queue_depth, routed, family)
        + queue(2, routed, family)
        + queue(OUTBOX_DEPTH, word, family)
    )
    choices = multiplexer(len(engine.sides) + 1, routed, family) + multiplexer(3, word, family)
    words = delay_line(WALKER_LATENCY, word, family) * 2 + Area(ffs=routed)
    # Each field of the header is held, and counted down or compared about twice.
    counters = Area(luts=header.LAYOUT.size * 2, ffs=header.LAYOUT.size * 2)
    return sum((outboxes, queues, choices, words, counters), banks * int(engine.stripes))
