"""What the products that share an array compute, as one set of lanes and one kind of cell."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from tailrace.cores.graph.timing import Timing
from tailrace.hw.programs.coprocessors.products.arithmetic import Arithmetic, arithmetic_for
from tailrace.hw.programs.coprocessors.products.array import Grid
from tailrace.hw.programs.coprocessors.products.edges import Lane, Use, address_of, ports_for
from tailrace.hw.programs.coprocessors.products.formulas import Formula, Merger, width_of, widths_of
from tailrace.hw.programs.coprocessors.products.product import (
    COLUMN,
    ROW,
    TERM,
    Piece,
    Product,
    pieces,
)
from tailrace.hw.programs.coprocessors.products.shape import Shape
from tailrace.hw.programs.ir.rewrite import substituted
from tailrace.hw.programs.ir.values import (
    FALSE,
    SIZE,
    TRUE,
    Value,
    as_value,
)
from tailrace.hw.programs.passes.facts import conjunction

AXES = ("batch", "row", "column", "term")


class Loader(NamedTuple):
    """Fills one side's buffers with vectors along the terms or across them, in the calls that it `serves`."""

    side: int
    is_across: bool
    serves: Value
    lane: Lane


class Output(NamedTuple):
    """A store port's elements, of `size` bytes."""

    size: int
    address: Value


class Work:
    """What does not depend on the array's shape. The products get common indices."""

    def __init__(self, products: Sequence[Product], timing: Timing) -> None:
        self.timing, self.merge = timing, Merger()
        self.indices = tuple(self.merge.symbol(name, SIZE) for name in AXES)
        self.products = [substituted(x, dict(zip(x.indices, self.indices, strict=True))) for x in products]
        self.counts = [self.merge(x.axes[at].count for x in self.products) for at in range(len(AXES))]
        self.is_empty = self.merge(
            ~conjunction(count > 0 for _, count in x.axes[:TERM]) for x in self.products
        )
        masked = [
            any(side.present is not TRUE for side in sides)
            for sides in zip(*((x.left, x.right) for x in products), strict=True)
        ]
        self.arithmetic: Arithmetic = arithmetic_for(products[0].recurrence, (masked[0], masked[1]))
        self.totals = products[0].recurrence.totals
        self.merge.varying.update(self.totals)
        self.elements = [self.arithmetic.element(side) for side in range(2)]
        self.loaders = [loader for side in range(2) for loader in self._loaders(side)]
        self.start, self.filler = self._start()
        self.outputs, self.drainer = self._finish()
        self.directions = [[x.is_across for x in self.loaders if x.side == side] for side in range(2)]
        self.least_columns = max(product.least_columns for product in products)
        self.cell = functools.cache(self._cell)

    def grid(self, shape: Shape, latency: int) -> Grid:
        """Of that shape, for cells of that latency."""
        return Grid(
            shape=shape,
            latency=latency,
            total_width=width_of(self.totals),
            widths=[width_of(element) for element in self.elements],
            directions=self.directions,
            start=self.start,
            family=self.timing.family,
        )

    def _cell(self, terms: int, dsp_price: float | None) -> Formula:
        """The totals from so many left elements, as many right ones, and the totals."""
        lefts, rights = ([self.arithmetic.element(side) for _ in range(terms)] for side in range(2))
        inputs = [x for element in (*lefts, *rights, self.totals) for x in element]
        return Formula(
            inputs,
            self.arithmetic.step(lefts, rights),
            widths_of(self.totals),
            replace(self.timing, dsp_price=dsp_price),
        )

    def _within(self, product: Product, axis: int) -> Value:
        return self.indices[axis] < product.axes[axis].count

    def _loaders(self, side: int) -> list[Loader]:
        across, found = (ROW, COLUMN)[side], []
        calls = [{x.along: x for x in pieces((p.left, p.right)[side], across) or ()} for p in self.products]

        def use(product: Product, piece: Piece) -> Use:
            present = self._within(product, TERM) & piece.operand.present
            inside = (
                present & piece.covers & (self._within(product, across) if piece.along == across else TRUE)
            )
            element = self.arithmetic.encode(side, piece.operand.values, present)
            return Use(piece.operand.loads, [piece.covers, *element], inside)

        for along in (TERM, across):
            uses = [
                use(x, own[along]) if along in own else None
                for x, own in zip(self.products, calls, strict=True)
            ]
            if any(uses):
                lane = Lane(
                    uses, [1, *widths_of(self.elements[side])], self.indices, along, self.merge, self.timing
                )
                found.append(
                    Loader(side, along == across, self.merge(as_value(x is not None) for x in uses), lane)
                )
        return found

    def _start(self) -> tuple[int | None, Lane | None]:
        """The pattern that all sums start from, or else the lane that computes it."""
        values = self.products[0].start.values
        if all(x.start.values == values for x in self.products) and all(
            x.constant is not None for x in values
        ):
            pattern = 0
            for value, width in reversed(list(zip(values, widths_of(self.totals), strict=True))):
                pattern = pattern << width | value.detail % (1 << width)
            return pattern, None
        uses = [Use(x.start.loads, x.start.values, x.guard & self._within(x, COLUMN)) for x in self.products]
        return None, Lane(uses, widths_of(self.totals), self.indices, COLUMN, self.merge, self.timing)

    def _finish(self) -> tuple[list[Output], Lane]:
        """The lane gives, for each port, whether to store and what."""
        ports = ports_for([x.stores for x in self.products], COLUMN)
        sizes = [next(store for store in port if store).array.element_bytes for port in ports]
        uses = []
        for at, product in enumerate(self.products):
            inside = product.guard & self._within(product, COLUMN)
            pairs = [(inside & x.when, x.value) if (x := port[at]) else (FALSE, None) for port in ports]
            uses.append(Use(product.loads, [x for pair in pairs for x in pair], inside))
        widths = [width for size in sizes for width in (1, 8 * size)]
        addresses = [self.merge(address_of(store) if store else None for store in port) for port in ports]
        return list(map(Output, sizes, addresses)), Lane(
            uses, widths, self.indices, COLUMN, self.merge, self.timing
        )
