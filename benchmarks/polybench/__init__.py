"""PolyBench from plain NumPy, in simulated RTL, beside the best HLS compilers."""
