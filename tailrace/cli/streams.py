"""A generator function as a TARGET."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import tailrace as tr
from tailrace.cli import source
from tailrace.cli.options import number_or_text, numbers
from tailrace.cores.errors import InputError
from tailrace.cores.formats import DEFAULT_FORMAT
from tailrace.files.names import find
from tailrace.hw.streams import ALL

if TYPE_CHECKING:
    from tailrace.hw.streams.stream import Behaviour, Stream


def cycles(option: str, text: str) -> int:
    """The value of `--set latency=` or `--set interval=`."""
    if not isinstance(count := number_or_text(text), int):
        raise InputError(f"--set {option} takes a whole number of cycles, not {text!r}")
    return count


@dataclass(frozen=True)
class Generator:
    """A function from the file `script`, with the settings that shape its hardware."""

    name: str
    function: Callable[..., Any]
    script: Path
    shapes: dict[str, Any]
    interval: int | None

    @classmethod
    def read(
        cls, name: str, function: Callable[..., Any], script: Path, settings: dict[str, str]
    ) -> Generator:
        """Takes those settings out of the others."""
        arguments, shapes, interval = list(inspect.signature(function).parameters), {}, None
        for key in list(settings):
            option, _, typed = key.partition(".")
            if key.lower() == "interval":
                interval = cycles("interval", settings.pop(key))
            elif typed and option.lower() in ("shape", "shapes"):
                shapes[find(typed, arguments) or typed] = tuple(numbers(key, settings.pop(key)))
        return cls(name, function, script, shapes, interval)

    def formats(self, common: Any, own: Mapping[str, Any]) -> dict[str, Any]:
        """With the `common` format for all that has none of its `own`."""
        arguments = list(inspect.signature(self.function).parameters)
        named = {find(name, arguments) or name: format for name, format in own.items()}
        return named | ({ALL: common or DEFAULT_FORMAT} if common or not own else {})

    def behaviour(self, common: Any, own: Mapping[str, Any]) -> Behaviour:
        """What it computes in those formats."""
        from tailrace.hw.streams.fields import Signature  # the front end is slow to load
        from tailrace.hw.streams.stream import Behaviour

        with source.as_script(self.script):
            found = Behaviour(self.function, Signature(self.function, self.formats(common, own), self.shapes))
        found.name = self.name
        return found

    def compile(self, common: Any, own: Mapping[str, Any], **options: Any) -> Stream:
        """`options` are those of `tr.stream`."""
        with source.as_script(self.script):
            formats = self.formats(common, own)
            found = tr.stream(
                self.function, format=formats, shapes=self.shapes, interval=self.interval, **options
            )
        found.name = self.name
        return found
