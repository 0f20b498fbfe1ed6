"""Lower a linked program's loops: to pipelines where they can be, and to the sequencer's own elsewhere."""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from tailrace.cores.graph.storage import Area
from tailrace.hw.programs.choices import Candidate, Choice, Resource, Share
from tailrace.hw.programs.coprocessors.protocol import Coprocessor, Invoke, Kind, Original
from tailrace.hw.programs.device.area import port_area
from tailrace.hw.programs.ir.offload import Offload, Query
from tailrace.hw.programs.ir.rewrite import blocks_of, substituted, with_blocks
from tailrace.hw.programs.ir.statements import Block, Carried, Fold, If, Load, Loop, Nest, Statement, Store
from tailrace.hw.programs.ir.values import Value, symbol
from tailrace.hw.programs.loops.addresses import at_address, byte_address, position
from tailrace.hw.programs.loops.arrange import Option, options
from tailrace.hw.programs.loops.flatten import flatten
from tailrace.hw.programs.loops.space import Space, space_of, speculative
from tailrace.hw.programs.schedule.modulo import schedule
from tailrace.hw.programs.schedule.stages import split
from tailrace.hw.programs.target import Target

# The weight of a branch that the example does not take.
UNTAKEN_SHARE = 1 / 64


class Lowered(NamedTuple):
    """Two blocks that give the same bits.

    `ordered` is for the model: it keeps the loop nests, with each sum in the hardware's order. `flat` has no
    `Nest` or `Fold`, and each of its accesses has an address of its own.
    """

    ordered: Block
    flat: Block


@dataclass(frozen=True, eq=False, kw_only=True)
class Offer(Choice):
    """A coprocessor, with the mean cycles of its calls."""

    coprocessor: Coprocessor


def candidates(body: Block, target: Target, limit: Area) -> dict[Hashable, Candidate]:
    """The outermost nests that can be pipelines, and each kind of coprocessor. The body allocates nothing."""
    found: dict[Hashable, Candidate] = {}
    calls: dict[Any, dict[Offload, float]] = defaultdict(dict)

    def visit(block: Block, runs: float) -> None:
        for statement in block:
            if isinstance(statement, Offload):
                calls[statement.kind][statement] = runs
            elif (space := space_of(statement)) and (
                own := _pipelined(space, target, limit) or _pipelined(speculative(space), target, limit)
            ):
                found[statement] = Candidate(runs, own)
            elif isinstance(statement, If):
                truth = target.estimates.number(statement.condition)
                visit(statement.then, runs * (UNTAKEN_SHARE if truth == 0 else 1))
                visit(statement.otherwise, runs * (UNTAKEN_SHARE if truth == 1 else 1))
            else:
                counts = [axis.count for axis in getattr(statement, "axes", ())]
                turns = map(
                    target.estimates.count, [statement.count] if isinstance(statement, Loop) else counts
                )
                inside = runs * math.prod(turns)
                for inner in blocks_of(statement):
                    visit(inner, inside)

    visit(body, 1)
    return found | {kind: _offers(kind, own, target, limit) for kind, own in calls.items()}


def lower(body: Block, chosen: Mapping[Hashable, Choice]) -> Lowered:
    """With those nests as pipelines, and with those coprocessors."""

    def choice(statement: Statement) -> Choice | None:
        return chosen.get(statement.kind if isinstance(statement, Offload) else statement)

    def for_model(block: Block) -> Iterator[Statement]:
        for statement in block:
            match statement, choice(statement):
                case Offload() as call, Offer(coprocessor=coprocessor):
                    yield replace(call, body=coprocessor.ordered(call))
                case _, Option() as option if option.summed.reductions:
                    yield option.summed.as_statement(option.arrangement.ways)
                case _:
                    yield with_blocks(statement, for_model)

    def for_hardware(block: Block) -> Iterator[Statement]:
        for statement in block:
            match statement, choice(statement):
                case Query() as call, Offer(coprocessor=coprocessor):
                    yield from coprocessor.ordered(call)
                case Offload() as call, Offer(coprocessor=coprocessor):
                    arguments = tuple(coprocessor.arguments(call))
                    yield Invoke(coprocessor, Original(call), arguments, call.results, origin=call.origin)
                case _, Option(arrangement=arrangement):
                    yield flatten(arrangement)[0]
                case _:
                    yield _sequential(with_blocks(statement, for_hardware))

    return Lowered(tuple(for_model(body)), tuple(for_hardware(body)))


def _offers(kind: Kind, calls: Mapping[Offload, float], target: Target, limit: Area) -> Candidate:
    """A call that is on chip is no run of its own: nothing drains for it."""
    runs, offers = sum(count for call, count in calls.items() if not call.is_on_chip), list[Offer]()
    for coprocessor in kind.options(list(calls), target, limit):
        cycles = sum(count * coprocessor.cycles(call, target.estimates) for call, count in calls.items())
        ports = (port_area(port, target.memory) for port in coprocessor.ports.loads_and_stores)
        units = Counter[Resource]([Share((kind, len(offers)), sum(ports, coprocessor.area))])
        offers.append(
            Offer(coprocessor=coprocessor, cycles=cycles / runs, units=units, own=Area(), is_wide=True)
        )
    return Candidate(runs, offers)


def _pipelined(space: Space | None, target: Target, limit: Area) -> list[Option]:
    """The options, if its turns can overlap, with no more speed than a loop's variables allow."""
    if not space:
        return []
    found = options(space, target, limit)
    narrow = next(option.arrangement for option in reversed(found) if not option.is_wide)
    if not (stages := split(loop := flatten(narrow)[1])):
        return []
    fewest = min(target.least_lanes, max(x.arrangement.lanes for x in found))
    found = [x for x in found if x.arrangement.lanes >= fewest]
    if narrow.tile or not space.carried:
        return found
    least = schedule(target.catalog, stages, loop.stop, 1).interval
    return [
        x if x.arrangement.tile else replace(x, cycles=x.arrangement.cycles(target.estimates, least))
        for x in found
    ]


def _sequential(statement: Statement) -> Statement:
    """As the sequencer takes it."""
    if isinstance(statement, Load | Store):
        address = byte_address(statement.array, position(statement, (), set()).start)
        return at_address(statement, address)
    if not isinstance(statement, Nest | Fold):
        return statement
    reductions = statement.reductions if isinstance(statement, Fold) else ()
    # Each axis has variables of its own, which start as those of the axis around it.
    currents = [[symbol(r.result.detail, r.left.type) for r in reductions] for _ in statement.axes]
    finals = [
        [r.result for r in reductions],
        *([symbol(x.detail, x.type) for x in row] for row in currents[1:]),
    ]
    initials = [[r.identity for r in reductions], *currents[:-1]]
    known: dict[Value, Value] = {r.left: x for r, x in zip(reductions, currents[-1], strict=True)}
    following = [r.combined for r in substituted(reductions, known | {r.right: r.term for r in reductions})]
    body = statement.body
    for axis, *columns in reversed(list(zip(statement.axes, currents, initials, finals, strict=True))):
        carried = tuple(Carried(c, i, n, f) for n, c, i, f in zip(following, *columns, strict=True))
        body, following = (Loop(axis.index, axis.count, body, carried, origin=statement.origin),), columns[-1]
    return body[0]
