"""The shape of loop nest that becomes one pipeline, and the ways to rearrange one."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from itertools import dropwhile
from operator import and_, mul
from typing import Any

from tailrace.hw.programs.ir.rewrite import defined_in, substituted, values_in, with_blocks
from tailrace.hw.programs.ir.statements import (
    Axis,
    Block,
    Carried,
    Check,
    Fold,
    Load,
    Loop,
    Nest,
    Reduction,
    Statement,
    Store,
)
from tailrace.hw.programs.ir.values import (
    ADDRESS,
    BOOL,
    FALSE,
    TRUE,
    Integer,
    Line,
    Value,
    as_value,
    bracketed,
    linear,
    postorder,
    select,
    substitute,
    symbol,
    terms_of,
    within,
)
from tailrace.hw.programs.loops.addresses import Position, at_position, position
from tailrace.hw.programs.passes.pipelines import is_straight

ENDLESS = as_value(2**63)
"""The count of a loop that only its condition ends."""

PARTS = ("before", "body", "after")


@dataclass(frozen=True, eq=False)
class Space:
    """At each point of the `outer` axes, in any order: `before`, `body` at each `inner` point, and `after`.

    All three are straight-line code. The inner axes are a `Fold`'s with its `reductions`, or one `Loop`'s
    with its `carried` variables and `stop`. Without inner axes, all is in `after`.
    """

    outer: tuple[Axis, ...] = ()
    before: Block = ()
    inner: tuple[Axis, ...] = ()
    body: Block = ()
    reductions: tuple[Reduction, ...] = ()
    carried: tuple[Carried, ...] = ()
    stop: Value = FALSE
    after: Block = ()
    origin: Line | None = None
    has_ended: Value = FALSE  # the variable that `speculative` adds
    sizes: Mapping[Value, Value] = field(default_factory=dict)  # the `_reach` in each memory

    @property
    def statements(self) -> Block:
        """All three parts."""
        return self.before + self.body + self.after

    @cached_property
    def varying(self) -> set[Value]:
        """The symbols that it defines."""
        own = [(r.result, r.left, r.right) for r in self.reductions] + [
            (c.current, c.final) for c in self.carried
        ]
        indices = (axis.index for axis in self.outer + self.inner)
        return {*indices, *defined_in(self.statements), *values_in(own)}

    @cached_property
    def loaded(self) -> set[Value]:
        """The symbols that its loads define."""
        return set(self._loads)

    @cached_property
    def only_begins(self) -> bool:
        """Whether `before` serves only to give the inner loop's variables their first values."""
        later = (
            self.body,
            self.after,
            self.reductions,
            [carried.next for carried in self.carried],
            self.stop,
        )
        used = {symbol for value in values_in(later) for symbol in value.symbols}
        return used.isdisjoint(defined_in(self.before))

    @cached_property
    def positions(self) -> dict[Load | Store, Position]:
        """Of each access."""
        indices = [axis.index for axis in self.outer + self.inner]
        return {s: position(s, indices, self.varying) for s in self.statements if isinstance(s, Load | Store)}

    def is_steady(self, value: Value, index: Value) -> bool:
        """Whether it is the same all along that axis, as the number of a gathered row is along the row."""
        others = {axis.index for axis in self.outer + self.inner} - {index}
        return all(
            x in self._loads and self._is_steady_load(self._loads[x], index)
            for x in (value.symbols & self.varying) - others
        )

    def _is_steady_load(self, load: Load, index: Value) -> bool:
        is_written = load.array.memory in self._written
        return not is_written and all(self.is_steady(x, index) for x in (*load.indices, load.when))

    @cached_property
    def _written(self) -> set[Value]:
        return {x.array.memory for x in self.statements if isinstance(x, Store)}

    @cached_property
    def _earlier_checks(self) -> dict[Statement, tuple[Check, ...]]:
        found, checks = {}, tuple[Check, ...]()
        for statement in self.statements:
            found[statement] = checks
            checks += (statement,) if isinstance(statement, Check) else ()
        return found

    @cached_property
    def _loads(self) -> dict[Value, Load]:
        return {statement.result: statement for statement in self.statements if isinstance(statement, Load)}

    def checks_on(self, access: Load | Store) -> list[Check]:
        """The earlier checks that must keep an access from memory, while a pipeline that failed halts."""
        if self.has_ended is not FALSE and isinstance(access, Load):
            return []  # `speculative` has seen to that
        used = {symbol for index in access.indices for symbol in index.symbols}
        checks = self._earlier_checks[access]
        return [check for check in checks if isinstance(access, Store) or check.condition.symbols & used]

    def values(self) -> Iterable[Value]:
        """All that it computes but for addresses, whose regular part needs no index."""
        for statement in self.statements:
            if isinstance(statement, Load | Store):
                stored = [statement.value] if isinstance(statement, Store) else []
                yield from (self.positions[statement].irregular, statement.when, *stored)
            else:
                yield from values_in(statement)
        yield from values_in((self.reductions, self.carried, self.stop))

    def substituted(self, replacements: dict[Value, Value]) -> Space:
        """With some values replaced, except in the axes."""
        names = (*PARTS, "reductions", "carried", "stop")
        return replace(self, **{name: substituted(getattr(self, name), replacements) for name in names})

    def as_statement(self, ways: int) -> Statement:
        """A space with reductions, as the model takes it."""
        fold = Fold(self.inner, self.body, self.reductions, ways, origin=self.origin)
        return Nest(self.outer, (*self.before, fold, *self.after), origin=self.origin) if self.outer else fold


