"""A loop that swaps two arrays carries their shapes along. Where those are equal, it need not."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from tailrace.hw.programs.ir.rewrite import substituted
from tailrace.hw.programs.ir.statements import Loop
from tailrace.hw.programs.ir.values import TRUE, Integer, Value, evaluate, substitute
from tailrace.hw.programs.passes.aliases import Aliases
from tailrace.hw.programs.passes.effects import effects


class Settled(NamedTuple):
    """A loop without some of its integer variables. Given the `guards`, those end as these `finals`."""

    loop: Loop
    guards: tuple[Value, ...]
    finals: dict[Value, Value]


def settled(loop: Loop, aliases: Aliases, example: Mapping[Value, int]) -> Settled:
    """Without the variables that a turn leaves as they were, in the example."""
    still = [c for c in loop.carried if isinstance(c.current.type, Integer) and not aliases.roots(c.current)]
    while True:
        initials = {c.current: c.initial for c in still}
        nexts = {c: substitute(c.next, dict(initials)) for c in still}
        known = (c for c in still if nexts[c].symbols.isdisjoint(effects(loop).defines))
        if (kept := [c for c in known if evaluate(nexts[c].equals(c.initial), example)]) == still:
            break
        still = kept
    if not still:
        return Settled(loop, (), {})
    pairs = [sorted((c.initial, nexts[c]), key=lambda value: value.rank) for c in still]
    same: dict[Value, Value] = {}
    for older, younger in pairs:
        if younger.op == "symbol" and younger is not older:
            same[younger] = substitute(older, dict(same))
    rest = replace(loop, carried=tuple(c for c in loop.carried if c not in still))
    guards = tuple(guard for guard in dict.fromkeys(a.equals(b) for a, b in pairs) if guard is not TRUE)
    return Settled(
        substituted(substituted(rest, initials), same), guards, {c.final: c.initial for c in still}
    )
