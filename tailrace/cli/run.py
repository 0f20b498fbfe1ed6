"""`tailrace run`."""

import typer

from tailrace.cli.designs import PASSES_ON, dispatch

CONTEXT = PASSES_ON


def command(context: typer.Context) -> None:
    """Run a design on your input, in simulated RTL."""
    dispatch("run", context.args)
