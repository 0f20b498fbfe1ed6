"""Search for a format for each variable of a program or a stream, against its error from end to end.

A run in Python shows which variables hold floats, and how large they get. The search then finds the fewest
bits that serve all of them alike, once in fixed point and once in floating point, and takes from each
variable in turn what it can spare.
"""

import bisect
import math
import sys
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from types import FrameType
from typing import Any, TypeAlias

import numpy as np

from tailrace.cores.formats import FIXED_WIDTHS, Fixed, Float, Format

Formats: TypeAlias = Mapping[str, Format]
Error: TypeAlias = Callable[[Formats], float]
"""It is NaN for formats that cannot be built."""
Maker: TypeAlias = Callable[[str, int], Format]
"""A variable's format with so many significant bits."""

MOST_LINES = 50_000
"""Of a run that are watched. If later values are larger, the search adds integer bits until they fit."""
MOST_TRIMMED = 16
"""Variables, the largest arrays first, that get a search of their own."""
MOST_BITS = 52
SPARE_INTEGER_BITS = (0, 2, 8)


@dataclass
class Extent:
    """The least and the greatest value that a variable has had, and the most elements."""

    least: float = 0.0
    greatest: float = 0.0
    elements: int = 1

    def add(self, values: Any) -> None:
        """Both parts of a complex number count."""
        parts = np.concatenate([np.ravel(np.real(values)), np.ravel(np.imag(values))])
        finite = parts[np.isfinite(parts)]
        self.least, self.greatest = (
            float(finite.min(initial=self.least)),
            float(finite.max(initial=self.greatest)),
        )
        self.elements = max(self.elements, np.size(values))

    def fixed(self, bits: int, spare: int) -> Fixed:
        """With that many significant bits, and so many more integer bits than it has needed."""
        size = math.frexp(max(-self.least, self.greatest) * 1.05)[1] + spare
        integer_bits = min(max(size, 0) + 1, FIXED_WIDTHS[-1] // 2)
        return Fixed(integer_bits, min(max(bits - size, 1), FIXED_WIDTHS[-1] // 2))


def observe(run: Callable[[], Any], file: str) -> dict[str, Extent]:
    """The float variables of that file's functions in a run. A view counts as the array that it is of."""
    extents: dict[str, Extent] = {}
    owners: dict[int, tuple[Any, str]] = {}
    views, lines = set[str](), 0

    def watch(frame: FrameType, event: str, argument: Any) -> Any:
        nonlocal lines
        if frame.f_code.co_filename != file or frame.f_code.co_name.startswith("<") or lines > MOST_LINES:
            return None
        lines += 1
        for name, item in frame.f_locals.items():
            if isinstance(item, np.ndarray) and item.dtype.kind in "fc":
                base = item if item.base is None else item.base
                if owners.setdefault(id(base), (base, name))[1] != name and name not in extents:
                    views.add(name)
                lines += item.size // 1000
            elif not _is_float(item):
                continue
            if name not in views:
                extents.setdefault(name, Extent()).add(list(item) if hasattr(item, "append") else item)
        return watch

    previous = sys.gettrace()
    sys.settrace(watch)
    try:
        run()
    finally:
        sys.settrace(previous)
    return extents


def _is_float(item: Any) -> bool:
    if hasattr(item, "append") and hasattr(item, "pop"):
        return (
            bool(len(item))
            and all(isinstance(x, int | float | complex) for x in item)
            and any(map(_is_float, item))
        )
    return isinstance(item, float | complex | np.inexact)


def search(
    extents: Mapping[str, Extent], error: Error, bound: float, pinned: Collection[str] = ()
) -> Iterator[tuple[str, dict[str, Format]]]:
    """The narrowest formats within the bound, in fixed point and in floating point, each with a label."""
    free = {name: own for name, own in extents.items() if name not in pinned}
    order = sorted(free, key=lambda name: -free[name].elements)[:MOST_TRIMMED]
    size = max((math.frexp(max(-own.least, own.greatest))[1] for own in free.values()), default=0)

    def fixed(spare: int) -> Maker:
        return lambda name, bits: free[name].fixed(bits, spare)

    def floating(exponent_bits: int) -> Maker:
        return lambda name, bits: Float(exponent_bits, bits)

    families = {
        "fixed": list(map(fixed, SPARE_INTEGER_BITS)),
        "floats": [floating(own) for own in (6, 8, 11) if size < 2 ** (own - 2)],
    }
    for label, makers in families.items() if free else ():
        for make in makers:
            if found := _trimmed(list(free), order, make, error, bound):
                yield f"{label} by variable", found
                break


def _trimmed(
    names: list[str], order: list[str], make: Maker, error: Error, bound: float
) -> dict[str, Format] | None:
    def formats(bits: Mapping[str, int]) -> dict[str, Format]:
        return {name: make(name, bits[name]) for name in names}

    def least(high: int, widths: Callable[[int], Mapping[str, int]]) -> int:
        """By bisection. The bound is known to hold at `high`."""
        return 2 + bisect.bisect_left(
            range(2, high), True, key=lambda own: error(formats(widths(own))) <= bound
        )

    enough = next((x for x in (17, 35, MOST_BITS) if error(formats(dict.fromkeys(names, x))) <= bound), None)
    if enough is None:
        return None
    # One bit to spare lets more variables go far down than it costs the others.
    common = least(enough, lambda own: dict.fromkeys(names, own))
    start = dict.fromkeys(names, common + 1)
    bits = start if error(formats(start)) <= bound else dict.fromkeys(names, common)
    for name in order:
        bits[name] = least(bits[name], lambda own: bits | {name: own})  # noqa: B023
    return formats(bits)
