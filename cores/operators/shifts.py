"""A normaliser that stops at a limit, in levels of four-way multiplexers: one LUT for each bit."""

from tailrace.cores.graph.shifters import Shifted
from tailrace.cores.graph.word import Operand, Word, choose, join


def normalize_up_to(
    x: Word, width: int, limit: Word, *, most: int, kept: int, sign: Operand = 0
) -> tuple[Shifted, Word]:
    """The top `kept` bits of a `width`-bit field shifted left, and by how many places.

    That is the lesser of its leading zeros and the `limit`, provided that this is at most `most`. It is
    found a digit at a time, and each level drops the bits that can no longer reach the result. For the
    bits below the `sign` of a negative number, leading ones count instead.
    """
    graph, starts = x.graph, range(0, most.bit_length(), 2)
    count, sticky = graph.word(0), graph.word(0)
    is_at_limit = ~(limit >> 2 * len(starts)).any()  # the digits so far are the limit's
    for start in reversed(starts):
        step, allowed = 1 << start, limit[start : start + 2]
        choices = min(4, (most >> start) + 1)
        goes = [graph.word(1)]
        for k in range(1, 4):
            is_empty = ~((x << k * step >> width) ^ -graph.word(sign))[:step].any()
            goes.append(goes[-1] & is_empty & ~(is_at_limit & (allowed < k)) & (k < choices))
        digit = join(goes[2], goes[1] & ~goes[2] | goes[3], 1)
        count, is_at_limit = join(count, digit, 2), is_at_limit & digit.equals(allowed)

        cut = max(width - (kept + step - 1), 0)
        ends = [max(cut - k * step, 0) for k in range(choices)]
        lost = [x[: ends[-1]].any()]
        for low, high in zip(ends[:0:-1], ends[-2::-1], strict=True):
            lost.insert(0, lost[0] | x[low:high].any())
        sticky |= choose(digit, lost)
        x, width = choose(digit, [(x << k * step)[cut:width] for k in range(choices)]), width - cut
    return Shifted(x >> width - kept, sticky | x[: width - kept].any()), count
