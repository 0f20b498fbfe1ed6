"""From one loop for each array operation, to few pipelines that keep their temporaries out of memory."""

from tailrace.hw.programs.passes.optimize import optimize
from tailrace.hw.programs.passes.pipelines import Limits

__all__ = ["Limits", "optimize"]
