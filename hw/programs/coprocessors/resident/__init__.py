"""Loops over the rows and columns of a matrix, such as a factorization, with that matrix kept on chip."""

from tailrace.hw.programs.coprocessors.resident.offload import offload_resident

__all__ = ["offload_resident"]
