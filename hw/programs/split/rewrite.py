"""The pass that splits a routine. It follows which rows are valid on a device, and fetches the others."""

import enum
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import TypeAlias

from tailrace.hw.programs.coprocessors.stencils.coprocessor import StencilKind
from tailrace.hw.programs.coprocessors.stencils.form import Reach
from tailrace.hw.programs.ir.offload import Offload
from tailrace.hw.programs.ir.rewrite import free_symbols, results_of, walk
from tailrace.hw.programs.ir.statements import (
    Allocate,
    Array,
    Block,
    Fold,
    If,
    Loop,
    Nest,
    Routine,
    Statement,
)
from tailrace.hw.programs.ir.values import Line, Value
from tailrace.hw.programs.passes.effects import effects
from tailrace.hw.programs.split import statements
from tailrace.hw.programs.split.distribution import Distribution
from tailrace.hw.programs.split.partition import Extent, Home, Partition, Rounds, Slabs, Span
from tailrace.hw.programs.split.shapes import Family
from tailrace.hw.programs.split.sharing import Need, Share
from tailrace.hw.programs.split.transfers import Halo, Slab, all_gather, exchange


class Valid(enum.IntEnum):
    """The rows of a distributed array that a device has."""

    OWN = 0
    HALO = 1
    WHOLE = 2


State: TypeAlias = dict[Value, Valid]
"""By the symbol with the array's address."""


def split(
    routine: Routine, devices: int, may_share: Callable[[Statement], bool], *, is_whole: bool
) -> Routine:
    """The routine for each of that many devices, or the same one if no statement can be shared.

    If it `is_whole`, it is tuned for all rows, so that each sum gets the order that it has on one device.
    """
    plan = Distribution(routine, devices, may_share)
    if not plan.shares:
        return routine
    rewriter = _Rewriter(plan, routine.body)
    state = {x.memory: Valid.WHOLE for x in routine.inputs if isinstance(x, Array) and plan.home(x.memory)}
    body = rewriter.block(routine.body, state)
    results = dict.fromkeys(x.memory for x in routine.outputs if isinstance(x, Array))
    gathered = [rewriter.distributed(x) for x in results if state.get(x, Valid.WHOLE) < Valid.WHOLE]
    known = {*free_symbols(routine.body), *plan.shapes.inputs}
    partition = Partition(
        devices=devices,
        shared=frozenset(plan.shares),
        slabs=tuple(dict.fromkeys(home.slabs for home in plan.homes.values())),
        extents=rewriter.extents(),
        stencils=tuple(rewriter.stencils.values()),
        spans=tuple(filter(None, rewriter.spans.values())),
        conditions=tuple(plan.shapes.conditions),
        gathered=tuple(home for _, home in gathered),
        registers=tuple(sorted(free_symbols(body) - known, key=lambda x: x.rank)),
    )
    return replace(
        routine,
        inputs=routine.inputs + partition.registers,
        body=body,
        outputs=(*routine.outputs, *(array for array, _ in gathered)),
        example=routine.example | partition.tuning(routine.example, is_whole=is_whole),
        partition=partition,
    )


