"""Constraints for each part, in its vendor's format: the clock, and a floorplan by die."""

import math
import re
from collections.abc import Sequence
from importlib import resources
from string import Template

from tailrace.cores.errors import InputError
from tailrace.cores.parts import Part

_SUFFIXES = {"xcup": "xdc", "xc7": "xdc", "stratix10": "sdc", "ecp5": "lpf"}
_DIES = {"xcvu9p": 3, "xcu280": 3}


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
    """A file, if the part has several dies, that gives each an equal stretch of each kind of instance.

    Neighbours in such a list talk to each other, so few wires cross between dies. The placer may overrule it.
    """
    if (dies := _DIES.get(part.name, 1)) == 1:
        return {}
    template = Template((resources.files(__name__) / "floorplan.xdc").read_text(encoding="utf-8"))
    shares = (
        [name for kind in instances for k, name in enumerate(kind) if k * dies // len(kind) == die]
        for die in range(dies)
    )
    blocks = (
        template.substitute(die=die, cells=" ".join(names)) for die, names in enumerate(shares) if names
    )
    return {"floorplan.xdc": "\n".join(blocks)}
