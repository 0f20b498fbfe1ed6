"""What lies between memory and the grid: ports, and lanes that compute on each element of a vector."""

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeVar

from tailrace.cores.graph.storage import Area
from tailrace.cores.graph.timing import Timing
from tailrace.hw.programs.coprocessors.products.formulas import Formula, Merger, by_rank, separate, width_of
from tailrace.hw.programs.coprocessors.products.product import is_vector
from tailrace.hw.programs.coprocessors.products.walker import QUEUE_DEPTH, Level, Walker
from tailrace.hw.programs.device.ports import LoadPort
from tailrace.hw.programs.ir.rewrite import substituted
from tailrace.hw.programs.ir.statements import Load, Store
from tailrace.hw.programs.ir.values import (
    ADDRESS,
    FALSE,
    Value,
    linear,
    maximum,
    minimum,
    postorder,
    rebuilt,
    wrap,
)
from tailrace.hw.programs.passes.facts import plain, slope

A = TypeVar("A", Load, Store)


class Use(NamedTuple):
    """One call's use of an edge. Where `inside` fails nothing is loaded, and the values may be junk."""

    loads: Sequence[Load]
    values: Sequence[Value | None]
    inside: Value


class Stream(NamedTuple):
    """A load port's data. It has a vector, or else one element for all lanes."""

    element: Value
    size: int
    is_vector: bool
    address: Value
    enable: Value


class Walk(NamedTuple):
    """For each point of the `inputs` where the first level's `when` holds, the vectors that an edge moves.

    `first` has each index of the products at a vector's first element, and `tags` go along with the vector.
    """

    inputs: Sequence[Value]
    levels: Sequence[Level]
    first: Mapping[Value, Value]
    tags: Mapping[str, Value]


def address_of(access: Load | Store) -> Value:
    """In bytes."""
    array, size = access.array, access.array.element_bytes
    steps = (
        (1, index * wrap(size * stride, ADDRESS))
        for index, stride in zip(access.indices, array.strides, strict=True)
    )
    return wrap(wrap(array.memory + size * array.offset, ADDRESS) + linear(steps), ADDRESS)


def ports_for(calls: Sequence[Sequence[A]], along: int) -> list[list[A | None]]:
    """For each of the fewest ports that serve every call, each call's access there."""

    def numbered(accesses: Sequence[A]) -> Iterator[tuple[Hashable, A]]:
        counts: Counter[Hashable] = Counter()
        for access in accesses:
            kind: Hashable = access.array.element, is_vector(access, along)
            counts[kind] += 1
            yield (kind, counts[kind]), access

    tables = [dict(numbered(accesses)) for accesses in calls]
    return [
        [table.get(key) for table in tables]
        for key in dict.fromkeys(key for table in tables for key in table)
    ]


def port_width(lanes: int, size: int) -> int:
    """The bits of a port for so many elements of that many bytes."""
    return 8 << (lanes * size - 1).bit_length()


class Lane:
    """The loads and values of all calls' uses as one formula, for one element of a vector along an axis.

    `indexed` has what the formula takes that depends on indices alone.
    """

    def __init__(
        self,
        uses: Sequence[Use | None],
        widths: Sequence[int],
        indices: Sequence[Value],
        along: int,
        merge: Merger,
        timing: Timing,
    ) -> None:
        self.index, self.streams = indices[along], list[Stream]()
        known: list[dict[Value, Value]] = [{} for _ in uses]
        for loads in ports_for([use.loads if use else () for use in uses], along):
            first = next(load for load in loads if load)
            element = merge.symbol("element", first.array.element)
            for own, load in zip(known, loads, strict=True):
                own |= {load.result: element} if load else {}
            enables = (
                (use.inside & load.when if load else FALSE) if use else None
                for use, load in zip(uses, loads, strict=True)
            )
            address = merge(address_of(load) if load else None for load in loads)
            self.streams.append(
                Stream(element, first.array.element_bytes, is_vector(first, along), address, merge(enables))
            )
        calls = [
            substituted(tuple(use.values), own) if use else [None] * len(widths)
            for use, own in zip(uses, known, strict=True)
        ]
        elements = [stream.element for stream in self.streams]
        data = merge.varying.difference(indices)
        values, self.indexed = separate(
            map(merge, zip(*calls, strict=True)),
            lambda x: data.isdisjoint(x.symbols) and not x.symbols.isdisjoint(indices),
        )
        others = by_rank(data.intersection(x for value in values for x in value.symbols).difference(elements))
        self.formula = Formula([*elements, *self.indexed, *others], values, widths, timing)

    def ports(self, lanes: int, depth: int) -> list[LoadPort]:
        """One for each stream, for so many lanes."""
        counts = [(lanes if stream.is_vector else 1, stream.size) for stream in self.streams]
        return [
            LoadPort(port_width(count, size), size, depth, coalesce=True, straddles=count > 1)
            for count, size in counts
        ]


class Edge:
    """So many lanes, and the walker that asks for their vectors.

    `indexed` has, for each lane, the walker's output for each of the lane's `indexed` symbols.
    """

    def __init__(self, name: str, lane: Lane, lanes: int, walk: Walk, depth: int) -> None:
        self.name, self.lane, self.lanes, self.tags = name, lane, lanes, walk.tags
        self.ports = lane.ports(lanes, depth)

        def spread(value: Value) -> list[Value]:
            return [substituted(x, dict(walk.first)) for x in _in_lanes(value, lane.index, lanes)]

        columns = {own: spread(value) for own, value in lane.indexed.items()}
        self.indexed = [{own: values[at] for own, values in columns.items()} for at in range(lanes)]
        self.requests = [
            (substituted(x.address, dict(walk.first)), _any(spread(x.enable))) for x in lane.streams
        ]
        outputs = [*walk.tags.values(), *(x for values in columns.values() for x in values)]
        requests = [x for request in self.requests for x in request]
        self.walker = Walker(
            walk.inputs,
            walk.levels,
            outputs,
            lane.formula.timing,
            requests=requests,
            depth=depth if requests else QUEUE_DEPTH,
        )

    @property
    def taken_width(self) -> int:
        """Of a vector's loaded elements and tags."""
        loaded = sum(x.element.type.width * (self.lanes if x.is_vector else 1) for x in self.lane.streams)
        return loaded + width_of({*self.tags.values(), *(x for own in self.indexed for x in own.values())})

    @property
    def area(self) -> Area:
        """Of the lanes, without the walker."""
        return self.lane.formula.area * self.lanes + Area(ffs=self.taken_width)


def _in_lanes(value: Value, index: Value, lanes: int) -> list[Value]:
    """The value at so many indices from this one on. The lanes share all but the end of a comparison."""
    copies: list[dict[Value, Value]] = [{index: index + lane} for lane in range(lanes)]
    for part in postorder([value], [index]):
        factor = (
            slope(gap := plain(part.operands[1] - part.operands[0]), index) if part.op == "less" else None
        )
        for lane, copy in enumerate(copies):
            if factor:
                reach = abs(factor) * lanes
                copy[part] = maximum(minimum(gap, reach), -reach) > -factor * lane
            else:
                copy[part] = rebuilt(part, tuple(copy[operand] for operand in part.operands))
    return [copy[value] for copy in copies]


def _any(conditions: Sequence[Value]) -> Value:
    distinct = list(dict.fromkeys(conditions))
    return (
        distinct[0]
        if len(distinct) == 1
        else _any(distinct[: len(distinct) // 2]) | _any(distinct[len(distinct) // 2 :])
    )
