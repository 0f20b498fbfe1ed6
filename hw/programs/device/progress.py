"""Lets the host copy an array in and out while the device runs.

Loads wait for lines that the host has yet to bring, and a register says how far the result is final.
"""

from typing import Any

from amaranth.hdl import Module, Signal, Value, signed
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from tailrace.hw.fabric.delay import delay
from tailrace.hw.fabric.streams import held
from tailrace.hw.programs.device.plan import BURST_LINES, MemoryPlan
from tailrace.hw.programs.device.ports import ADDRESS_BITS

SETTINGS = data.StructLayout(
    dict.fromkeys(("loaded", "load_end", "store_start", "store_end", "sweeps"), ADDRESS_BITS)
)
"""All but the last are addresses of whole lines.

The host is still copying in from `loaded` up to `load_end`. The device writes the lines from `store_start` up
to `store_end` in ascending order, `sweeps` times over. With all at zero, nothing waits.
"""
PROGRESS = wiring.Signature({"settings": Out(SETTINGS), "stored": In(ADDRESS_BITS)})
"""The lines from `store_start` up to `stored` are final and in memory."""


def progress_members(plan: MemoryPlan) -> dict[str, wiring.Member]:
    """For the signature of each component between the registers and the buses."""
    return {"progress": In(PROGRESS)} if plan.overlaps else {}


def once_loaded(m: Module, bursts: Any, settings: Any, plan: MemoryPlan) -> Any:
    """The same read bursts, but each waits until the host has brought the lines that it may span."""
    loaded, end = (x[plan.offset_bits :] for x in (settings.loaded, settings.load_end))
    is_loading, last_safe = Signal(), Signal(signed(len(loaded) + 1), reset_less=True)
    m.d.sync += [is_loading.eq(loaded < end), last_safe.eq(loaded - BURST_LINES)]
    line = bursts.payload.addr[exact_log2(plan.dram.word_bytes) :]
    waits, passed = is_loading & (line > last_safe) & (line < end), bursts.signature.create(path=("loaded",))
    m.d.comb += [
        passed.valid.eq(bursts.valid & ~waits),
        passed.payload.eq(bursts.payload),
        bursts.ready.eq(passed.ready & ~waits),
    ]
    return passed


def publish(m: Module, progress: Any, store: Any, acknowledged: Signal, plan: MemoryPlan) -> None:
    """Drives `stored`, from the lines that are written and the stamp of the first that is not yet in memory.

    In the last sweep it notes the latest line, and publishes that once all writes up to then have ended.
    """
    settings, low = progress.settings, plan.offset_bits
    line = delay(m, store.payload.line, 1, name="watched")
    is_inside, descends, is_last_sweep, has_line = Signal(), Signal(), Signal(), Signal()
    latest = held(m, line, is_inside, name="latest", reset=True)
    sweep, issued = Signal(ADDRESS_BITS, init=1), Signal.like(acknowledged, name="issued")
    m.d.sync += [
        is_inside.eq(
            store.valid
            & _is_between(store.payload.line, settings.store_start[low:], settings.store_end[low:])
        ),
        descends.eq(is_inside & (line < latest)),
        sweep.eq(sweep + descends),
        is_last_sweep.eq(sweep == settings.sweeps),
        issued.eq(issued + store.valid),
    ]
    noted, stamp = held(m, latest, ~has_line, name="noted"), held(m, issued, ~has_line, name="noted_stamp")
    with m.If(~has_line):
        m.d.sync += has_line.eq(is_last_sweep)
    with m.Elif(~(acknowledged - stamp)[len(stamp) - 1]):
        m.d.sync += [has_line.eq(0), progress.stored[low:].eq(noted)]


def _is_between(x: Value, start: Value, end: Value) -> Value:
    return (x >= start) & (x < end)
