"""Calls of compiled and hand-made hardware. Importing this package enters their rules in the registry."""

from tailrace.hw.programs.front.hardware import blocks, kernels, merger, sums  # noqa: F401
