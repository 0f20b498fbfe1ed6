"""Generators as hardware, and kernels that share their operators over several cycles.

A generator goes through the programs' front end (`translate`), becomes a state machine whose turn takes one
input (`turns`), loses the bits and multiplexers that it does not need (`integers`, `arrays`), and takes its
formats (`quantize`). That is what the `model` runs. `plan` gives it a form that suits the interval
(`recurrences`, `sums`) and schedules that, and `core` builds it.
"""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from typing_extensions import TypeIs

    from tailrace.hw.streams.stream import Stream

ALL = ""
"""Among formats by name, the name of the one for every other."""


def is_stream(value: object) -> TypeIs[Stream]:
    """Whether it is what `tr.stream` returns. None can exist before its class is imported."""
    return isinstance(value, getattr(sys.modules.get(f"{__name__}.stream"), "Stream", ()))