class _Rewriter:
    """Each array has one depth of halo, the greatest that any statement needs, so one exchange serves all."""

    def __init__(self, plan: Distribution, body: Block) -> None:
        self._plan, self._aliases, self._family = plan, plan.shapes.aliases, plan.shapes.family
        self._needs = {x: plan.needs(x, plan.shares.get(x)) for x in self._leaves(body)}
        self._depths: dict[Family, Reach] = defaultdict(lambda: Reach(0, 0))
        for need in (need for own in self._needs.values() for need in own if need.halo):
            family = self._family(need.memory)
            self._depths[family] = Reach(*map(max, self._depths[family], need.halo or ()))
        self._least_rows: dict[Family, int] = {}
        self.stencils: dict[Statement, Rounds] = {}
        self.spans: dict[Statement, Span | None] = {}

    def distributed(self, memory: Value) -> tuple[Array, Home]:
        """The whole array at that address, and its home."""
        layout, home = self._plan.shapes.layout(memory), self._plan.home(memory)
        assert layout and home
        return layout, home

    def extents(self) -> tuple[Extent, ...]:
        """Of the arrays whose halos have been exchanged."""
        arrays = ((*self.distributed(family), least) for family, least in self._least_rows.items())
        return tuple(Extent(home, array.shape[home.axis], least) for array, home, least in arrays)

    def block(self, block: Block, state: State) -> Block:
        """Leaves the state as it is after the block."""
        new: list[Statement] = []
        for statement in block:
            if statement in self._needs:
                new += self._fetch(self._needs[statement], state, statement.origin)
                share = self._plan.shares.get(statement)
                new += self._shared(statement, share, state) if share else self._replicated(statement, state)
            elif isinstance(statement, If):
                new.append(self._branches(statement, state))
            else:
                assert isinstance(statement, Loop)
                new += self._loop(statement, state)
        return tuple(new)

    def _leaves(self, block: Block) -> Iterator[Statement]:
        """The statements that are shared or replicated as a whole."""
        shares = self._plan.shares
        for statement in block:
            if isinstance(statement, If):
                yield from self._leaves(statement.then + statement.otherwise)
            elif isinstance(statement, Loop) and any(
                x in shares and shares[x].row is not None for x in walk(statement.body)
            ):
                yield from self._leaves(statement.body)
            else:
                yield statement

    def _branches(self, statement: If, state: State) -> If:
        if_true, if_false = dict(state), dict(state)
        then, otherwise = self.block(statement.then, if_true), self.block(statement.otherwise, if_false)
        state |= {x: min(if_true[x], if_false[x]) for x in state}
        for merge in statement.merges:
            if merge.if_true in if_true:
                state[merge.result] = min(if_true[merge.if_true], if_false[merge.if_false])
        return replace(statement, then=then, otherwise=otherwise)

    def _loop(self, loop: Loop, state: State) -> list[Statement]:
        """What the loop reads and does not change is fetched before it."""
        written = effects(loop).writes
        inside = (need for x in self._leaves(loop.body) for need in self._needs[x] if need.row is None)
        steady = [x for x in inside if x.memory in state and not self._aliases.any_alias([x.memory], written)]
        before = self._fetch(steady, state, loop.origin)
        arrays = [carried for carried in loop.carried if carried.initial in state]
        state |= {carried.current: state[carried.initial] for carried in arrays}
        while True:
            after = dict(state)
            body = self.block(loop.body, after)
            after |= {carried.current: after[carried.next] for carried in arrays}
            if all(after[x] >= valid for x, valid in state.items()):
                break
            state |= {x: min(valid, after[x]) for x, valid in state.items()}
        state |= {carried.final: state.pop(carried.current) for carried in arrays}
        return [*before, replace(loop, body=body, overlaps=False)]

    def _fetch(self, needs: Iterable[Need], state: State, origin: Line | None) -> list[Statement]:
        new, halos = [], defaultdict[Slabs, list[Halo]](list)
        for need in sorted(needs, key=lambda need: (need.halo is not None, need.row is not None)):
            if state[need.memory] >= (Valid.HALO if need.halo else Valid.WHOLE):
                continue
            array, home = self.distributed(need.memory)
            slab = Slab.owned(array, home)
            if need.halo:
                depth = self._depths[self._family(need.memory)]
                halos[home.slabs].append(Halo(slab, *depth))
                self._require(need.memory, max(depth))
                state[need.memory] = Valid.HALO
                continue
            if need.row is None:
                state[need.memory] = Valid.WHOLE
            slab = slab if need.row is None else slab.only(need.row)
            new.append(all_gather(slab, self._plan.devices, home.slabs.is_split, origin))
        return new + [exchange(own, slabs.is_split, origin) for slabs, own in halos.items()]

    def _require(self, memory: Value, rows: int) -> None:
        family = self._family(memory)
        self._least_rows[family] = max(self._least_rows.get(family, 1), rows)

    def _replicated(self, statement: Statement, state: State) -> Block:
        """All devices store the right values, so no array loses a valid row."""
        uses = effects(statement).uses.intersection(state)
        for result in filter(self._plan.home, results_of(statement)):
            sources = (state[x] for x in uses if self._family(x) is self._family(result))
            state[result] = Valid.WHOLE if isinstance(statement, Allocate) else min([Valid.WHOLE, *sources])
        return (statement,)

    def _shared(self, statement: Statement, share: Share, state: State) -> Block:
        written: Iterable[Value] = effects(statement).writes
        match statement:
            case Nest():
                new = statements.own_points(statement, share, self._plan)
            case Fold():
                new = statements.own_terms(statement, share, self._plan)
            case Loop():
                new, self.spans[statement] = statements.own_elements(statement, share, self._plan)
            case Offload(kind=StencilKind() as kind):
                states = kind.stencil.states
                sources = kind.bound(statement, [each.source.array.memory for each in states])
                has_halos = all(state[source] is Valid.WHOLE for source in sources)
                new, self.stencils[statement] = statements.own_strip(statement, share, self._plan, has_halos)
                for source in sources:
                    self._require(source, sum(kind.stencil.reach[0]))
                written = kind.bound(statement, [each.target for each in states])
        state |= {x: Valid.OWN for x in state if self._aliases.any_alias([x], written)}
        return new
