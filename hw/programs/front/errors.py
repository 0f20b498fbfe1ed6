"""Refusals, and how they quote the user's line."""

import linecache

from tailrace.cores.errors import InputError
from tailrace.hw.programs.ir.values import Line


class CompileError(InputError):
    """Something cannot be compiled. The message has the cause and the remedy; the line is added later."""


class StoppedError(Exception):
    """The path that is being interpreted ends, because the program raises that exception."""

    def __init__(self, exception: type[Exception], message: str, line: Line | None) -> None:
        self.exception, self.message, self.line = exception, message, line


def located(line: Line | None, message: str) -> str:
    """The message between the line's place and its text."""
    if line is None:
        return message
    source = linecache.getline(line.file, line.number).strip()
    return f"{line.file}:{line.number}: {message}" + (f"\n    {source}" if source else "")
