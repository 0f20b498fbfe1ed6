"""PolyBench from plain NumPy in simulated RTL, beside the best HLS compilers."""

from benchmarks.polybench.tables import main

__all__ = ["main"]
