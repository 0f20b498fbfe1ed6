"""A cutoff: the mask that the lanes apply, and the pairs that the host may therefore skip."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from tailrace.cores.errors import InputError
from tailrace.cores.formats import FIXED_WIDTHS, Boolean, Fixed, Float, Format, real_array
from tailrace.cores.limbs import Patterns
from tailrace.hw.hls.kernel import Variable
from tailrace.hw.hls.trace import Tracing
from tailrace.hw.hls.tracer import cast
from tailrace.hw.patterns.pairs.images import image_period
from tailrace.hw.patterns.pairs.kernel import ROLES, PairKernel
from tailrace.hw.patterns.pairs.neighbours import Points

# A length is given outright, or is the name of one of the kernel's parameters.
Length: TypeAlias = float | Sequence[float] | str
POSITION = "position"
# Squares are taken with at least binary32's range.
_EXPONENT_BITS = 8
# In fixed point, the square of the cutoff has at least about this many significant bits.
_SQUARE_BITS = 24
# The box may differ from the period of the kernel's own minimum image by this share of the cutoff.
_PERIOD_TOLERANCE = 1e-3


@dataclass(frozen=True)
class Cutoff:
    """A pair counts only if its positions are at most `radius` apart, by the minimum image in the `box`."""

    pair: PairKernel
    radius: Length
    box: Length | None

    def __post_init__(self) -> None:
        if POSITION not in self.pair.fields["source"] or len(self._position.shape) > 1:
            raise InputError(f"a cutoff needs a field called {POSITION}, a number or a vector")
        self._lengths({parameter.name: np.ones(parameter.shape) for parameter in self.pair.kernel.parameters})

    def masked(self, tracing: Tracing) -> PairKernel:
        """The pair kernel with its mask, which reuses the kernel's own distance where it can."""
        first, second = (self.pair.fields[role][POSITION] for role in ROLES)
        if any(n.operands == (first.nodes.flat[0], second.nodes.flat[0]) for n in self.pair.kernel.nodes):
            first, second = second, first
        apart = self._widened(tracing, second) - self._widened(tracing, first)
        d = list(apart) if first.shape else [apart]
        if isinstance(self.box, str):
            periods = self._named(tracing, self.box)
            d = [
                np.where((p > 0) & np.isfinite(p), x - p * np.rint(x / p), x)
                for x, p in zip(d, itertools.cycle(periods), strict=False)
            ]
        elif self.box is not None:
            periods = self._length("box", self.box, {}, len(d)).tolist()
            d = [
                x - p * np.rint(x * (1 / p)) if 0 < p < math.inf else x
                for x, p in zip(d, periods, strict=True)
            ]
        if isinstance(self.radius, str):
            (radius,) = self._named(tracing, self.radius)
        elif math.isinf(radius := self._length("cutoff", self.radius, {}, 1).item()):
            return self.pair
        is_near = np.dot(np.stack(d), np.stack(d)) <= radius * radius if len(d) > 1 else abs(d[0]) <= radius
        return replace(self.pair, mask=Variable("mask", Boolean(), np.array(is_near.node, dtype=object)))

    def geometry(
        self, fields: Mapping[str, Patterns], parameters: Mapping[str, Patterns]
    ) -> tuple[Points, float, Points]:
        """The records' positions, the distance beyond which the mask is surely false, and the periods."""
        kernel, variables = self.pair.kernel, self.pair.fields["source"]
        values = {p.name: real_array(p.format.decode(parameters[p.name])) for p in kernel.parameters}
        records = {name: real_array(field.format.decode(fields[name])) for name, field in variables.items()}
        points, (radius, periods) = (
            records[POSITION].reshape(len(records[POSITION]), -1),
            self._lengths(values),
        )
        if (bad := np.flatnonzero(~np.isfinite(points).all(axis=1))).size:
            raise InputError(f"the {POSITION} of record {bad[0]} is not finite, so it has no neighbours")
        slack = self._rounding(radius, periods, np.ptp(points, axis=0))
        for axis, given in enumerate(periods.tolist()):
            found = image_period(self.pair, POSITION, axis, records, values, radius)
            if found is not None and abs(found - given) > _PERIOD_TOLERANCE * radius + slack:
                has = f"a period of {given:.6g}" if given else "none"
                raise InputError(
                    f"{kernel.name} takes the minimum image, with a period of {found:.6g} along axis {axis}, "
                    f"but its cutoff has {has} there and would drop neighbours across the boundary; "
                    "give all_pairs the same periods as box="
                )
        return points, radius + slack, periods

    @property
    def _position(self) -> Variable:
        return self.pair.fields["source"][POSITION]

    @property
    def _format(self) -> Format:
        """The format of the mask's arithmetic: the position's if that suffices, so that logic is shared."""
        format = self._position.format
        if isinstance(format, Float):
            is_wide = format.exponent_bits >= _EXPONENT_BITS
            return format if is_wide else Float(_EXPONENT_BITS, format.fraction_bits)
        assert isinstance(format, Fixed)
        radius = 1.0 if isinstance(self.radius, str) else self._length("cutoff", self.radius, {}, 1).item()
        places = _SQUARE_BITS - 2 * math.frexp(radius)[1]
        if places <= format.fraction_bits and format == Fixed(format.integer_bits, format.fraction_bits):
            return format
        bits = min(format.integer_bits + 1, FIXED_WIDTHS[-1] - format.fraction_bits)
        return Fixed(bits, min(max(places, format.fraction_bits), FIXED_WIDTHS[-1] - bits))

    def _widened(self, tracing: Tracing, variable: Variable) -> Any:
        """The variable cast to `_format`. In fixed point, a parameter with another format keeps it."""
        format, own = self._format, variable.format
        if isinstance(format, Fixed) and own != self._position.format:
            return tracing.value(variable)
        return cast(tracing.value(variable), format)

    def _named(self, tracing: Tracing, name: str) -> list[Any]:
        """The traced elements of a parameter."""
        parameter = self._parameter(name)
        value = self._widened(tracing, parameter)
        return list(np.ravel(value)) if parameter.shape else [value]

    def _rounding(self, radius: float, periods: Points, extents: Points) -> float:
        """A bound on how far rounding can make the mask underestimate a distance."""
        named = [self._parameter(x).format for x in (self.radius, self.box) if isinstance(x, str)]
        named = [format for format in named if format != self._position.format]
        floats = [format for format in (self._format, *named) if isinstance(format, Float)]
        relative = max((2.0 ** (2 - format.precision) for format in floats), default=0)
        fixed = [format for format in (self._format, *named) if isinstance(format, Fixed)]
        step = max((2.0**-format.fraction_bits for format in fixed), default=0)
        spans, lengths = (extents + periods)[periods > 0], periods[periods > 0]
        images = float(np.linalg.norm(relative * spans + step * (spans / lengths)))
        if math.isinf(radius):
            return images
        return (
            images
            + math.sqrt(radius**2 * (1 + 2 * relative * len(periods)) + 2 * step * len(periods))
            - radius
        )

    def _lengths(self, values: Mapping[str, Any]) -> tuple[float, Points]:
        """The radius, and each axis's period or zero."""
        radius = self._length("cutoff", self.radius, values, 1).item()
        periods = self._length("box", 0 if self.box is None else self.box, values, self._position.nodes.size)
        format, squared = self._format, 2 * math.log2(radius) if 0 < radius < math.inf else 0
        if (
            isinstance(format, Float)
            and squared
            and not format.precision - format.bias < squared < format.bias - 2
        ):
            raise InputError(
                f"the square of the cutoff {radius:g} is beyond {self._position.format}; "
                "choose other units, or a format with more exponent bits"
            )
        return radius, np.where(np.isinf(periods), 0, periods)

    def _length(self, option: str, length: Length, values: Mapping[str, Any], count: int) -> Points:
        if isinstance(length, str) and length not in values:
            raise InputError(f"{option} names {length!r}, which is no parameter of {self.pair.kernel.name}")
        array = real_array(values[length] if isinstance(length, str) else length).ravel()
        if len(array) not in (1, count) or not np.all(array >= 0):
            counts = "one length" + f" or {count}" * (count > 1)
            raise InputError(f"{option} is {array.tolist()}; give {counts}, not negative")
        return np.broadcast_to(array, count)

    def _parameter(self, name: str) -> Variable:
        return next(parameter for parameter in self.pair.kernel.parameters if parameter.name == name)
