"""Test each cell for zero, infinity and NaN once in a stage, and not once for each tap that reads it."""

from collections import Counter
from dataclasses import replace

from tailrace.hw.programs.coprocessors.stencils.form import Field, Stage, Stencil, Tap
from tailrace.hw.programs.ir.circuits import FLAGS, flagged, flags_of, takes_unpacked
from tailrace.hw.programs.ir.values import Value, postorder, rebuilt, symbol

_LEAST_TAPS = 4
"""On one field, for its flags to be worth their room in the line buffers."""


def with_flags(stencil: Stencil) -> Stencil:
    """The same stencil. Before a stage with many taps on a field of floats, a new one finds its flags."""
    taps, stages = dict(stencil.taps), list[Stage]()

    def new_tap(field: Field, like: Tap) -> Value:
        taps[own := symbol(field.name, field.type)] = like._replace(field=field)
        return own

    for stage in stencil.stages:
        parts = postorder(stage.values())
        read = {x: taps[x] for part in parts if takes_unpacked(part) for x in part.operands if x in taps}
        counts = Counter(tap.field for tap in read.values() if not tap.field.is_uniform)
        flags = {
            field: Field(f"{field.name}_flags", FLAGS) for field in counts if counts[field] >= _LEAST_TAPS
        }
        if flags:
            centres = {field: new_tap(field, Tap(field, (0,) * stencil.rank)) for field in flags}
            stages.append({flags[field]: flags_of(centre) for field, centre in centres.items()})
        known = {
            x: flagged(x, new_tap(flags[tap.field], tap)) for x, tap in read.items() if tap.field in flags
        }
        new: dict[Value, Value] = {}
        for part in parts:
            given = known if takes_unpacked(part) else {}
            new[part] = rebuilt(part, tuple(given.get(x, new[x]) for x in part.operands))
        stages.append({field: new[value] for field, value in stage.items()})
    return replace(stencil, taps=taps, stages=tuple(stages))
