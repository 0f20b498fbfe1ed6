"""Whole NumPy functions as hardware: control flow, loop nests, and arrays in device memory.

The compiler takes longer to import than a kernel takes to compile, so these tests do not import it.
"""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

from tailrace.hw.hardware import Hardware

if TYPE_CHECKING:
    from typing_extensions import TypeIs

    from tailrace.hw.programs.program import Program


def is_program(value: object) -> TypeIs[Program]:
    """Whether it is what `tr.program` returns. None can exist before its class is imported."""
    return isinstance(value, getattr(sys.modules.get(f"{__name__}.program"), "Program", ()))


def is_compiled(value: object) -> TypeIs[Hardware | Program]:
    """Whether it is a compiled kernel, pattern, design or program."""
    return isinstance(value, Hardware) or is_program(value)
