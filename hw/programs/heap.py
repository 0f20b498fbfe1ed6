"""Turn each `Allocate` into arithmetic on addresses.

The heap has a stack at its low end, whose top is a pure value. An array that dies in its block lies on that
stack, where possible in the room of a dead one. An array that a loop or a branch hands on takes one of a few
slots of its site, the first that no live pointer holds. If its size is known before that loop or branch, the
slots lie on the stack too. Otherwise they come down from the heap's high end, and one that is too small is
left for another of at least twice its size. So no loop uses more memory for running longer.
"""

from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeAlias

from tailrace.hw.programs.ir.rewrite import blocks_of, defined_in, substituted, walk
from tailrace.hw.programs.ir.statements import (
    Allocate,
    Array,
    Block,
    Carried,
    Check,
    If,
    Loop,
    Merge,
    Routine,
    Statement,
)
from tailrace.hw.programs.ir.values import (
    ADDRESS,
    FALSE,
    TRUE,
    Value,
    as_value,
    maximum,
    minimum,
    postorder,
    rebuilt,
    select,
    symbol,
    within,
)
from tailrace.hw.programs.lifetimes import Lifetimes

ALIGNMENT = 256
"""Every array starts at a multiple of this many bytes, which is the longest line."""
EXHAUSTED = "the device's memory has no room for this array"


class Demand(NamedTuple):
    """Bytes of heap: enough is the greatest of `stacked` and the sum of `growing`, each at its greatest."""

    stacked: tuple[Value, ...]
    growing: tuple[Value, ...]


def place_arrays(routine: Routine, start: Value, end: Value) -> tuple[Routine, Demand]:
    """The routine without `Allocate`, on the heap between two aligned addresses, and how much it needs."""
    heap = _Heap(routine, start)
    state: dict[_Key, Value] = {_CEILING: end}
    for site in heap.growing:
        for slot in range(heap.slot_count(site)):
            # Slots must differ in address even while they are empty.
            state |= {(site, slot, "slot"): as_value(slot), (site, slot, "capacity"): FALSE}
    body = heap.block(routine.body, _Scope(state))
    placed = replace(routine, body=body, outputs=substituted(routine.outputs, heap.addresses))
    growing = (4 * heap.slot_count(site) * _size(site.array) for site in heap.growing)
    return placed, Demand(tuple(dict.fromkeys(heap.depths)), tuple(growing))


_Key: TypeAlias = tuple[Allocate | None, int, str]
_CEILING: _Key = (None, 0, "ceiling")


class _Region(NamedTuple):
    start: Value
    size: Value
    site: Allocate


@dataclass
class _Scope:
    """The allocator at one place in a block. `state` has the growing slots, and the lowest address of any."""

    state: dict[_Key, Value]
    stack: list[_Region] = field(default_factory=list)
    reserved: set[Allocate] = field(default_factory=set)  # sites whose slots an enclosing statement needs
    checked: set[Value] = field(default_factory=set)

    def inner(self) -> "_Scope":
        return _Scope(dict(self.state), list(self.stack), set(self.reserved), set(self.checked))


