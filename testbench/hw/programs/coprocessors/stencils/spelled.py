"""A stencil's normal form as plain loops, so that the model can judge what was recognised."""

from dataclasses import replace

from tailrace.hw.programs.ir.offload import Offload
from tailrace.hw.programs.ir.rewrite import copied, substituted, with_blocks
from tailrace.hw.programs.ir.statements import Allocate, Array, Axis, Load, Loop, Nest, Store
from tailrace.hw.programs.ir.values import ADDRESS, TRUE, fitted, substitute, symbol
from tailrace.hw.programs.passes.facts import conjunction


def spelled_out(routine):
    """With each `Offload` replaced. It takes one more step, which is not active."""

    def block(statements):
        for statement in statements:
            if isinstance(statement, Offload):
                kind = statement.kind
                yield from substituted(
                    _loops(kind.stencil), dict(zip(kind.symbols, statement.work, strict=True))
                )
            else:
                yield with_blocks(statement, block)

    return replace(routine, body=tuple(block(routine.body)))


def _loops(stencil):
    cell, fields = stencil.coordinates, [*stencil.streamed, *(x for stage in stencil.stages for x in stage)]
    grids = {x: Array.contiguous(symbol("grid", ADDRESS), x.type, stencil.extents) for x in fields}
    is_active = stencil.step < stencil.count

    def everywhere(*body):
        return copied((Nest(tuple(map(Axis, cell, stencil.extents)), body),), {})[0]

    def inside(array, indices):
        return conjunction((x >= 0) & (x < length) for x, length in zip(indices, array.shape, strict=True))

    def moved(source, source_indices, target, target_indices):
        element = symbol("element", source.element)
        when = inside(source, source_indices) & inside(target, target_indices)
        return everywhere(
            Load(element, source, source_indices, when), Store(target, target_indices, element, when)
        )

    def computed(field, value):
        loads, known = [], {}
        for name, (read, offset) in stencil.taps_of([value]).items():
            if read is stencil.active:
                known[name] = is_active
            elif read in stencil.tables:
                loads.append(Load(name, Array(stencil.tables[read], read.type, (), ()), (), is_active))
            else:
                along = zip(cell, offset, stencil.extents, stencil.is_periodic, strict=True)
                indices = tuple((x + d) % n if is_ring else x + d for x, d, n, is_ring in along)
                loads.append(Load(name, grids[read], indices, inside(grids[read], indices)))
        return everywhere(
            *loads, Store(grids[field], cell, fitted(substitute(value, known), field.type), TRUE)
        )

    step = [computed(field, value) for stage in stencil.stages for field, value in stage.items()]
    step += [moved(grids[state.result], cell, grids[state.source.field], cell) for state in stencil.states]
    steps = Loop(stencil.step, stencil.count + 1, tuple(step))
    return (
        *map(Allocate, grids.values()),
        *(moved(array, indices, grids[field], cell) for field, array, indices in stencil.sources),
        *(computed(field, value) for field, value in stencil.generated.items()),
        *copied((steps,), {}),
        *(
            moved(grids[field], cell, array._replace(memory=target), indices)
            for (field, array, indices), _, target, _ in stencil.states
        ),
    )
