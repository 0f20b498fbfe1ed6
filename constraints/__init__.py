"""Constraints for each part, in its vendor's format: the clock, and a floorplan by die."""

import math
import re
from bisect import bisect
from collections.abc import Sequence
from importlib import resources
from itertools import accumulate
from string import Template

from tailrace.cores.errors import InputError
from tailrace.cores.parts import Part

_SUFFIXES = {"xcup": "xdc", "xc7": "xdc", "stratix10": "sdc", "ecp5": "lpf"}


def clock_constraint(part: Part, port: str, mhz: float, *, stem: str = "clock") -> tuple[str, str]:
    """The name and the text of a file that asks the part's tools for `mhz` on the top module's `port`."""
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", port):
        raise InputError(f"{port!r} cannot name a clock port; use ASCII letters, digits and underscores")
    if not 0 < mhz < math.inf:
        raise InputError(f"cannot constrain a clock to {mhz} MHz; ask for a positive number")
    suffix = _SUFFIXES[part.family.name]
    template = Template((resources.files(__name__) / f"clock.{suffix}").read_text(encoding="utf-8"))
    return f"{stem}.{suffix}", template.substitute(port=port, mhz=f"{mhz:g}", period=f"{1000 / mhz:.3f}")


def floorplan(part: Part, instances: Sequence[Sequence[str]]) -> dict[str, str]:
    """A file, if the part has several dies, that gives each a stretch of each kind of instance.

    The stretches are in proportion to the LUTs that a card's shell leaves in each die. Neighbours in such a
    list talk to each other, so few wires cross between dies. The placer may overrule it.
    """
    if part.dies == 1:
        return {}
    ends = list(accumulate([die.luts for die in part.card.dies] if part.card else [1] * part.dies))
    shares: dict[int, list[str]] = {}
    for kind in instances:
        for k, name in enumerate(kind):
            shares.setdefault(bisect(ends, (k + 0.5) / len(kind) * ends[-1]), []).append(name)
    template = Template((resources.files(__name__) / "floorplan.xdc").read_text(encoding="utf-8"))
    lines = (template.substitute(die=die, cells=" ".join(shares[die])) for die in sorted(shares))
    return {"floorplan.xdc": "".join(lines)}