class _Heap:
    def __init__(self, routine: Routine, start: Value) -> None:
        self.lifetimes, self.start = Lifetimes(routine), start
        self.growing = [
            site
            for site, home in self.lifetimes.homes.items()
            if not _size(site.array).symbols.isdisjoint(defined_in([home]))
        ]
        self.slots: dict[Allocate, list[Value]] = {}
        self.addresses: dict[Value, Value] = {}
        self.depths: list[Value] = []

    def slot_count(self, site: Allocate) -> int:
        return len(self.lifetimes.holders(site)) + 1

    def block(self, block: Block, scope: _Scope) -> Block:
        placed: list[Statement] = []
        for statement in block:
            if isinstance(statement, Allocate):
                self.addresses[statement.array.memory] = self.allocate(statement, scope, placed)
            elif isinstance(statement, If | Loop) and _sites_in(statement):
                sites = [s for s in _sites_in(statement) if self.lifetimes.homes.get(s) is statement]
                self.reserve([s for s in sites if s not in self.growing], statement, scope, placed)
                if isinstance(statement, Loop):
                    placed.append(self.loop(statement, scope))
                else:
                    placed.append(self.branches(statement, scope))
                scope.reserved.difference_update(sites)
            else:
                placed.append(substituted(statement, self.addresses))
        return tuple(placed)

    def branches(self, statement: If, scope: _Scope) -> If:
        if_true, if_false = scope.inner(), scope.inner()
        then, otherwise = self.block(statement.then, if_true), self.block(statement.otherwise, if_false)
        merges = list(substituted(statement.merges, self.addresses))
        for key in self.changed_by(statement, scope):
            scope.state[key] = symbol(key[2], ADDRESS)
            merges.append(Merge(scope.state[key], if_true.state[key], if_false.state[key]))
        condition = substituted(statement.condition, self.addresses)
        return If(condition, then, otherwise, tuple(merges), origin=statement.origin)

    def loop(self, statement: Loop, scope: _Scope) -> Loop:
        currents = {key: symbol(key[2], ADDRESS) for key in self.changed_by(statement, scope)}
        inner = scope.inner()
        inner.state |= currents
        body = self.block(statement.body, inner)
        head = substituted(replace(statement, body=()), self.addresses)
        carried = list(head.carried)
        for key, current in currents.items():
            carried.append(Carried(current, scope.state[key], inner.state[key], symbol(key[2], ADDRESS)))
            scope.state[key] = carried[-1].final
        return replace(head, body=body, carried=tuple(carried), overlaps=False)

    def changed_by(self, statement: Statement, scope: _Scope) -> list[_Key]:
        sites = _sites_in(statement)
        keys = [key for key in scope.state if key[0] in sites]
        return [*keys, _CEILING] if keys else []

    def reserve(self, sites: list[Allocate], home: Statement, scope: _Scope, placed: list[Statement]) -> None:
        for site in sites:
            size, count = _size(site.array, is_early=True), self.slot_count(site)
            start = self.push(site, count * size, home, scope, placed)
            self.slots[site] = [within(start + slot * size, ADDRESS) for slot in range(count)]
            scope.reserved.add(site)

    def allocate(self, site: Allocate, scope: _Scope, placed: list[Statement]) -> Value:
        if site in self.growing:
            return self.grow(site, scope, placed)
        if site in self.slots:
            return _chosen(self.vacancies(site, self.slots[site]), self.slots[site])
        return within(self.push(site, _size(site.array), site, scope, placed), ADDRESS)

    def push(
        self, site: Allocate, size: Value, at: Statement, scope: _Scope, placed: list[Statement]
    ) -> Value:
        """The start of room on the stack, which is the site's from that statement on."""
        needed, stack = self.lifetimes.needed(at) | scope.reserved, scope.stack
        fitting = [k for k, old in enumerate(stack) if old.site not in needed and (old.size >= size) is TRUE]
        if fitting:
            region = stack[fitting[0]] = stack[fitting[0]]._replace(site=site)
        else:
            while stack and stack[-1].site not in needed:
                stack.pop()
            region = _Region(self.top(scope), size, site)
            stack.append(region)
        self.depths.append(region.start + region.size - self.start)
        self.check(region.start + region.size <= scope.state[_CEILING], site, scope, placed)
        return region.start

    def grow(self, site: Allocate, scope: _Scope, placed: list[Statement]) -> Value:
        state, size, numbers = scope.state, _size(site.array), range(self.slot_count(site))
        slots, capacities = ([state[site, k, what] for k in numbers] for what in ("slot", "capacity"))
        vacancies = self.vacancies(site, slots)
        old = _chosen(vacancies, capacities)
        is_small, capacity = old < size, maximum(size, 2 * old)
        ceiling = state[_CEILING] - select(is_small, capacity, 0)
        self.check(self.top(scope) <= ceiling, site, scope, placed)
        state[_CEILING] = within(ceiling, ADDRESS)
        is_open = is_small
        for k, is_vacant in enumerate(vacancies):
            state[site, k, "slot"] = select(is_open & is_vacant, state[_CEILING], slots[k])
            state[site, k, "capacity"] = select(is_open & is_vacant, within(capacity, ADDRESS), capacities[k])
            is_open &= ~is_vacant
        return select(is_small, state[_CEILING], _chosen(vacancies, slots))

    def vacancies(self, site: Allocate, slots: list[Value]) -> list[Value]:
        """Whether no live pointer holds each slot. The last is only asked when all others are held."""
        vacancies = [TRUE] * len(slots)
        for holder in self.lifetimes.holders(site):
            for k, slot in enumerate(slots[:-1]):
                vacancies[k] &= ~holder.equals(slot)
        return vacancies

    def top(self, scope: _Scope) -> Value:
        return scope.stack[-1].start + scope.stack[-1].size if scope.stack else self.start

    def check(self, fits: Value, site: Allocate, scope: _Scope, placed: list[Statement]) -> None:
        if fits not in scope.checked:
            scope.checked.add(fits)
            placed.append(Check(fits, MemoryError, EXHAUSTED, origin=site.origin))


def _sites_in(statement: Statement) -> list[Allocate]:
    return [inner for inner in walk(sum(blocks_of(statement), ())) if isinstance(inner, Allocate)]


def _chosen(conditions: list[Value], options: list[Value]) -> Value:
    """The first option whose condition holds, or else the last."""
    chosen = options[-1]
    for condition, option in zip(conditions[-2::-1], options[-2::-1], strict=True):
        chosen = select(condition, option, chosen)
    return chosen


def _size(array: Array, *, is_early: bool = False) -> Value:
    """Aligned bytes. A count beyond all memory is cut short, which keeps the multipliers narrow."""
    count = TRUE
    for length in reversed(array.shape):
        count = minimum(count * (_without_junk(length) if is_early else length), ADDRESS.greatest)
    return (count * array.element_bytes + ALIGNMENT - 1) // ALIGNMENT * ALIGNMENT


def _without_junk(length: Value) -> Value:
    """The length where it is computed ahead of the checks that keep the promises of its `within`s."""
    safe: dict[Value, Value] = {}
    for part in postorder([length]):
        operands = tuple(safe[operand] for operand in part.operands)
        safe[part] = rebuilt(part, operands)
        if part.op == "within":
            is_kept = (operands[0] >= part.range.least) & (operands[0] <= part.range.greatest)
            safe[part] = select(is_kept, safe[part], part.range.least)
    return safe[length]
