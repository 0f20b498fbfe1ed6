"""Inputs for a pipeline, as bit patterns: computed corner cases, and weighted random values."""

import itertools
import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.random import Generator

from tailrace.cores.formats import Boolean, Fixed, Float, Format, pattern_array
from tailrace.cores.limbs import Patterns
from tailrace.hw.hls.kernel import UNBOUNDED, Kernel, Variable
from tailrace.hw.hls.pipeline import Pipeline

FEWEST, MOST = 50, 1000
EVALUATIONS = 30_000
"""A batch has this many operations in all, so long as that makes between FEWEST and MOST inputs."""
CANDIDATES = 4
"""Random inputs drawn for each one that is kept."""

_Bounds = tuple[float, float]
_Draw = Callable[[Format, _Bounds, int, Generator], Patterns]


def parameters(pipeline: Pipeline, given: Mapping[str, Any], rng: Generator) -> dict[str, Patterns]:
    """Each parameter's given value, or else its default, or else a random one from its range or near 1."""
    held = {}
    for parameter in pipeline.kernel.parameters:
        value = given.get(parameter.name, parameter.default)
        if value is None:
            least, greatest = parameter.range if _is_finite(parameter.range) else (0.5, 1.5)
            value = np.clip(rng.uniform(least, greatest, parameter.shape), *parameter.range)
            held[parameter.name] = _saturating(parameter).encode(value)
        else:
            held[parameter.name] = parameter.encode_setting(value)
    return held


