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
