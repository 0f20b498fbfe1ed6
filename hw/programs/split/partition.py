"""The host's side of a split routine: the rows that each device owns in one call, and its registers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

from tailrace.hw.programs.ir.statements import Statement
from tailrace.hw.programs.ir.values import BOOL, INT64, SIZE, Integer, Value, as_value, evaluate, symbol

BEYOND = SIZE.greatest
"""As a slab's `high`, it takes in all later rows. A `low` of 0 takes in all earlier ones."""
PITCH_PLACES = 6
"""Fraction bits of the rows from one slab to the next, which keep any two within a row of equal."""
_LEAST_TUNED_ROWS = 16
_ENDLESS = 2**63
"""The rounds of a loop that the device itself must end."""


@dataclass(frozen=True, eq=False)
class Slabs:
    """An axis of `length` rows, cut into a slab for each device. The other fields are registers.

    A device does the work of the slabs from `first` up to `last`, which are the rows from `low` up to `high`.
    That is one slab if the axis `is_split`, and otherwise all.
    """

    length: Value
    is_split: Value = field(default_factory=partial(symbol, "is_split", BOOL))
    low: Value = field(default_factory=partial(symbol, "low_row", replace(SIZE, greatest=BEYOND - 1)))
    high: Value = field(default_factory=partial(symbol, "high_row", replace(SIZE, least=1)))
    first: Value = field(default_factory=partial(symbol, "first_slab", Integer(0, (1 << PITCH_PLACES) - 1)))
    last: Value = field(default_factory=partial(symbol, "last_slab", Integer(1, 1 << PITCH_PLACES)))
    pitch: Value = field(default_factory=partial(symbol, "slab_pitch", Integer(0, BEYOND << PITCH_PLACES)))


class Home(NamedTuple):
    """How an array is distributed: index i along its `axis` lies in row i + `shift` of the `slabs`."""

    slabs: Slabs
    axis: int
    shift: int


class Extent(NamedTuple):
    """An array with that `length` along its axis. Its halos need each device to own `least` rows of it."""

    home: Home
    length: Value
    least: int


@dataclass(frozen=True, eq=False)
class Rounds:
    """A stencil coprocessor of that `kind` makes `count` time steps, if the inputs decide that.

    The registers have the `steps` between two exchanges of halos, and the number of such `rounds`.
    """

    kind: object
    slabs: Slabs
    extents: tuple[Value, ...]
    count: Value | None
    steps: Value = field(default_factory=partial(symbol, "round_steps", replace(INT64, least=1)))
    rounds: Value = field(default_factory=partial(symbol, "rounds", Integer(0, _ENDLESS)))


class Span(NamedTuple):
    """A device loads the `first` and the `last` of its turns of a loop over `total` sparse elements."""

    slabs: Slabs
    first: Value
    last: Value
    total: Value


