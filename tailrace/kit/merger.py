"""What a host counts before a call of `tr.merger`."""

from tailrace.hw.fabric.runs import batches
from tailrace.hw.programs.merger.model import products_of_rows

__all__ = ["batches", "products_of_rows"]