def space_of(statement: Statement) -> Space | None:
    """The statement in that shape, if it has it."""
    space = _parsed(_unmasked(statement) if isinstance(statement, Nest) else statement)
    if space is None or not is_straight(space.statements):
        return None
    memories = [access.array.memory for access in space.positions]
    steady = [*memories, *(axis.count for axis in space.outer + space.inner)]
    if any(space.varying & value.symbols for value in steady):
        return None
    sizes = {x.array.memory: _reach(x, space.varying) for x in space.positions}
    return with_positions(_with_short_recurrences(replace(space, sizes=sizes)))


def _with_short_recurrences(space: Space) -> Space:
    """With the other terms of a running sum added up first, so that its variable waits for one adder."""
    for at in range(len(space.carried)):
        current, _, following, *_ = space.carried[at]
        for total in (x for x in postorder([following]) if x.op == "linear" and current in x.symbols):
            terms, offset = terms_of(total)
            others = [(factor, x) for x, factor in terms.items() if current not in x.symbols]
            rest = linear([*others, (offset, 1)])
            if len(others) > 1 and not space.varying.isdisjoint(rest.symbols):
                space = space.substituted({total: total - rest + bracketed(rest)})
                break
    return space


def _reach(access: Load | Store, varying: set[Value]) -> Value:
    """The elements of its array, without the leading axes along which it stays in one place."""
    pairs = dropwhile(
        lambda x: varying.isdisjoint(x[0].symbols), zip(access.indices, access.array.shape, strict=True)
    )
    return reduce(mul, (length for _, length in pairs), TRUE)


def _unmasked(nest: Nest) -> Nest:
    """A load that walks a whole array in order, as that of `np.tril` does, needs no mask to keep it inside.

    Without one, it can go as vectors.
    """
    indices, shape = zip(*nest.axes, strict=True)

    def unmasked(x: Statement) -> Statement:
        if isinstance(x, Load) and (x.indices, x.array.shape) == (indices, shape):
            return replace(x, when=TRUE) if not x.when.symbols.isdisjoint(indices) else x
        return x

    return with_blocks(nest, lambda body: map(unmasked, body))


def combine(reductions: Sequence[Reduction], left: Sequence[Value], right: Sequence[Value]) -> list[Value]:
    """Two partial results of each reduction, put together."""
    known = {r.left: x for r, x in zip(reductions, left, strict=True)}
    known |= {r.right: x for r, x in zip(reductions, right, strict=True)}
    return [substitute(reduction.combined, known) for reduction in reductions]


def masked(reductions: Sequence[Reduction], counts: Value, terms: Iterable[Value]) -> list[Value]:
    """These terms where `counts` holds, and otherwise the identities."""
    return [select(counts, term, r.identity) for r, term in zip(reductions, terms, strict=True)]


def guarded(statement: Statement, when: Value) -> Statement:
    """A load, store or check that happens only where this holds too."""
    if isinstance(statement, Check):
        return replace(statement, condition=statement.condition | ~when)
    assert isinstance(statement, Load | Store)
    return replace(statement, when=statement.when & when)


def index_below(name: str, count: Value) -> Value:
    """A new symbol for the numbers below a count."""
    return symbol(name, Integer(0, max(count.range.greatest - 1, 1)))


def collapsed(space: Space) -> Space:
    """In the same order, with one axis for neighbours that run through memory as one."""
    for side in ("outer", "inner"):
        at = 0
        while at + 1 < len(axes := getattr(space, side)):
            slow, fast = axes[at : at + 2]
            if slow.count is TRUE or fast.count is TRUE:
                gone, merged = (slow, fast) if slow.count is TRUE else (fast, slow)
                replacements = {gone.index: FALSE}
            elif _are_adjacent(space, slow, fast):
                count = within(fast.count * slow.count, ADDRESS)
                merged = Axis(index_below(fast.index.detail, count), count)
                replacements = {slow.index: FALSE, fast.index: merged.index}
            else:
                at += 1
                continue
            fewer: Any = {side: (*axes[:at], merged, *axes[at + 2 :])}
            space = replace(space.substituted(replacements), **fewer)
    return space


