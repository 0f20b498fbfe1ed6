"""Checks of the sizes that a user asks for."""

import enum
import math
import re
from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any, TypeVar

from tailrace.cores.errors import InputError

MOST_DEVICES = 64

_Preset = TypeVar("_Preset")
_Choice = TypeVar("_Choice", bound=enum.Enum)


def find_preset(design: str, presets: Mapping[str, _Preset], name: str) -> _Preset:
    """The preset of that name, in any letter case."""
    if (key := str(name).strip().lower()) not in presets:
        raise InputError(f"{design} has no preset {name!r}; choose from {', '.join(presets)}")
    return presets[key]


def choice(kind: type[_Choice], name: Any) -> _Choice:
    """The member of the enumeration with that value, in any letter case."""
    try:
        return name if isinstance(name, kind) else kind(str(name).strip().lower())
    except ValueError:
        choices = ", ".join(each.value for each in kind)
        raise InputError(f"there is no {kind.__name__.lower()} {name!r}; choose from {choices}") from None


def whole(name: str, value: Any, least: int, greatest: int) -> int:
    """The value, if it is an integer in that range."""
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= greatest:
        raise InputError(f"{name} is a whole number from {least:,} to {greatest:,}, not {value!r}")
    return int(value)


def power_of_two(name: str, value: Any, least: int, greatest: int) -> int:
    """The value, if it is a power of two in that range."""
    if (number := whole(name, value, least, greatest)).bit_count() != 1:
        raise InputError(f"{name} is a power of two from {least:,} to {greatest:,}, not {value}")
    return number


def read_bytes(name: str, value: Any) -> int:
    """Bytes from a count, or from text such as "64 MiB", "1.5MB" or "64k". A letter alone is binary."""
    match = re.fullmatch(
        r"\s*(\d{1,13}(?:\.\d*)?(?:e\+?\d\d?)?)\s*(?:([kmg])(i?))?(b?)\s*", str(value).lower()
    )
    if not match:
        raise InputError(f"{name} is a number of bytes, such as 65536 or 64MiB, not {value!r}")
    number, prefix, binary, unit = match.groups()
    return int(float(number) * (1000 if unit and not binary else 1024) ** " kmg".index(prefix or " "))


def read_grid(name: str, value: Any, *, axes: int, most: int) -> tuple[int, ...]:
    """Counts along each axis, from (2, 3) or "2x3". A single count gives the squarest grid."""
    counts = value
    if isinstance(value, str) and re.fullmatch(r"\s*\d{1,9}\s*([xX×*,]\s*\d{1,9}\s*)*", value):
        counts = [int(digits) for digits in re.findall(r"\d+", value)]
    elif isinstance(value, Integral):
        counts = [value]
    if isinstance(counts, str) or not isinstance(counts, Sequence) or len(counts) not in (1, axes):
        example = "x".join("21111"[:axes])
        raise InputError(
            f"{name} are a count, or one for each of {axes} axes, such as {example}; not {value!r}"
        )
    grid = [whole(f"the number of {name}", count, 1, most) for count in counts]
    if math.prod(grid) > most:
        raise InputError(f"there can be 1 to {most} {name}, not {'x'.join(map(str, grid))}")
    return tuple(grid) if len(grid) == axes else _squarest(grid[0], axes)


def _squarest(count: int, axes: int) -> tuple[int, ...]:
    if axes == 1:
        return (count,)
    grids = ((k, *_squarest(count // k, axes - 1)) for k in range(1, count + 1) if count % k == 0)
    return min(tuple(sorted(grid, reverse=True)) for grid in grids)
