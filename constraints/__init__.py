"""Clock constraints for each part, in its vendor's format."""

import math
import re
from importlib import resources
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
