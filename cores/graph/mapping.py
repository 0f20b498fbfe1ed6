"""Rewrite a circuit into operations that each fit one stage of a part. No result's bits change."""

from collections import defaultdict
from dataclasses import replace
from itertools import groupby

from tailrace.cores.graph import dsp_shifters, shifters
from tailrace.cores.graph.bits import read
from tailrace.cores.graph.circuit import Circuit
from tailrace.cores.graph.dsp import POST_ADDER
from tailrace.cores.graph.multipliers import multiply
from tailrace.cores.graph.pairs import Pair, both_products, depths, find_pairs
from tailrace.cores.graph.shifters import LEVEL_BITS
from tailrace.cores.graph.sums import find_sums, rearranged
from tailrace.cores.graph.timing import Timing
from tailrace.cores.graph.word import Graph, Op, Table, Word, add, choose, join

# Beyond this many gates, a carry chain compares with a constant faster.
MOST_RUNS = 5


def map_to_part(circuit: Circuit, timing: Timing) -> Circuit:
    """The same function, from multiplexers, gates, short carry chains, DSP-sized products and tables."""
    # Expansions leave adders and tables of any size behind them, so a second pass cuts those.
    return _rewrite(_rewrite(circuit, timing, cut=False), timing, cut=True)


def _rewrite(circuit: Circuit, timing: Timing, *, cut: bool) -> Circuit:
    graph, needed = Graph(), _needed_bits(circuit)
    inputs = [word for port in circuit.arguments + circuit.parameters for word in port.words.flat]
    new: dict[Word, Word] = {}
    pairs = {} if cut else find_pairs(circuit, timing)
    sums = {} if cut else find_sums(circuit, pairs)
    # A pair needs the operands of both its products, which are equally deep.
    words = sorted(circuit.words, key=depths(circuit).__getitem__) if pairs else circuit.words
    for word in inputs + words:
        graph.origin, operands = word.origin, tuple(new[operand] for operand in word.operands)
        graph.site = word.site
        value: Word | None
        if word in pairs:
            pair, place = pairs[word]
            value = both_products(Pair(*(new[factor] for factor in pair)), timing)[place]
        elif word in sums:
            value = rearranged(sums[word], new, needed[word], timing)
        else:
            value = (_cut if cut else _expand)(word, operands, needed[word], timing)
        if value is None:
            new[word] = graph.make(word.op, operands, word.least, word.greatest, word.detail)
        elif needed[word] < word.width:
            new[word] = value[: needed[word]]
        else:
            new[word] = value.within(word.least, word.greatest)
    graph.updates = {new[word]: new[circuit.graph.updates[word]] for word in new if word.op is Op.STATE}
    return circuit.moved(graph, new)


def _needed_bits(circuit: Circuit) -> dict[Word, int]:
    """How many low bits of each word can reach a result."""
    needed: dict[Word, int] = defaultdict(int)
    for word in [*circuit.graph.updates.values(), *(w for port in circuit.results for w in port.words.flat)]:
        needed[word] = word.width
    for word in reversed(circuit.words):
        own = needed[word]
        wanted = [operand.width for operand in word.operands]
        if word.op in (Op.ADD, Op.MULTIPLY, Op.AND, Op.OR, Op.XOR):
            wanted = [own] * len(wanted)
        elif word.op is Op.CHOOSE:
            wanted[1:] = [own] * len(wanted[1:])
        elif word.op is Op.SHIFT_LEFT:
            wanted[0] = own
        elif word.op is Op.SLICE:
            wanted = [word.detail + own]
        elif word.op is Op.JOIN:
            wanted = [own - word.detail, own]
        for operand, bits in zip(word.operands, wanted, strict=True):
            needed[operand] = max(needed[operand], min(bits, operand.width))
    return needed


