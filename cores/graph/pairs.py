"""Two narrow products with a common factor in one DSP: a × ((b << s) + c) holds a × b above a × c."""

from collections import defaultdict
from typing import NamedTuple

from tailrace.cores.graph.circuit import Circuit
from tailrace.cores.graph.multipliers import area_in_luts, multiply_add
from tailrace.cores.graph.timing import Timing
from tailrace.cores.graph.word import Op, Word, add, join, width_of


class Pair(NamedTuple):
    """common × high, and common × low."""

    common: Word
    high: Word
    low: Word


def depths(circuit: Circuit) -> dict[Word, int]:
    """The most operations on a path to each word. Of two words of equal depth, neither reads the other."""
    depth: dict[Word, int] = {}
    for word in circuit.words:
        depth[word] = 1 + max((depth[operand] for operand in word.operands), default=0)
    return depth


def find_pairs(circuit: Circuit, timing: Timing) -> dict[Word, tuple[Pair, int]]:
    """For each product that is better off sharing a DSP, its pair and its place there: high is 0."""
    narrow = [word for word in circuit.words if word.op is Op.MULTIPLY and _is_narrow(word, timing)]
    if len(narrow) < 2 or not timing.has_dsps:
        return {}
    depth, pairs = depths(circuit), dict[Word, tuple[Pair, int]]()
    waiting: dict[tuple[Word, int], list[tuple[Word, Word]]] = defaultdict(list)
    for word in narrow:
        a, b = word.operands
        for common, own in (a, b), (b, a):
            queue = waiting[common, depth[word]]
            while queue and (queue[-1][0] in pairs):
                queue.pop()
            if queue and word not in pairs and _pays(pair := Pair(common, queue[-1][1], own), timing):
                pairs[queue.pop()[0]], pairs[word] = (pair, 0), (pair, 1)
        if word not in pairs and a is not b:
            waiting[a, depth[word]].append((word, b))
            waiting[b, depth[word]].append((word, a))
    return pairs


def both_products(pair: Pair, timing: Timing) -> tuple[Word, Word]:
    """The high product and the low one."""
    common, high, low = pair
    least, greatest = _range(common, low)
    place = max(width_of(least, greatest), low.width)
    product = common * (add(high << place, low) if low.signed else join(high, low, place))
    # With half of its range added, a signed low product borrows nothing from the high one.
    bias = common.graph.word((least < 0) << place - 1 if place else 0)
    total = multiply_add(product, bias, timing)
    total = add(product, bias) if total is None else total
    return (total >> place).within(*_range(common, high)), (total[:place] ^ bias).within(least, greatest)


def _is_narrow(product: Word, timing: Timing) -> bool:
    return product.width + min(x.width for x in product.operands) <= timing.family.multiplier[0]


def _pays(pair: Pair, timing: Timing) -> bool:
    """Whether it fits, and beats two DSPs as well as none. Its products are added up in LUTs, if at all."""
    common, high, low = pair
    place = max(width_of(*_range(common, low)), low.width)
    packed = (high.least << place) + low.least, (high.greatest << place) + low.greatest
    short, long = sorted((width_of(min(packed[0], -1), packed[1]), common.width + (not common.signed)))
    if long > timing.family.multiplier[0] or short > timing.family.multiplier[1]:
        return False
    apart = area_in_luts(common, high, timing) + area_in_luts(common, low, timing)
    return timing.price + 2 * place < min(2 * timing.price, apart)


def _range(a: Word, b: Word) -> tuple[int, int]:
    corners = [x * y for x in (a.least, a.greatest) for y in (b.least, b.greatest)]
    return min(corners), max(corners)
