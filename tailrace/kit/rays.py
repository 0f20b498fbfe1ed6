"""The types around `tr.rays`, and a count of its work."""

from tailrace.hw.programs.blocks.rays import RayTracer, read_sizes
from tailrace.hw.programs.blocks.rays.geometry import count_steps
from tailrace.hw.programs.blocks.rays.layout import TracerSizes
from tailrace.hw.programs.blocks.rays.tiling import Schedule, Tiling

__all__ = ["RayTracer", "Schedule", "Tiling", "TracerSizes", "count_steps", "read_sizes"]
