"""The command line. Each command is a module of this package, named in `app.COMMANDS`."""

import gc
import os
import sys
import traceback
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path

from tailrace.cores.errors import InputError, TailraceError
from tailrace.files import protecting_inputs

FAILED, BAD_INPUT, INTERRUPTED = 1, 2, 130


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs one command and gives its exit status. Whatever goes wrong becomes a short message."""
    try:
        with warnings.catch_warnings(), protecting_inputs():
            warnings.showwarning = lambda message, *_: print(f"warning: {message}", file=sys.stderr)
            return _run(arguments)
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        _discard_output()
        return FAILED
    except TailraceError as error:
        print(f"error: {error}", file=sys.stderr)
        return BAD_INPUT if isinstance(error, InputError) else FAILED
    except (OSError, MemoryError) as error:
        print(f"error: {str(error) or 'out of memory'}", file=sys.stderr)
        _discard_output()
        return FAILED
    except Exception as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        place = f"{Path(frame.filename).name}:{frame.lineno}"
        print(f"error: a fault in tailrace itself, at {place}: {error!r}", file=sys.stderr)
        return FAILED


def _run(arguments: Sequence[str] | None) -> int:
    with _loading_for_good() if arguments is None else nullcontext():
        from tailrace.cli.app import application  # here, so that an interrupt during the imports is handled

        app = application(sys.argv[1:] if arguments is None else arguments)

    status = 0
    try:
        app(arguments, prog_name="tailrace")
    except SystemExit as stop:
        status = int(stop.code or 0)
    sys.stdout.flush()
    return status


@contextmanager
def _loading_for_good() -> Iterator[None]:
    """Keeps the garbage collector away from what is imported inside, which saves a fifth of a short run."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def _discard_output() -> None:
    """Python flushes standard output as it exits, and would report the same failure again."""
    if sys.stdout is sys.__stdout__:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
