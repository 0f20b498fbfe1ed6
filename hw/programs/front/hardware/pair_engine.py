"""A call of a symmetric `tr.all_pairs` on its own engine."""

from functools import lru_cache

import numpy as np

from tailrace.cores.errors import InputError
from tailrace.cores.graph.circuit import Circuit, Port
from tailrace.cores.graph.word import Graph, join
from tailrace.cores.limbs import LIMB_BITS, limb_count
from tailrace.hw.patterns.all_pairs import AllPairs
from tailrace.hw.programs.chains.dense import DenseBlock
from tailrace.hw.programs.front.builder import Builder
from tailrace.hw.programs.front.hardware.ports import Call, Results, evaluate, lengths
from tailrace.hw.programs.front.objects import Scalar, Shape, whole
from tailrace.hw.programs.ir.values import Integer, Value, as_value, bits


@lru_cache(maxsize=8)  # all calls of one pattern share its block
def block_of(pattern: AllPairs) -> DenseBlock | None:
    """None if a loop serves as well, or if its numbers are too wide or its sums too narrow for the block."""
    if not pattern.reaction or pattern.lanes == 1:
        return None
    widths = [x.format.width for x in (*pattern.fields.values(), *pattern.kernel.parameters)]
    # A count of the pairs outside a table's domain must not wrap to zero.
    may_wrap = pattern.domain_check and pattern.sizes.capacity >> pattern.own[0].sum.format.width
    return None if max(widths, default=0) > LIMB_BITS or may_wrap else DenseBlock(pattern)


def call_engine(b: Builder, block: DenseBlock, call: Call, results: Results) -> None:
    """For at least one record, and at most the block's capacity."""
    engine, (count,), limb = block.engine, call.shape, b.types.of(np.uint64)
    records, sums = (
        b.allocate((count, *lengths([x])), limb) for x in (block.record_numbers, block.sum_numbers)
    )

    def pack(at: Shape) -> None:
        words = call.read(at)
        for column, word in enumerate(x for name in engine.fields for x in words[name]):
            b.store(records, (*at, as_value(column)), Scalar(limb, (_pattern(word),)))

    b.nest(call.shape, pack)
    parameters = (x for port in engine.circuit.parameters for x in call.parameters[port.name])
    b.call(block, records, whole(count), *(Scalar(limb, (_pattern(x),)) for x in parameters), sums)

    ((_, result, sum),) = engine.own
    joining, limbs = _joining(sum.format.width), limb_count(sum.format.width)

    def unpack(at: Shape) -> None:
        numbers = [b.load(sums, (*at, as_value(k))).value for k in range(result.nodes.size * limbs)]
        patterns = [
            evaluate(joining, {"limbs": numbers[k : k + limbs]})[0] for k in range(0, len(numbers), limbs)
        ]
        if engine.domain_check:
            message = f"{engine.name} calls a table outside its domain; widen that, or use clamp=True"
            b.check(patterns.pop().equals(0), InputError, message)
        results.write(at, patterns)

    b.nest(call.shape, unpack)


def _pattern(word: Value) -> Value:
    """Its bits, as an unsigned integer."""
    return bits(word, Integer.of(word.type.width, signed=False))


@lru_cache
def _joining(width: int) -> Circuit:
    """From limbs to the pattern of that width."""
    limbs = Port.input(graph := Graph(), "limbs", LIMB_BITS, (limb_count(width),))
    *lower, word = limbs.words
    for each in reversed(lower):
        word = join(word, each, LIMB_BITS)
    return Circuit(graph=graph, arguments=(limbs,), results=(Port.of("pattern", width, [word[:width]]),))
