"""A stencil's call for some of its time steps, on a strip of the grid's first axis."""

from collections.abc import Sequence
from dataclasses import replace

from tailrace.hw.programs.coprocessors.stencils.coprocessor import StencilKind
from tailrace.hw.programs.ir.offload import Offload
from tailrace.hw.programs.ir.rewrite import walk
from tailrace.hw.programs.ir.statements import Block
from tailrace.hw.programs.ir.values import Value, substitute, symbol


def stencil_kind(call: Offload) -> StencilKind:
    """Of a call that is known to be a stencil's."""
    assert isinstance(call.kind, StencilKind)
    return call.kind


def stencil_calls(block: Block) -> list[Offload]:
    """All in the block, at any depth."""
    return [x for x in walk(block) if isinstance(x, Offload) and isinstance(x.kind, StencilKind)]


def on_strip(
    call: Offload, rows: Sequence[Value], first: Value, count: Value, grids: Sequence[Value]
) -> Offload:
    """`count` steps from step `first`, between two `rows`, with each state read from one of the `grids`.

    Its body is still the whole loop, which is right for the model: that takes all rows and steps in one call.
    """
    kind = stencil_kind(call)
    stencil, given = kind.stencil, dict(zip(kind.symbols, call.work, strict=True))

    def argument(name: str, value: Value) -> Value:
        given[own := symbol(name, value.type)] = value
        return own

    addresses = {grid: argument("grid", grid) for grid in dict.fromkeys(grids)}
    moved = {
        state.source: state.source._replace(array=state.source.array._replace(memory=addresses[grid]))
        for state, grid in zip(stencil.states, grids, strict=True)
    }
    later = {stencil.step: stencil.step + argument("first_step", first)}
    strip = replace(
        stencil,
        count=argument("steps", count),
        strip=(argument("low", rows[0]), argument("high", rows[1])),
        sources=tuple(moved.get(source, source) for source in stencil.sources),
        states=tuple(state._replace(source=moved[state.source]) for state in stencil.states),
        tables={field: substitute(address, dict(later)) for field, address in stencil.tables.items()},
    )
    kind = StencilKind(strip)
    return replace(call, kind=kind, work=tuple(given[own] for own in kind.symbols))
