"""Hand-made hardware in an engine, between load ports that feed it and store ports that take its words."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from amaranth import hdl
from amaranth.hdl import Cat, Const, ResetInserter, Signal

from tailrace.hw.fabric.core import layout_of
from tailrace.hw.fabric.elastic import Buffer
from tailrace.hw.fabric.streams import moves, through
from tailrace.hw.programs.device.ports import ADDRESS_BITS
from tailrace.hw.programs.ir.values import TRUE, Value
from tailrace.hw.programs.machine.pool import Credits, Pool
from tailrace.hw.programs.machine.section import steady
from tailrace.hw.programs.machine.signals import any_of, flag, latch, load
from tailrace.hw.programs.machine.steps import Stream, Transfer
from tailrace.hw.programs.schedule.stages import Access


def attach(pool: Pool, calls: Sequence[tuple[Stream, hdl.Value]]) -> hdl.Value:
    """One attachment for all its calls, each with the pulse that starts it. Gives the pulse that ends any."""
    m, port_of, first = pool.m, pool.design.port_of, calls[0][0]
    name, go = first.attachment.name, any_of([go for _, go in calls])
    done = Signal(name=f"{name}_done")
    running = latch(m, f"{name}_running", set=go, clear=done)
    core: Any = first.attachment.core()
    m.submodules += ResetInserter(~running)(core)

    def counter(label: str, initial: list[Value], step: int, when: hdl.Value) -> Signal:
        count = Signal(ADDRESS_BITS, name=f"{name}_{label}", reset_less=True)
        starts = [(start, steady(pool, value)) for (_, start), value in zip(calls, initial, strict=True)]
        return load(m, count, *starts, (when, count + step))

    def countdown(label: str, transfers: list[Transfer], when: hdl.Value) -> tuple[hdl.Value, hdl.Value]:
        """Whether any word is left, and whether only one is."""
        left = counter(label, [transfer.count for transfer in transfers], -1, when)
        return running & left.any(), left == 1

    def reader(transfers: list[Transfer], at: int, when: hdl.Value, word: hdl.Value) -> Any:
        access = transfers[0].accesses[at]
        address = counter("address", [transfer.starts[at] for transfer in transfers], access.bytes, when)
        return partial(_read, access, address, word)

    sources, targets = [call.sources for call, _ in calls], [call.targets for call, _ in calls]
    requests, takes = Signal(name=f"{name}_requests"), Signal(name=f"{name}_takes")
    has_requests, _ = countdown("unrequested", sources, requests)
    has_inputs, is_last = countdown("untaken", sources, takes)
    credits = Credits(m, name, pool.design.depth, taken=requests, freed=flag(m, f"{name}_took", takes))
    m.submodules += ResetInserter(~running)(inputs := Buffer(core.i.payload.shape()))
    responses = [pool.load_ports[port_of[access]].response for access in sources[0].accesses]
    m.d.comb += [
        requests.eq(has_requests & credits.room),
        inputs.i.valid.eq(Cat(running, [response.valid for response in responses]).all()),
        inputs.i.payload.last.eq(is_last),
        takes.eq(moves(inputs.i)),
        core.i.valid.eq(inputs.o.valid),
        core.i.payload.eq(inputs.o.payload),
        inputs.o.ready.eq(core.i.ready),
    ]
    for at, (access, (field, _)) in enumerate(zip(sources[0].accesses, layout_of(core.i), strict=True)):
        pool.request(port_of[access], requests, access, reader(sources, at, requests, Const(0)))
        pool.takers[port_of[access]].append(takes)
        m.d.comb += inputs.i.payload.data[field].eq(responses[at].payload)

    outputs = through(
        m,
        core.o,
        **{f"{name}_outputs{len(pool.running)}": ResetInserter(~running)(Buffer(core.o.payload.shape()))},
    )
    stores = Signal(name=f"{name}_stores")
    has_outputs, _ = countdown("unstored", targets, stores)
    # Words beyond the last that is wanted are dropped, so that the inputs can drain.
    m.d.comb += [outputs.ready.eq(pool.store_room), stores.eq(moves(outputs) & has_outputs)]
    for at, (access, (field, _)) in enumerate(zip(targets[0].accesses, layout_of(core.o), strict=True)):
        pool.store(port_of[access], stores, access, reader(targets, at, stores, outputs.payload.data[field]))
        pool.store_credits[port_of[access]].drive(stores)
    m.d.sync += done.eq(running & ~done & ~has_inputs & ~has_outputs)
    pool.running.append(running)
    pool.progress.drive(takes | stores)
    return done


def _read(access: Access, address: hdl.Value, word: hdl.Value, value: Value) -> hdl.Value:
    """The signal behind one of the placeholders in an access of a `Transfer`."""
    return Const(1) if value is TRUE else address if value is access.address else word
