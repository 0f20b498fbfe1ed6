"""The host program of the design `slater`."""
