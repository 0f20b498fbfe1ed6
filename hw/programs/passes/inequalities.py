"""Show that linear inequalities over the integers have no solution, by Fourier-Motzkin elimination."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple, TypeAlias

from tailrace.hw.programs.ir.values import Value

Terms: TypeAlias = tuple[tuple[Value, int], ...]

_MOST_INEQUALITIES = 200


class Inequality(NamedTuple):
    """`Σ coefficient × unknown + offset ≥ 0`. The unknowns are in order of rank."""

    terms: Terms
    offset: int

    @classmethod
    def of(cls, coefficients: Mapping[Value, int], offset: int) -> "Inequality":
        """In lowest terms. Rounding the offset down loses no integer solution."""
        divisor = math.gcd(*coefficients.values()) or 1
        terms = [(unknown, factor // divisor) for unknown, factor in coefficients.items() if factor]
        return cls(tuple(sorted(terms, key=lambda term: term[0].rank)), offset // divisor)

    def holds(self, point: Mapping[Value, int]) -> bool:
        """Whether it is true there. Unknowns that the point leaves out are zero."""
        return sum(factor * point.get(unknown, 0) for unknown, factor in self.terms) + self.offset >= 0


def solve(inequalities: Iterable[Inequality]) -> dict[Value, int] | None:
    """None only if there is no solution. Otherwise a point, which is nearly always a solution."""
    system: dict[Terms, int] = {}
    if not all(_add(system, inequality) for inequality in inequalities):
        return None
    mentions = Counter(unknown for terms in system for unknown, _ in terms)
    steps = []
    for unknown in sorted(mentions, key=mentions.__getitem__):
        bounds = [(own, system.pop(terms)) for terms in list(system) if unknown in (own := dict(terms))]
        steps.append((unknown, bounds))
        for lower in (bound for bound in bounds if bound[0][unknown] > 0):
            for upper in (bound for bound in bounds if bound[0][unknown] < 0):
                if not _add(system, _eliminated(unknown, *lower, *upper)):
                    return None
        if len(system) > _MOST_INEQUALITIES:
            break
    point: dict[Value, int] = {}
    for unknown, bounds in reversed(steps):
        point[unknown] = _between(unknown, bounds, point)
    return point


def _add(system: dict[Terms, int], inequality: Inequality) -> bool:
    """Keeps the tighter of two parallel inequalities. False if this one cannot hold."""
    terms, offset = inequality
    if terms:
        system[terms] = min(offset, system.get(terms, offset))
    return bool(terms) or offset >= 0


def _eliminated(
    unknown: Value, lower: dict[Value, int], lower_offset: int, upper: dict[Value, int], upper_offset: int
) -> Inequality:
    a, b = -upper[unknown], lower[unknown]
    total = {x: a * factor for x, factor in lower.items()}
    for x, factor in upper.items():
        total[x] = total.get(x, 0) + b * factor
    return Inequality.of(total, a * lower_offset + b * upper_offset)


def _between(unknown: Value, bounds: list[tuple[dict[Value, int], int]], point: dict[Value, int]) -> int:
    """The number nearest to zero that the bounds leave, given the other unknowns."""
    lows, highs = [0], []
    for terms, offset in bounds:
        rest = offset + sum(factor * point.get(x, 0) for x, factor in terms.items() if x is not unknown)
        if terms[unknown] > 0:
            lows.append(-(rest // terms[unknown]))
        else:
            highs.append(rest // -terms[unknown])
    return min([max(lows), *highs])
