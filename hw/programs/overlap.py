"""Which array the host can copy while a call runs, and which part of it a device needs at all.

That is a grid which one call of the stencil coprocessor updates in place, and which nothing else touches. The
first pass then reads it in order, and the last one writes it in order.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from tailrace.hw.programs.coprocessors.router.coprocessor import RouterKind
from tailrace.hw.programs.coprocessors.stencils.coprocessor import StencilCoprocessor, bytes_a_cycle
from tailrace.hw.programs.device.ports import ADDRESS_BITS
from tailrace.hw.programs.device.registers import overlap_registers
from tailrace.hw.programs.hosted import LINK_BYTES
from tailrace.hw.programs.ir.offload import Offload
from tailrace.hw.programs.ir.rewrite import blocks_of
from tailrace.hw.programs.ir.statements import (
    Array,
    Block,
    Check,
    Fold,
    If,
    Load,
    Loop,
    Nest,
    Statement,
    Store,
)
from tailrace.hw.programs.ir.values import Value
from tailrace.hw.programs.link import Linked
from tailrace.hw.programs.loops.estimates import Sizes
from tailrace.hw.programs.machine.design import Design


@dataclass(frozen=True, kw_only=True)
class Overlap:
    """One device's part in one call. The ranges are of byte addresses, in the banks taken together.

    Of the `grid`, the device reads only the rows in `read`, and its results are those in `written`. If the
    host also writes the `registers`, it may copy `loading` in after the start, and `fetching` out before the
    end. `hidden_bytes` predicts how much of the copying then costs no time.
    """

    grid: range
    read: range
    written: range
    loading: range
    fetching: range
    registers: dict[int, int]
    hidden_bytes: int
    end: int | None = None
    """Where all results end, if none lies on the heap."""

    @property
    def loaded_bytes(self) -> int:
        """Those that are copied in during the run."""
        return len(self.read) if self.loading else 0

    @property
    def unused_bytes(self) -> int:
        """Of the grid, which need not be copied in, or need not be copied out."""
        return 2 * len(self.grid) - len(self.read) - len(self.written)


class _Run(NamedTuple):
    """A statement that may run, what is known there, and how often it runs if that is known."""

    statement: Statement
    sizes: Sizes
    turns: int | None


def overlap(design: Design, linked: Linked, known: Mapping[Value, int]) -> Overlap | None:
    """For a run with those integers in its registers; None if it has no such grid."""
    if not design.memory.overlaps:
        return None
    rounds = {stencil.rounds for stencil in linked.partition.stencils} if linked.partition else set()
    run = list(_runs(linked.body, Sizes(known), rounds, 1))
    calls = [x for x in run if isinstance(x.statement, Offload) and x.statement.kind != RouterKind()]
    if len(calls) != 1 or not all(isinstance(x.statement, Offload | Load | Store | Check) for x in run):
        return None
    ((call, sizes, sweeps),) = calls
    assert isinstance(call, Offload)
    stencils = (x for x in design.coprocessors if isinstance(x, StencilCoprocessor) and x.kind is call.kind)
    if not sweeps or not (coprocessor := next(stencils, None)):
        return None
    kind, inputs = coprocessor.kind, {known[x.memory]: x for x in linked.inputs if isinstance(x, Array)}
    # An exchange outside the stencil's rounds is for some other statement, so those are enough to look at.
    others = [own.number(x.array.memory) for x, own, _ in run if isinstance(x, Load | Store)]
    results = [sizes.number(x.memory) for x in linked.outputs if isinstance(x, Array)]
    heap_start = known[linked.registers[-2]] if inputs.keys() >= set(results) else None
    for source, _, target, _ in reversed(kind.stencil.states):
        start, last = map(sizes.number, kind.bound(call, (source.array.memory, target)))
        if start == last and start in inputs and source.indices == kind.stencil.coordinates:
            rows, *lengths = map(sizes.count, inputs[start].shape)
            pitch = inputs[start].element_bytes * math.prod(lengths)
            grid = range(start, start + rows * pitch)
            if all(address is not None and address not in grid for address in others):
                return replace(_of_grid(design, coprocessor, calls[0], grid, pitch), end=heap_start)
    return None


def _of_grid(design: Design, coprocessor: StencilCoprocessor, run: _Run, grid: range, pitch: int) -> Overlap:
    """For that run of its call, on a grid with rows of `pitch` bytes."""
    call, sizes, sweeps = run
    assert isinstance(call, Offload) and sweeps
    tiling, memory = coprocessor.plan.tiling, design.memory
    stencil, line = tiling.stencil, memory.line_bytes

    def between(rows: tuple[Value, Value]) -> range:
        low, high = ((sizes.number(x) or 0) * pitch for x in coprocessor.kind.bound(call, rows))
        return grid[low:high]

    written = between(stencil.strip) if stencil.strip else grid
    read = between(tiling.visited) if stencil.strip and not stencil.is_periodic[0] else grid
    loading = range(read.start // line * line, -(-read.stop // line) * line)
    fetching = range(-(-written.start // line) * line, written.stop // line * line)
    # The host's words would only take the device's turns at a memory that has none to spare.
    has_bandwidth = bytes_a_cycle(stencil, coprocessor.size.lanes) <= line
    if not (has_bandwidth and sizes.number(*coprocessor.kind.bound(call, [tiling.is_in_order]))):
        loading = fetching = range(0)
    if len(fetching) < 2 * line:  # a sweep shows by the step back to its first line
        fetching = range(0)
    settings = loading.start, loading.stop, fetching.start, fetching.stop, sweeps
    own = zip(overlap_registers(design.ports), settings, strict=False)
    # A pass hides as much of the copy as the host can do in its time.
    pace = min(LINK_BYTES / (coprocessor.size.lanes * stencil.states[-1].source.array.element_bytes), 1)
    return Overlap(
        grid=grid,
        read=read,
        written=written,
        loading=loading,
        fetching=fetching,
        registers={register.address: value for register, value in own},
        hidden_bytes=round(pace * (min(len(loading), len(read)) + len(fetching))),
    )


def _runs(block: Block, sizes: Sizes, rounds: set[Value], turns: int | None) -> Iterator[_Run]:
    """Of the innermost statements. In a loop of `rounds` between exchanges, the variables are the first's."""
    for statement in block:
        if isinstance(statement, If):
            truth = sizes.number(statement.condition)
            for body in [statement.then] * (truth != 0) + [statement.otherwise] * (truth != 1):
                yield from _runs(body, sizes, rounds, None if truth is None else turns)
        elif isinstance(statement, Loop) and statement.count in rounds and turns:
            first = sizes.given({each.current: sizes.number(each.initial) for each in statement.carried})
            count = sizes.number(statement.count) or 0
            yield from _runs(statement.body, first, rounds, count if count < 1 << ADDRESS_BITS else None)
        elif isinstance(statement, Loop | Nest | Fold):
            for body in blocks_of(statement):
                yield from _runs(body, sizes, rounds, None)
        else:
            yield _Run(statement, sizes, turns)
