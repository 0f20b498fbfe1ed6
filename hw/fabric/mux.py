"""A multiplexer of any number of inputs, and a round-robin arbiter."""

from collections.abc import Sequence

from amaranth.hdl import Const, Mux, Value


def select(index: Value, choices: Sequence[Value]) -> Value:
    """`choices[index]`, as a balanced tree. An index past the end gives an arbitrary choice."""
    level = list(choices) or [Const(0)]
    for bit in index:
        pairs = [Mux(bit, odd, even) for even, odd in zip(level[::2], level[1::2], strict=False)]
        level = pairs + level[2 * len(pairs) :]
    return level[0]


def next_turn(turn: Value, waiting: Sequence[Value]) -> Value:
    """Round-robin arbitration: the next index after `turn` that is `waiting`, or `turn` if none is."""
    following = turn
    for index in reversed(range(len(waiting))):
        following = Mux(waiting[index], index, following)
    for index in range(len(waiting) - 1, 0, -1):
        following = Mux(waiting[index] & (turn < index), index, following)
    return following
