"""Products of matrices, and all that has their shape, on a systolic array."""

from tailrace.hw.programs.coprocessors.products.offloading import offload_products

__all__ = ["offload_products"]
