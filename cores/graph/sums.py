"""Sums of products, rearranged to use a DSP's adders. Integer sums are exact, so no bit changes.

Products with a common factor become one, whose other factor is a sum that suits the pre-adder. Products
then add up along cascades of post-adders, and only the cascades' ends meet in the fabric.
"""

import math
from collections import Counter, defaultdict, deque
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tailrace.cores.graph.circuit import Circuit
from tailrace.cores.graph.dsp import CASCADE_SHIFTS
from tailrace.cores.graph.multipliers import accumulate, multiply_add, product_terms
from tailrace.cores.graph.timing import Timing
from tailrace.cores.graph.word import Op, Operand, Word, add, join

# A longer cascade inside a feedback loop is slower than a tree of adders.
LONGEST_RECURRENT_CASCADE = 2
# A sum with fewer products of one shift has too few hops for a slow one to matter.
SHORTEST_INFERRED_RUN = 3


class Summand(NamedTuple):
    """±(the product of `factors` >> drop) << shift. It is `recurrent` if state leads back to it."""

    factors: tuple[Word, ...]
    negative: bool
    shift: int
    recurrent: bool
    drop: int = 0

    @property
    def word(self) -> Word:
        """Its magnitude, if it has one factor."""
        return self.factors[0] << self.shift


@dataclass
class Sum:
    """A tree of adders, flattened as far as it holds products."""

    products: list[Summand] = field(default_factory=list)
    others: list[Summand] = field(default_factory=list)
    constant: int = 0


def find_sums(circuit: Circuit, taken: Collection[Word]) -> dict[Word, Sum]:
    """The largest sums with products that nothing else reads, by their last adder. `taken` stay apart."""
    uses, holds_product = circuit.uses, set[Word]()
    for word in circuit.words:
        if word.op is Op.MULTIPLY:
            if word not in taken:
                holds_product.add(word)
        elif any(x in holds_product and uses[x] == 1 for x in word.operands) and _is_linear(word):
            holds_product.add(word)
    sums, inside, loops = {}, set[Word](), circuit.loops if holds_product else {}
    for root in sorted(holds_product, key=lambda word: -word.number):
        if root.op is not Op.ADD or root in inside:
            continue
        sums[root] = found = Sum()
        pending = [(root, False, 0)]
        while pending:
            word, negative, shift = pending.pop()
            sign, operands = -1 if negative else 1, word.operands
            summand = Summand((word,), negative, shift, root in loops and loops.get(word) == loops[root])
            if word.constant is not None:
                found.constant += sign * word.constant << shift
                continue
            if word is not root and (word not in holds_product or uses[word] > 1):
                found.others.append(summand)
                continue
            inside.add(word)
            if word.op is Op.MULTIPLY:
                found.products.append(summand._replace(factors=operands))
            elif word.op is Op.SLICE:
                found.products.append(summand._replace(factors=operands[0].operands, drop=word.detail))
            elif word.op is Op.XOR:
                found.constant -= sign << shift
                pending.append((operands[0], not negative, shift))
            elif word.op is Op.JOIN:
                pending += [(operands[1], negative, shift), (operands[0], negative, shift + word.detail)]
            else:
                pending += [(operand, negative, shift) for operand in reversed(operands)]
    return sums


def _is_linear(word: Word) -> bool:
    """Whether it adds, shifts left or complements, or shifts a product right."""
    first = word.operands[0]
    if word.op is Op.SLICE:
        exact = first.least >> word.detail, first.greatest >> word.detail
        return first.op is Op.MULTIPLY and (word.least, word.greatest) == exact
    if word.op is Op.JOIN:
        return word.operands[1].constant is not None
    return word.op is Op.ADD or _is_complement(word)


def _is_complement(word: Word) -> bool:
    return word.op is Op.XOR and word.operands[1].constant == -1


def rearranged(found: Sum, new: Mapping[Word, Word], needed: int, timing: Timing) -> Word | None:
    """The sum's low `needed` bits, from the `new` forms of its words. None if that would gain nothing."""

    def moved(summands: list[Summand]) -> list[Summand]:
        return [s._replace(factors=tuple(new[x] for x in s.factors)) for s in summands if s.shift < needed]

    products, rest, constant = moved(found.products), moved(found.others), found.constant
    factored, tiles = list(_factored(products)), []
    for product in factored:
        a, b = product.factors
        terms = product_terms(a, b, needed - product.shift + product.drop, timing, is_summed=True)
        if all(term.is_tile for term in terms) and (not product.drop or [t.shift for t in terms] == [0]):
            tiles += [product._replace(factors=(t.value,), shift=product.shift + t.shift) for t in terms]
        else:
            whole = accumulate(a.graph, terms, timing) >> product.drop
            rest.append(product._replace(factors=(whole,), drop=0))
    runs, others = _inferred_runs(tiles, timing)
    cascades = list(_cascades(others, timing))
    heads = [cascade for cascade in cascades if not cascade[0].negative and timing.family.accumulator]
    cascades += (cascade for run in runs for cascade in _cascades(run, timing))
    addends: list[Word] = []
    for summand in sorted(filter(_suits_port_c, rest), key=lambda s: -s.word.width)[: len(heads)]:
        rest.pop(next(at for at, other in enumerate(rest) if other is summand))
        addends.append(summand.word)
    if heads and constant and (constant != 1 or len(cascades) + len(rest) == 1):
        spare = addends.pop() if len(addends) == len(heads) else heads[0][0].word.graph.word(0)
        addends, constant = [*addends, add(spare, constant)], 0
    if len(factored) == len(products) and len(cascades) == len(tiles) and not addends:
        return None
    for cascade in cascades:
        start = addends.pop() if addends and not cascade[0].negative else 0
        rest.append(cascade[-1]._replace(factors=(_along(cascade, start, timing),), shift=0, drop=0))
    return _in_fabric(rest, constant)