def _expand(word: Word, operands: tuple[Word, ...], needed: int, timing: Timing) -> Word | None:
    """What a compound operation is made of; None for the others."""
    match word.op, operands:
        case Op.MULTIPLY, (a, b):
            return multiply(a, b, needed, timing)
        case Op.SHIFT_LEFT, (x, distance):
            return shifters.shift_left(x, distance, needed)
        case Op.SHIFT_RIGHT, (x, distance):
            return shifters.shift_right(x, distance).word
        case Op.SHIFTED_OUT, (x, distance):
            return shifters.shift_right(x, distance).sticky
        case Op.ADD_ALIGNED, (a, b, distance, subtracts, is_absent):
            in_dsp = timing.aligns_in_dsps and dsp_shifters.can_align(b.width, word.detail, timing.family)
            build = dsp_shifters.add_aligned if in_dsp else shifters.add_aligned
            return build(a, b, distance, subtracts, is_absent, word.detail)
        case Op.NORMALIZE, (x,):
            return _normalize(
                x, word.detail, word.detail - max(word.operands[0].least, 1).bit_length(), timing
            )[0]
        case Op.LEADING_ZEROS, (x,):
            return _normalize(x, word.detail, word.greatest, timing)[1]
        case Op.LESS, (x, bound) if bound.constant is not None:
            return _less_by_gates(x, bound.constant)
    return None


def _normalize(x: Word, width: int, most_zeros: int, timing: Timing) -> tuple[Word, Word]:
    if timing.normalizes_in_dsps and dsp_shifters.can_normalize(width, most_zeros, timing.family):
        return dsp_shifters.normalize(x, width)
    return shifters.normalize(x, width, most_zeros)


def _less_by_gates(x: Word, bound: int) -> Word | None:
    """x < bound, with a gate for each run of ones or zeros in the bound. None if there are many."""
    if not x.least < bound <= x.greatest:
        return x.graph.word(x.greatest < bound)
    offset = x.signed << x.width - 1  # offset binary sorts as unsigned
    x, bound = x[: x.width] ^ offset, bound + offset
    places = range((bound & -bound).bit_length() - 1, max(x.width, bound.bit_length()))
    runs = [list(run) for _, run in groupby(places, lambda place: bound >> place & 1)]
    if len(runs) > MOST_RUNS:
        return None
    less = x.graph.word(0)
    for run in runs:
        field = x[run[0] : run[-1] + 1]
        less = ~field.equals((1 << len(run)) - 1) | less if bound >> run[0] & 1 else ~field.any() & less
    return less


def _cut(word: Word, operands: tuple[Word, ...], needed: int, timing: Timing) -> Word | None:
    """An operation that is too slow for one stage, in pieces; None for the others."""
    chain = timing.longest_carry_chain
    match word.op, operands:
        case Op.ADD, (a, b, carry) if needed > chain and word.detail != POST_ADDER:
            return _add_in_pieces(a, b, carry, needed, chain)
        case Op.LESS, (a, b) if max(a.width, b.width) >= chain:
            width = max(a.width, b.width) + 2
            return _add_in_pieces(a, b ^ -1, a.graph.word(1), width, chain)[width - 1]
        case Op.ANY, (x,) if timing.reduction(x.width) > timing.budget / 2:
            return _any_in_pieces(x, timing.family.lut_inputs)
        case Op.LOOKUP, (index,) if not timing.is_memory(word.detail):
            return _read_in_pieces(index, word.detail, timing)
    return None


def _add_in_pieces(a: Word, b: Word, carry: Word, width: int, chain: int) -> Word:
    total, start = a.graph.word(0), 0
    while start < width:
        stop = start + chain - 1
        if a[start].constant == carry.constant is not None or b[start].constant == carry.constant is not None:
            stop = start + 1  # no carry chain starts until the operands overlap
            piece = join(carry, a[start] ^ b[start] ^ carry, 1)
        else:
            piece = add(a[start : min(stop, width)], b[start : min(stop, width)], carry)
        total, carry, start = join(piece[: stop - start], total, start), piece[stop - start], stop
    return total


def _any_in_pieces(x: Word, lut_inputs: int) -> Word:
    groups = x.graph.word(0)
    for start in range(0, x.width, lut_inputs):
        groups = join(groups, x[start : min(start + lut_inputs, x.width)].any(), 1)
    return groups.any() if groups.width <= lut_inputs else _any_in_pieces(groups, lut_inputs)


def _read_in_pieces(index: Word, table: Table, timing: Timing) -> Word:
    low_width = index.width - LEVEL_BITS
    if timing.lut_table(index.width, table.width) <= timing.budget - timing.spare or low_width < 1:
        return read(index, table)
    size = 1 << low_width
    quarters = (replace(table, entries=table.entries[k * size : (k + 1) * size] or (0,)) for k in range(4))
    return choose(index >> low_width, [_read_in_pieces(index[:low_width], part, timing) for part in quarters])
