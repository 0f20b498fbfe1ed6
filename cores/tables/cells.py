"""The binary tree of intervals that a table's segments are taken from.

A segment is a power of two long and starts at a multiple of its length, so an input's upper bits
number it and the lower bits are the position in it.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from fractions import Fraction
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tailrace.cores.tables.curve import HALVES, SETTLED_SHARE, TERMS, Curve, Fit, Reals
from tailrace.cores.tables.grid import TWO, Grid, Piece, floor_log2

MOST_SEGMENTS = 4096
MOST_LEVELS = 300
# With 2^this many inputs, a sampled series can be taken one input further without harm.
DENSE_BITS = 8
# Under a relative bound, a segment's values stay this near their middle. Scaled, they are then below 4.
RELATIVE_SWING = 0.25


class Profile(NamedTuple):
    """The worst over some segments. Under a relative bound, each is first scaled to start in [1, 2)."""

    errors: Reals  # for each degree
    sizes: Reals  # of each term

    @classmethod
    def worst(cls, profiles: Sequence[Profile]) -> Profile:
        """The worst of them all."""
        return cls(*np.max(profiles, axis=0))


class Cell:
    """A piece's inputs from number × 2^level up to the next multiple, for a family of curves."""

    def __init__(
        self, curves: Sequence[Curve], grid: Grid, piece: Piece, level: int, parent: Cell | None = None
    ) -> None:
        self.curves, self.grid, self.piece, self.level, self._parent = curves, grid, piece, level, parent
        length = TWO**level
        self.number = math.floor(piece.first / length)
        self.start, self.stop = self.number * length, (self.number + 1) * length
        self.depth: int = parent.depth + 1 if parent else 0
        self.is_point = piece.first == piece.last
        self.ends = piece.sign * self.start, piece.sign * self.stop
        self._profiles: dict[int, Profile] = {}

    @classmethod
    def roots(cls, curves: Sequence[Curve], grid: Grid, pieces: Sequence[Piece]) -> list[Cell]:
        """A cell around each piece, all of one length."""
        level = floor_log2(max(abs(end) for piece in pieces for end in piece.ends) or Fraction(1)) + 1
        return [cls(curves, grid, piece, level) for piece in pieces]

    @cached_property
    def children(self) -> list[Cell]:
        """Its halves that hold an input, in the order of the inputs."""
        if self.depth >= MOST_LEVELS:
            raise self.curves[0].refusal(
                self.piece.ends[1], f"it needs segments of over {MOST_LEVELS} lengths; narrow the domain"
            )
        middle, piece = (self.start + self.stop) / 2, self.piece
        halves = (
            piece._replace(last=min(piece.last, self.grid.before(middle))),
            piece._replace(first=max(piece.first, self.grid.from_on(middle))),
        )
        held = [half for half in halves[:: piece.sign] if half.first <= half.last]
        return [Cell(self.curves, self.grid, half, self.level - 1, self) for half in held]

    @cached_property
    def fits(self) -> list[Fit]:
        """Each curve on its inputs, or where that is about the same, on its whole length."""
        piece, grid = self.piece, self.grid
        is_whole = piece.first <= grid.from_on(self.start) < piece.last == grid.before(self.stop)
        is_dense = self.level - grid.level(piece.last) >= DENSE_BITS
        fits = []
        for member, curve in enumerate(self.curves):
            if self._parent and not self.is_point and curve.is_settled(self._parent.fits[member]):
                fits.append(self._parent.fits[member].over(*(self.ends if is_whole else piece.ends)))
            else:
                fits.append(
                    curve.fit(*piece.ends).over(*(self.ends if is_whole and is_dense else piece.ends))
                )
        return fits

    @cached_property
    def is_regular(self) -> bool:
        """Whether the series of all cells below it follow from its own by halving."""
        pairs = zip(self.curves, self.fits, strict=True)
        return all((fit.start, fit.stop) == self.ends and curve.is_settled(fit) for curve, fit in pairs)

    def below(self, depth: int) -> Iterator[Cell]:
        """The cells that many levels down."""
        if not depth:
            yield self
        for child in self.children if depth else ():
            yield from child.below(depth - 1)

    def polynomial(self, member: int, degree: int) -> Fit:
        """A curve cut at that degree, as a series over the cell's whole length."""
        return self._trimmed[member].cut(degree + 1).over(*self.ends)

    def profile(self, depth: int) -> Profile:
        """The worst of the cells that many levels down."""
        if self.is_point:
            depth = 0
        if depth not in self._profiles:
            if depth and not self.is_regular:
                profile = Profile.worst([child.profile(depth - 1) for child in self.children])
            else:
                profile = self._measure(depth)
            self._profiles[depth] = profile
        return self._profiles[depth]

    @cached_property
    def _trimmed(self) -> list[Fit]:
        """The fits without their last terms if those are mere noise, which extrapolation would magnify."""

        def trim(curve: Curve, fit: Fit) -> Fit:
            tails = np.cumsum(np.abs(fit.reals[:0:-1]))
            return fit.cut(1 + int(np.sum(tails > SETTLED_SHARE * curve.allowance(fit))))

        pairs = zip(self.curves, self.fits, strict=True)
        return [fit if (fit.start, fit.stop) == self.ends else trim(curve, fit) for curve, fit in pairs]

    def _measure(self, depth: int) -> Profile:
        fits = self._trimmed
        terms = np.array([[fit.reals] for fit in fits])
        for _ in range(depth):
            terms = np.concatenate([terms @ half for half in HALVES], axis=1)
        sizes = np.abs(terms)
        errors = np.zeros_like(sizes) + np.array([[[fit.doubt]] for fit in fits])
        errors[..., :-1] += np.cumsum(sizes[..., :0:-1], axis=-1)[..., ::-1]
        if self.level - depth <= self.grid.level(self.piece.first):  # each input has its own constant
            errors[:], sizes[..., 1:] = 0, 0
        if self.curves[0].relative:
            middle, swing = sizes[..., :1], errors[..., :1]
            if np.any(swing > RELATIVE_SWING * middle):
                return Profile(np.full(TERMS, np.inf), np.full(TERMS, np.inf))
            unit = np.ldexp(1.0, scale_of(middle - swing, self.curves[0].error))
            errors, sizes = errors / unit, sizes / unit
        if length := min(abs(fit.stop - fit.start) for fit in fits):
            sizes *= float(min(TWO**self.level / length, TWO**32)) ** np.arange(TERMS)
        return Profile(errors.max(axis=(0, 1)), sizes.max(axis=(0, 1)))


def scale_of(least: Reals | float, error: float) -> Reals:
    """The greatest exponent whose power of two no result falls below, given the least exact magnitude."""
    exponent: Reals = np.frexp(least * (1 - error))[1] - 1
    return exponent