def _factored(products: list[Summand]) -> Iterator[Summand]:
    """With a × c ± b × c as (a ± b) × c, and each constant's sign taken from its product's."""
    products = [_with_sign(product, product.factors[1].least < 0) for product in products]
    counts = Counter((x, p.shift) for p in products if not p.drop for x in set(p.factors))
    groups: dict[tuple[Word, int, int], list[Summand]] = defaultdict(list)
    for number, product in enumerate(products):
        a, b = product.factors
        if counts[a, product.shift] > counts[b, product.shift]:
            a, b = b, a
        groups[b, product.shift, number if product.drop else -1].append(product._replace(factors=(a,)))
    for (common, shift, _), group in groups.items():
        negative = all(member.negative for member in group)
        members = [member._replace(negative=member.negative != negative, shift=0) for member in group]
        factors, recurrent = (_in_fabric(members, 0), common), any(member.recurrent for member in group)
        yield _with_sign(Summand(factors, negative, shift, recurrent, group[0].drop), negative)


def _with_sign(product: Summand, flip: bool) -> Summand:
    """The same value, with the other sign if `flip` and a constant factor allow."""
    a, b = product.factors
    if not flip or b.constant is None or product.drop:
        return product
    return product._replace(factors=(a, a.graph.word(-b.constant)), negative=not product.negative)


def _suits_port_c(summand: Summand) -> bool:
    """Not what would need inverters, nor a bit that can be a carry, nor what a loop is waiting for."""
    (word,) = summand.factors
    return not (summand.negative or summand.recurrent or word.is_bit or _is_complement(word))


def _inferred_runs(tiles: list[Summand], timing: Timing) -> tuple[list[list[Summand]], list[Summand]]:
    """The tiles of a long sum in runs of one shift, and the others.

    Yosys joins DSPs by their cascade only from one without an addend on, and only up to the first step
    through the fabric. Any other hop takes twice as long, so each run starts from nothing.
    """
    alike: dict[tuple[bool, int], list[Summand]] = defaultdict(list)
    for tile in (t for t in tiles if not t.drop and not t.recurrent):
        alike[tile.negative, tile.shift].append(tile)
    runs = [run for run in alike.values() if len(run) > 1]
    is_inferred = timing.family.packs_dsps and not timing.part.primitives
    if not is_inferred or max(map(len, runs), default=0) < SHORTEST_INFERRED_RUN:
        return [], tiles
    taken = {id(tile) for run in runs for tile in run}
    return runs, [tile for tile in tiles if id(tile) not in taken]


def _cascades(tiles: list[Summand], timing: Timing) -> Iterator[list[Summand]]:
    """Tiles of one sign, the lowest first, in runs of about equal delay that are short enough."""
    for negative in False, True:
        ordered = sorted((t for t in tiles if t.negative == negative), key=lambda t: (t.recurrent, t.shift))
        # A step that the cascade cannot make goes through the fabric, and takes about twice as long.
        steps = [
            1 if tile.shift - before.shift in CASCADE_SHIFTS and not tile.drop else 2
            for before, tile in zip(ordered[:1] + ordered, ordered, strict=False)
        ]
        longest = math.ceil(sum(steps) / math.ceil(sum(steps) / timing.longest_cascade)) if steps else 0
        cascade: list[Summand] = []
        length = 0
        for tile, step in zip(ordered, steps, strict=True):
            is_slow = sum(other.recurrent for other in cascade) == LONGEST_RECURRENT_CASCADE
            if length >= longest or is_slow or (cascade and not timing.family.accumulator):
                yield cascade
                cascade, length = [], 0
            cascade.append(tile)
            length += step
        if cascade:
            yield cascade


def _along(cascade: list[Summand], start: Operand, timing: Timing) -> Word:
    """start + the tiles. (P >> k) + c is (P + (c << k)) >> k, so a truncated product takes an addend too."""
    total = cascade[0].factors[0].graph.word(start)
    for (product,), _, shift, _, drop in cascade:
        high = multiply_add(product, total >> shift << drop, timing)
        high = add(total >> shift, product >> drop) if high is None else high >> drop
        total = join(high, total[:shift], shift)
    return total


def _in_fabric(summands: Sequence[Summand], constant: int) -> Word:
    """A tree of adders, with what a loop waits for near its root."""
    graph = summands[0].factors[0].graph
    carries: list[Operand] = [1] * (constant == 1)
    levels: tuple[list[Word], list[Word]] = [graph.word(constant)] * (constant not in (0, 1)), []
    for summand in sorted(summands, key=lambda summand: summand.negative):
        if summand.negative:
            carries.append(1)
        if summand.word.is_bit and not (summand.negative or summand.recurrent):
            carries.append(summand.word)
        else:
            levels[summand.recurrent].append(summand.word ^ -1 if summand.negative else summand.word)
    queue = deque[Word]()
    for words in levels:
        queue += words
        while len(queue) > 1:
            queue.append(add(queue.popleft(), queue.popleft(), carries.pop() if carries else 0))
    total = queue[0] if queue else graph.word(0)
    for carry in carries:
        total = add(total, 0, carry)
    return total
