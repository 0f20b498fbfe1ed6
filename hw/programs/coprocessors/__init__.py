"""Hardware for work of a known shape, which runs it far faster than a pipeline of the engine would."""

from collections.abc import Callable

from tailrace.hw.programs.ir.statements import Routine

PASSES: tuple[Callable[[Routine], Routine], ...] = ()
"""Each puts `Offload` statements in place of the work that it knows, or gives the same routine back."""
