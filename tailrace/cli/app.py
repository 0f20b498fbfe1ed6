"""The commands, joined into one program."""

from collections.abc import Sequence
from importlib import import_module, metadata
from typing import Annotated

import typer

COMMANDS = ("list", "setup", "verilog", "sim", "synth", "run", "plan", "explore", "report", "build", "export")
"""Each is the function `command` in the module of that name. Its docstring is its help."""


def application(arguments: Sequence[str] = ()) -> typer.Typer:
    """The program that parses these arguments. If they begin with a command, only that one is imported."""
    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "token_normalize_func": str.lower},
    )
    app.callback()(_tailrace)
    for name in [word for word in arguments[:1] if word in COMMANDS] or COMMANDS:
        module = import_module(f"{__package__}.{name}")
        app.command(name, context_settings=getattr(module, "CONTEXT", None))(module.command)
    return app


def _show_version(is_asked: bool) -> None:
    if is_asked:
        print(f"tailrace {metadata.version('tailrace')}")
        raise typer.Exit


def _tailrace(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Turn a NumPy formula into pipelined Verilog, check it against the formula, and say what it costs."""
