"""`tailrace run`."""

import typer

from tailrace.cli.designs import PASSES_ON, dispatch, in_unison

CONTEXT = PASSES_ON


def command(context: typer.Context) -> None:
    """Run a design on your input, in simulated RTL."""
    with in_unison():
        dispatch("run", context.args)
