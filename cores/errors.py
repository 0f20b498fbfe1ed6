"""Failures that a user can act on. Each message gives the cause and, where there is one, the remedy."""


class TailraceError(Exception):
    """A check or a tool failed. The command line exits with status 1."""


class InputError(TailraceError, ValueError):
    """The request, the kernel or an input file is at fault. The command line exits with status 2."""


class CycleLimitError(TailraceError):
    """A program had not ended within its `max_cycles`."""