def speculative(space: Space) -> Space | None:
    """A loop that may stop early as one that runs on to no effect, so that its loads need not wait to know.

    There is none if a turn's addresses could be wrong once the loop should have stopped.
    """
    variables = {carried.current for carried in space.carried}
    loads = [statement for statement in space.body if isinstance(statement, Load)]
    if space.stop is FALSE or space.inner[0].count is ENDLESS:
        return None
    if any(variables & value.symbols for value in values_in(loads)):
        return None
    ended = symbol("has_ended", BOOL)
    carried = [Carried(ended, FALSE, ended | space.stop, symbol("has_ended", BOOL))]
    for current, initial, following, final, _ in space.carried:
        kept = symbol(current.detail, current.type)
        carried.append(Carried(current, initial, following, symbol(current.detail, current.type)))
        carried.append(Carried(kept, initial, select(ended, kept, following), final))
    body = (
        guarded(
            s,
            reduce(and_, (c.condition for c in space.checks_on(s)), TRUE) if isinstance(s, Load) else ~ended,
        )
        for s in space.body
    )
    return replace(space, body=tuple(body), carried=tuple(carried), stop=FALSE, has_ended=ended)


def padded(space: Space, idle: int) -> Space:
    """With that many identities between the rows of a fold."""
    if not idle or len(space.inner) == 1:
        return space
    *others, (index, count) = space.inner
    axis = Axis(index_below(index.detail, count + idle), count + idle)
    space, works = space.substituted({index: within(axis.index - idle, index.range)}), axis.index >= idle
    terms = masked(space.reductions, works, (reduction.term for reduction in space.reductions))
    reductions = tuple(r._replace(term=term) for r, term in zip(space.reductions, terms, strict=True))
    body = tuple(guarded(statement, works) for statement in space.body)
    return replace(space, inner=(*others, axis), body=body, reductions=reductions)


def with_positions(space: Space) -> Space:
    """With one index in each access, so that equal addresses look alike."""
    placed: dict[Any, Statement] = {s: at_position(s, place) for s, place in space.positions.items()}
    parts: Any = {name: tuple(placed.get(s, s) for s in getattr(space, name)) for name in PARTS}
    return replace(space, **parts)


def _are_adjacent(space: Space, slow: Axis, fast: Axis) -> bool:
    places = space.positions.values()
    return (
        not any(value.symbols & {slow.index, fast.index} for value in space.values())
        and any(fast.index in place.strides for place in places)
        and all(place.stride(slow.index) is place.stride(fast.index) * fast.count for place in places)
    )


def _parsed(statement: Statement) -> Space | None:
    origin = statement.origin
    if isinstance(statement, Fold):
        return Space(
            inner=statement.axes, body=statement.body, reductions=statement.reductions, origin=origin
        )
    if isinstance(statement, Loop):
        touches = any(isinstance(inside, Store) for inside in statement.body)
        axis = Axis(statement.index, ENDLESS if statement.count is None else statement.count)
        space = Space((), (), (axis,), statement.body, (), statement.carried, statement.stop, (), origin)
        return space if statement.overlaps or not touches else None
    if not isinstance(statement, Nest):
        return None
    if is_straight(statement.body):
        return Space(outer=statement.axes, after=statement.body, origin=origin)
    at = next(at for at, inside in enumerate(statement.body) if not is_straight((inside,)))
    before, middle, after = statement.body[:at], _parsed(statement.body[at]), statement.body[at + 1 :]
    if middle is None or not is_straight(after):
        return None
    if middle.outer:
        if (
            after
            or not all(isinstance(inside, Load) for inside in before)
            or _meet(before, middle.statements)
        ):
            return None
        front = "before" if middle.inner else "after"
        return replace(
            middle, outer=statement.axes + middle.outer, **{front: before + getattr(middle, front)}
        )
    # `before` runs again at each inner point, so it must see the same each time.
    is_bounded = middle.stop is FALSE and middle.inner[0].count is not ENDLESS
    if not is_bounded or any(isinstance(inside, Store) for inside in before):
        return None
    if _meet(before + after, middle.body):
        return None
    return replace(middle, outer=statement.axes, before=before, after=after, origin=origin)


def _meet(block: Block, other: Block) -> bool:
    """Whether the first touches an array that the other stores to."""
    written = {statement.array.memory for statement in other if isinstance(statement, Store)}
    return any(s.array.memory in written for s in block if isinstance(s, Load | Store))