def batches(
    pipeline: Pipeline, held: Mapping[str, Patterns], rng: Generator, count: int | None = None
) -> dict[str, list[Patterns]]:
    """Two batches with an array for each argument, all inside the declared ranges.

    "ordinary" values are of moderate size. "extreme" ones are corner cases, values from the whole format,
    and arguments that nearly cancel.
    """
    arguments = pipeline.kernel.arguments
    size = count or min(max(EVALUATIONS // len(pipeline.kernel.nodes), FEWEST), MOST)

    def draw(source: _Draw, rows: int) -> list[Patterns]:
        return [
            source(_format(a), _interest(a, pipeline.kernel), rows * a.nodes.size, rng).reshape(
                rows, *a.shape
            )
            for a in arguments
        ]

    def varied(candidates: list[Patterns], rows: int) -> list[Patterns]:
        """Puts inputs with a new result first, which thins out NaNs and flat tails."""
        candidates = _accepted(
            pipeline, [_confined(x, a, rng) for a, x in zip(arguments, candidates, strict=True)], held
        )
        results = pipeline.model(*candidates, raw=True, **held)
        columns = [r.reshape(len(r), -1) for r in (results if isinstance(results, tuple) else [results])]
        first = {tuple(row): k for k, row in reversed(list(enumerate(np.hstack(columns).tolist())))}
        is_repeat = ~np.isin(np.arange(len(candidates[0])), list(first.values()))
        return [patterns[np.argsort(is_repeat, kind="stable")[:rows]] for patterns in candidates]

    ordinary = varied(draw(_ordinary, CANDIDATES * size), size)
    parts = [
        draw(_corners, size // 2),
        varied(draw(_anywhere, CANDIDATES * size), size // 4),
        draw(_ordinary, size - size // 2 - size // 4),
    ]
    for k, (before, argument) in enumerate(itertools.pairwise(arguments), 1):
        if (before.format, before.shape) == (argument.format, argument.shape):
            parts[-1][k] = _near(parts[-1][k - 1], _format(argument), rng)
    extreme = [np.concatenate(columns) for columns in zip(*parts, strict=True)]
    return {
        kind: _accepted(pipeline, [_confined(x, a, rng) for a, x in zip(arguments, batch, strict=True)], held)
        for kind, batch in (("ordinary", ordinary), ("extreme", extreme))
    }


def _accepted(pipeline: Pipeline, batch: list[Patterns], held: Mapping[str, Patterns]) -> list[Patterns]:
    """The batch, with inputs that call a fixed-point table outside its domain replaced by others."""
    named = {a.name: x[np.newaxis] for a, x in zip(pipeline.kernel.arguments, batch, strict=True)}
    count = len(batch[0])
    passing = np.flatnonzero(pipeline.domain_check.failures(named, held, {}, (1, count)) == 0)
    return [x[np.resize(passing, count)] for x in batch] if len(passing) else batch


def _format(argument: Variable) -> Format:
    assert not isinstance(argument.format, Boolean)
    return argument.format


def _saturating(variable: Variable) -> Format:
    format = _format(variable)
    return replace(format, overflow="saturate") if isinstance(format, Fixed) else format


def _interest(argument: Variable, kernel: Kernel) -> _Bounds:
    """Its declared range, or else the domain of a table that it goes straight into."""
    tables = (n.detail for n in kernel.nodes if n.primitive == "table" and n.operands[0] in argument.nodes)
    table = next(tables, None)
    return argument.range if _is_finite(argument.range) or table is None else table.domain


def _is_finite(bounds: _Bounds) -> bool:
    return math.isfinite(bounds[1] - bounds[0])


def _ordinary(format: Format, bounds: _Bounds, count: int, rng: Generator) -> Patterns:
    """Values uniform between the bounds, if they are finite, or else of sizes from 1/32 to 32."""
    (least, greatest), sizes = bounds, 2 ** rng.uniform(-5, 5, count)
    if _is_finite(bounds):
        values = rng.uniform(least, greatest, count)
    elif math.isfinite(least) != math.isfinite(greatest):
        values = least + sizes if math.isfinite(least) else greatest - sizes
    else:
        values = rng.choice([-1, 1], count) * sizes
    if isinstance(format, Fixed):
        least, greatest = np.ldexp(np.array(format.limits, float), -format.fraction_bits)
        fits = (least <= values) & (values <= greatest)
        values = np.where(fits, values, rng.uniform(least, greatest, count))
    spare_bits = max(format.fraction_bits - 52, 0) if isinstance(format, Float) else 0
    return format.encode(values) | pattern_array(_random_bits(spare_bits, count, rng), format)


def _anywhere(format: Format, bounds: _Bounds, count: int, rng: Generator) -> Patterns:
    return pattern_array(_random_bits(format.width, count, rng), format)


def _corners(format: Format, bounds: _Bounds, count: int, rng: Generator) -> Patterns:
    """Corners and their two neighbours, in random order. The format's own limits come most often."""
    values = [0.5, 1.5, 2, 2.5, math.e, *(k * math.pi / 2 for k in (0.5, 1, 2, 3, 4, 1000))]
    sign = 1 << format.width - 1
    if isinstance(format, Float):
        normal = 1 << format.fraction_bits
        limits = [0, 1, normal - 1, normal, sign - normal - 1, sign - normal, sign - normal // 2]
        limits += [pattern | sign for pattern in limits]
        # Where whole numbers begin, and where squares and exponentials leave the format.
        values += [2.0**format.fraction_bits, 2.0 ** min(format.bias // 2 + 1, 1000)]
        for edge in format.bias + 1, format.bias - 1, format.bias + format.fraction_bits:
            values += [edge, edge * math.log(2), math.sqrt(edge * math.log(2))]
    else:
        limits = [0, 1, sign - 1, sign, 2 * sign - 1]
    limits += format.encode([1, -1, *bounds]).tolist()
    centres = [*format.encode([*values, *np.negative(values)]).tolist(), *limits]
    patterns = [(centre + step) % (2 * sign) for centre in centres for step in (-1, 0, 1)]
    patterns += limits * (len(patterns) // len(limits))
    return rng.permutation(np.resize(rng.permutation(pattern_array(patterns, format)), count))


def _near(patterns: Patterns, format: Format, rng: Generator) -> Patterns:
    """The same values with some low bits changed, and as floats with either sign."""
    changes = _random_bits(format.fraction_bits, patterns.size, rng)
    changes >>= rng.integers(0, format.fraction_bits + 1, patterns.size).astype(object)
    if isinstance(format, Float):
        changes |= _random_bits(1, patterns.size, rng) << format.width - 1
    return patterns ^ pattern_array(changes, format).reshape(patterns.shape)


def _confined(patterns: Patterns, argument: Variable, rng: Generator) -> Patterns:
    """The batch, with values outside the argument's range replaced by others that are inside."""
    if (bounds := argument.range) == UNBOUNDED:
        return patterns
    values = argument.format.decode(patterns)
    is_inside = (bounds[0] <= values) & (values <= bounds[1])
    choices = patterns[is_inside] if is_inside.any() else _saturating(argument).encode(bounds)
    return np.where(is_inside, patterns, rng.choice(choices, patterns.shape))


def _random_bits(width: int, count: int, rng: Generator) -> Patterns:
    """Python integers of up to 128 bits."""
    low, high = rng.integers(0, 2**64, (2, count), np.uint64).astype(object)
    return np.asarray((high << 64 | low) >> 128 - width)
