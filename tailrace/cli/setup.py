"""`tailrace setup`."""

from tailrace.cli.options import JsonOption
from tailrace.cli.output import show, show_json, show_table
from tailrace.tools import cache, toolchain


def command(as_json: JsonOption = False) -> None:
    """Find Verilator, Icarus and Yosys, or install them."""
    tools = {
        name: {"version": tool.version, "path": str(tool.path)} for name, tool in toolchain.setup().items()
    }
    if as_json:
        show_json({"tools": tools, "cache": str(cache.root())})
    else:
        show_table(("tool", "version", "path"), ((name, *tool.values()) for name, tool in tools.items()))
        show(f"The cache is {cache.root()}")
