"""Take a kernel from a user's Python file."""

import functools
import os
import runpy
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from tailrace.cores.errors import InputError
from tailrace.files import note_input, reading
from tailrace.files.names import find
from tailrace.hw.hls.blame import blaming_the_user
from tailrace.hw.programs import is_compiled

_MODULE = "__kernel__"  # not __main__, so that a script's own work is left undone
_is_in_script = ContextVar("is_in_script", default=False)


@contextmanager
def as_script(path: Path) -> Iterator[None]:
    """Code inside can import the file's neighbours. It sees no arguments, and prints to standard error.

    The files that it reads, such as a table of weights, count among the command's inputs.
    """
    _watch_opened_files()
    token = _is_in_script.set(True)
    arguments, search_path = sys.argv, sys.path
    sys.argv, sys.path = [str(path)], [str(path.resolve().parent), *search_path]
    try:
        with redirect_stdout(sys.stderr):
            yield
    except SystemExit:
        raise InputError(f'{path} calls exit; put that code under `if __name__ == "__main__":`') from None
    finally:
        sys.argv, sys.path = arguments, search_path
        _is_in_script.reset(token)


def load(path: Path, name: str) -> tuple[str, Any]:
    """The name as the file spells it, and the function or compiled hardware. Call it inside `as_script`."""
    try:
        with reading(path):
            compile(path.read_bytes(), path, "exec")
    except SyntaxError as error:
        line = f"\n    {error.text.strip()}" if error.text else ""
        raise InputError(f"{path}:{error.lineno or 1}: {error.msg}{line}") from None
    except ValueError as error:
        raise InputError(f"{path} is no Python source in UTF-8: {error}") from None
    with blaming_the_user():
        names = runpy.run_path(str(path), run_name=_MODULE)

    if (found := find(name, names)) is None:
        kernels = [key for key, value in names.items() if _is_own_kernel(value) and not key.startswith("_")]
        fault = f"{path} defines no {name!r}" if name else f"name a function too, as in {path}:FUNCTION"
        raise InputError(f"{fault}; its functions are: {', '.join(kernels) or 'none'}")
    value = names[found]
    if isinstance(value, type) or not (callable(value) or is_compiled(value)):
        raise InputError(
            f"{found} in {path} is of type {type(value).__name__}; name a function, or what tr.compile, "
            "tr.program or a pattern returns"
        )
    return found, value


@functools.cache  # a hook cannot be removed
def _watch_opened_files() -> None:
    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and _is_in_script.get():
            file, _, flags = arguments
            if not isinstance(file, int) and not flags & os.O_WRONLY:
                note_input(Path(os.fsdecode(file)))

    sys.addaudithook(hook)


def _is_own_kernel(value: Any) -> bool:
    return is_compiled(value) or (callable(value) and getattr(value, "__module__", "") == _MODULE)
