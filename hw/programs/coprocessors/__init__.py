"""Hardware for work of a known shape, which runs it far faster than a pipeline of the engine would."""

from collections.abc import Callable
from typing import TypeAlias

from tailrace.hw.programs.coprocessors.products import offload_products
from tailrace.hw.programs.coprocessors.resident import offload_resident
from tailrace.hw.programs.coprocessors.stencils.offload import offload_stencils
from tailrace.hw.programs.ir.statements import Routine

Pass: TypeAlias = Callable[[Routine], Routine]
"""Puts `Offload` statements in place of the work that it knows, or gives the same routine back."""

EXACT_PASSES: tuple[Pass, ...] = (offload_stencils, offload_resident)
"""These change no bit of a reproducible program: where one would, its kind offers no coprocessor."""
REORDERING_PASSES: tuple[Pass, ...] = (offload_products,)
"""These change the order of sums, so a reproducible program takes them whatever its budget."""
