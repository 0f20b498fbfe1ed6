"""A multiplexer of any number of inputs."""

from collections.abc import Sequence

from amaranth.hdl import Const, Mux, Value


def select(index: Value, choices: Sequence[Value]) -> Value:
    """`choices[index]`, or any of them for an index past their end.

    It is a tree of `Mux`, since `Array` becomes a process, which Icarus can leave at X.
    """
    level = list(choices) or [Const(0)]
    for bit in index:
        pairs = [Mux(bit, odd, even) for even, odd in zip(level[::2], level[1::2], strict=False)]
        level = pairs + level[2 * len(pairs) :]
    return level[0]


def next_turn(turn: Value, waiting: Sequence[Value]) -> Value:
    """The first index after `turn` that is waiting, else the first that is, else `turn`."""
    following = turn
    for index in reversed(range(len(waiting))):
        following = Mux(waiting[index], index, following)
    for index in range(len(waiting) - 1, 0, -1):
        following = Mux(waiting[index] & (turn < index), index, following)
    return following
