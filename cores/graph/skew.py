"""Cut wide running sums into pieces, each with a register and a loop of its own.

Only a carry passes from a piece to the next, so the scheduler may put each a stage later than the one below.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from operator import and_, or_, xor

from tailrace.cores.graph.circuit import Circuit
from tailrace.cores.graph.dsp import POST_ADDER
from tailrace.cores.graph.word import Graph, Op, Word, add, choose, join

_BITWISE: dict[Op, Callable[[Word, Word], Word]] = {Op.AND: and_, Op.OR: or_, Op.XOR: xor}


def skewed(circuit: Circuit, bits: int) -> Circuit:
    """The same function, with its registers, and the adders and gates after them, in pieces of `bits`."""
    graph, follows = Graph(), set[Word]()
    inputs = [word for port in circuit.arguments + circuit.parameters for word in port.words.flat]
    new: dict[Word, Word] = {}
    registers: dict[Word, list[Word]] = {}
    for word in inputs + circuit.words:
        graph.origin, graph.site = word.origin, word.site
        operands = tuple(new[operand] for operand in word.operands)
        if word.op is Op.STATE or not follows.isdisjoint(word.operands):
            follows.add(word)
        fields = [slice(start, min(start + bits, word.width)) for start in range(0, word.width, bits)]
        if word in follows and len(fields) > 1 and (pieces := _pieces(graph, word, operands, fields)):
            whole = reduce(lambda high, low: join(high, low, bits), reversed(pieces))
            new[word] = whole.within(word.least, word.greatest)
        elif word.op is Op.STATE:
            new[word] = graph.state(word.least, word.greatest)
            pieces = [new[word]]
        else:
            new[word] = graph.make(word.op, operands, word.least, word.greatest, word.detail)
        if word.op is Op.STATE:
            registers[word] = pieces
    for word, pieces in registers.items():
        update = new[circuit.graph.updates[word]]
        for k, piece in enumerate(pieces):
            graph.updates[piece] = (update >> k * bits).within(piece.least, piece.greatest)
    return circuit.moved(graph, new)


def _pieces(graph: Graph, word: Word, operands: Sequence[Word], fields: Sequence[slice]) -> list[Word]:
    """Those fields of the word, or none if its operation cannot be cut."""
    if word.op is Op.STATE:
        return [graph.state(0, (1 << field.stop - field.start) - 1) for field in fields]
    if word.op is Op.CHOOSE:
        return [choose(operands[0], [option[field] for option in operands[1:]]) for field in fields]
    if word.op in _BITWISE:
        return [reduce(_BITWISE[word.op], (operand[field] for operand in operands)) for field in fields]
    pieces = []
    if word.op is Op.ADD and word.detail != POST_ADDER:
        a, b, carry = operands
        for field in fields:
            total, width = add(a[field], b[field], carry), field.stop - field.start
            pieces.append(total[:width])
            carry = total[width]
    return pieces
