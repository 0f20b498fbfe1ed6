from testbench.tailrace.cli.conftest import tailrace

__all__ = ["tailrace"]