@dataclass(frozen=True, eq=False, kw_only=True)
class Partition:
    """All its values are in terms of the routine's inputs, whose last ones are the `registers`.

    The routine's last outputs are the whole arrays that the host must gather, whose homes are `gathered`.
    A call is split only if it meets the `conditions`. `shared` has the original statements that are.
    """

    devices: int
    shared: frozenset[Statement]
    slabs: tuple[Slabs, ...]
    extents: tuple[Extent, ...]
    stencils: tuple[Rounds, ...]
    spans: tuple[Span, ...]
    conditions: tuple[Value, ...]
    gathered: tuple[Home, ...]
    registers: tuple[Value, ...]

    @property
    def bounds(self) -> frozenset[Value]:
        """The symbols that say where a device's share begins and ends."""
        return frozenset([*self.registers, *(x for span in self.spans for x in (span.first, span.last))])

    @property
    def all_rows(self) -> dict[Value, Value]:
        """The bounds of a slab that leaves nothing out."""
        return {bound: as_value(row) for x in self.slabs for bound, row in ((x.low, 0), (x.high, BEYOND))}

    def tuning(self, example: Mapping[Value, int], *, is_whole: bool) -> dict[Value, int]:
        """Registers to tune the schedule for: the first device's, with all rows if it `is_whole`."""
        placement = Placement(self, example)
        numbers = placement.alone()
        for slabs in self.slabs:
            rows = max(-(-placement.number(slabs.length) // self.devices), _LEAST_TUNED_ROWS)
            numbers |= {slabs.is_split: 1, slabs.last: 1, slabs.pitch: rows << PITCH_PLACES}
            numbers[slabs.high] = BEYOND if is_whole else rows
        for _, first, last, count in self.spans:
            numbers |= {first: 0, last: placement.number(count) // (1 if is_whole else self.devices)}
        return numbers


class Placement:
    """A partition for one call, whose integer inputs are `known`.

    An axis that is too short to give each device the rows of its neighbours' halos is not split. All devices
    then do all of its work.
    """

    def __init__(self, partition: Partition, known: Mapping[Value, int]) -> None:
        self.partition, self._known, self._devices = partition, known, partition.devices
        self._pitches = {x: (self.number(x.length) << PITCH_PLACES) // self._devices for x in partition.slabs}
        is_sound = all(map(self.number, partition.conditions))
        self._split = {x for x in partition.slabs if is_sound and self._pitches[x] >> PITCH_PLACES}
        self._split -= {x.home.slabs for x in partition.extents if self._thinnest(x) < x.least}

    @property
    def is_split(self) -> bool:
        """Whether the devices share any work."""
        return bool(self._split)

    def number(self, value: Value) -> int:
        """A count or a truth value."""
        return max(evaluate(value, self._known) or 0, 0)

    def alone(self) -> dict[Value, int]:
        """The registers with which one device does all the work, to the same bits."""
        numbers: dict[Value, int] = {}
        for x in self.partition.slabs:
            numbers |= {x.is_split: 0, x.low: 0, x.high: BEYOND, x.first: 0, x.last: self._devices}
            numbers[x.pitch] = self._pitches[x]
        for stencil in self.partition.stencils:
            numbers |= {stencil.steps: INT64.greatest, stencil.rounds: 1}
        return numbers

    def registers(self, device: int, coprocessors: Sequence[Any]) -> dict[Value, int]:
        """Of one of the devices, which have these coprocessors."""
        numbers = self.alone()
        for x in self._split:
            low, high = self._bounds(x, device)
            numbers |= {x.is_split: 1, x.low: low, x.high: high, x.first: device, x.last: device + 1}
        for stencil in self.partition.stencils:
            chosen = [each for each in coprocessors if getattr(each, "kind", None) is stencil.kind]
            if chosen and stencil.slabs in self._split:
                rows = min(self._thinnest(x) for x in self.partition.extents if x.home.slabs is stencil.slabs)
                count = INT64.greatest if stencil.count is None else self.number(stencil.count)
                steps = chosen[0].round_steps([rows, *map(self.number, stencil.extents[1:]), max(count, 1)])
                rounds = _ENDLESS if stencil.count is None else -(-count // steps)
                numbers |= {stencil.steps: steps, stencil.rounds: rounds}
        return {register: numbers[register] for register in self.partition.registers}

    def guesses(self) -> dict[Value, int]:
        """What a device will load of its share, for a forecast: all get equally many sparse elements."""
        numbers: dict[Value, int] = {}
        for slabs, first, last, count in self.partition.spans:
            numbers |= {first: 0, last: self.number(count) // (self._devices if slabs in self._split else 1)}
        return numbers

    def owned(self, home: Home, device: int) -> slice:
        """The indices along its axis for which that device has an array's results."""
        if home.slabs not in self._split:
            return slice(None if device == 0 else 0)
        low, high = self._bounds(home.slabs, device)
        return slice(low and max(low - home.shift, 0), max(high - home.shift, 0))

    def _bounds(self, slabs: Slabs, device: int) -> tuple[int, int]:
        low, high = (k * self._pitches[slabs] >> PITCH_PLACES for k in (device, device + 1))
        return low, BEYOND if device + 1 == self._devices else high

    def _thinnest(self, extent: Extent) -> int:
        (slabs, _, shift), length = extent.home, self.number(extent.length)
        cuts = [self._bounds(slabs, device)[0] - shift for device in range(1, self._devices)]
        return min(high - low for low, high in zip([0, *cuts], [*cuts, length], strict=True))
