"""An instruction as the numbers that the hardware counts with. The sequencer computes them."""

from typing import Generic, NamedTuple, TypeVar

from tailrace.hw.programs.coprocessors.resident.instructions import (
    Extent,
    File,
    Instruction,
    Operation,
    Place,
    Register,
    Room,
    Span,
    Transfer,
)
from tailrace.hw.programs.coprocessors.resident.plan import TRACKED, Plan, target_of
from tailrace.hw.programs.ir.values import FALSE, TRUE, Integer, Value, as_value, within, wrap
from tailrace.hw.programs.passes.facts import conjunction

T = TypeVar("T")


class Fields(NamedTuple, Generic[T]):
    """Of an instruction, and of each of its beats.

    Along each axis, `top` is the index in the beat's last lane, and `more` is negative in the last beat. The
    addresses move by their steps. An update writes where it reads. `uses` has a bit for each tracked file.

    A line is the inner `lane` of its tiles. It is moved down by `shift` lanes and, if it `primes`, starts in
    the tile of the beat before; so its first beat has no index.
    """

    unit: T
    target: T
    latency: T
    uses: T
    is_update: T
    outer_top: T
    outer_more: T
    inner_top: T
    inner_more: T
    read: T
    outer_step: T
    inner_step: T
    reads_down: T
    lane: T
    shift: T
    primes: T
    write: T
    write_step: T
    writes_down: T


class TransferFields(NamedTuple, Generic[T]):
    """Of a transfer. A call is an instruction unless it `receives` an answer, `loads` or `stores`."""

    receives: T
    loads: T
    stores: T
    address: T
    stride: T
    rows: T
    columns: T
    base: T
    pitch: T


def field_widths(plan: Plan) -> Fields[int]:
    """In bits."""
    units, index, address = plan.units, plan.index_bits, plan.address_bits
    return Fields(
        unit=len(units.all).bit_length(),
        target=len(units.written).bit_length(),
        latency=plan.longest.bit_length(),
        uses=len(TRACKED),
        lane=plan.side_bits,
        shift=plan.side_bits,
        **dict.fromkeys(["is_update", "reads_down", "primes", "writes_down"], 1),
        **dict.fromkeys(["outer_top", "outer_more", "inner_top", "inner_more"], index),
        **dict.fromkeys(["read", "outer_step", "inner_step", "write", "write_step"], address),
    )


def transfer_widths(plan: Plan) -> TransferFields[int]:
    """In bits."""
    length, address = plan.index_bits - 1, plan.address_bits
    return TransferFields(1, 1, 1, 32, 32, length, length, address, address)


def scalar_widths(plan: Plan) -> list[int]:
    """Of the scalars that follow an instruction's fields."""
    widths = plan.units.widths
    return [widths[Register(File.SCALAR, at)] for at in range(sum(x.file is File.SCALAR for x in widths))]


class Encoder:
    """A room has its rows of tiles one after another."""

    def __init__(self, plan: Plan) -> None:
        self._plan, self._bits, self._last = plan, plan.side_bits, plan.side - 1

    def fits(self, room: Room) -> Value:
        """Whether the coprocessor holds all those extents."""
        are_short = conjunction(
            length <= self._plan.length - self._plan.side for extent in room for length in extent
        )
        return are_short & (self.tiles(room) <= self._plan.depth)

    def tiles(self, room: Room) -> Value:
        """Of all those extents."""
        return sum((self._across(extent.rows) * self._pitch(extent) for extent in room), FALSE)

    def _across(self, length: Value) -> Value:
        return within(length, Integer(0, self._plan.length)) + self._last >> self._bits

    def _pitch(self, extent: Extent) -> Value:
        """It is odd, so that the tiles of a column differ in the low bits that the scoreboard looks at."""
        return self._across(extent.columns) | 1

    def _short(self, number: Value) -> Value:
        return wrap(number, Integer.of(self._plan.index_bits, signed=True))

    def _address(self, place: Place, outer: Value) -> Value:
        """Of the tile with that outer coordinate."""
        row, column = (outer, place.column) if place.is_down else (place.row, outer)
        start = self.tiles(place.room[:-1]) + (self._short(column) >> self._bits)
        return start + (self._short(row) >> self._bits) * self._pitch(place.room[-1])

    def _steps(self, place: Place) -> tuple[Value, Value]:
        pitch = self._pitch(place.room[-1])
        return (pitch, TRUE) if place.is_down else (TRUE, pitch)

    def instruction(self, instruction: Instruction) -> Fields[Value]:
        """Its fields."""
        unit, outer, source, target, inner, _ = instruction
        plan, side, last = self._plan, self._plan.side, self._last
        if unit.operation is Operation.MAP and isinstance(target, Place):
            inner = Span(target.inner)
        shift = self._short(source.outer - outer.start) & last if source else FALSE
        primes = FALSE if outer == Span() else shift > 0
        first = -(self._short(outer.start) & last) - side * primes
        head = self._short(inner.start) & last
        outer_step, inner_step = self._steps(source) if source else (FALSE, FALSE)
        # A line that primes starts a beat early, so it still reads from the tile of its first lane on.
        read = self._address(source, source.outer - (self._short(outer.start) & last)) if source else FALSE
        if source and shift is FALSE:
            read = self._address(source, source.outer)
        write, write_step = -primes, TRUE
        if isinstance(target, Place):
            write, write_step = self._address(target, target.outer - side * primes), self._steps(target)[0]
        return Fields(
            unit=as_value(plan.units.all.index(unit)),
            target=as_value(plan.units.written.index(target_of(instruction))),
            latency=as_value(plan.latency(unit)),
            uses=as_value(sum(plan.units.reads(unit, file) << at for at, file in enumerate(TRACKED))),
            is_update=as_value(unit.operation is Operation.UPDATE),
            outer_top=first + last,
            outer_more=self._short(outer.count) - first - side - 1,
            inner_top=last - head,
            inner_more=self._short(inner.count) + head - side - 1,
            read=read,
            outer_step=outer_step,
            inner_step=inner_step,
            reads_down=as_value(source is not None and source.is_down),
            lane=self._short(source.inner) & last if source else FALSE,
            shift=shift,
            primes=primes,
            write=write,
            write_step=write_step,
            writes_down=as_value(isinstance(target, Place) and target.is_down),
        )

    def transfer(self, transfer: Transfer) -> TransferFields[Value]:
        """Its fields."""
        room, address, stride, is_store = transfer
        ways = FALSE, as_value(not is_store), as_value(is_store)
        return TransferFields(*ways, address, stride, *room[-1], self.tiles(room[:-1]), self._pitch(room[-1]))
