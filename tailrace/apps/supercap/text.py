"""Lines, fields and numbers of MetalWalls' text files. Every fault is reported with its file and line."""

import math
import re
import warnings
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from tailrace.cores.errors import InputError
from tailrace.files import reading
from tailrace.files.numerals import CUT_SHORT, is_cut_short

MAX_FILE_BYTES = 256 * 2**20

_COMMENT = re.compile(r"[#!]")
_WORD = re.compile(r"""[^\s;="']+""")
# Fortran also writes D for E, and drops the letter before an exponent of three digits.
_NUMBER = re.compile(r"([+-]?(?:\d+(?:[.,]\d*)?|[.,]\d+))(?:[ed]([+-]?\d+)|([+-]\d{3}))?", re.IGNORECASE)
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
_BOOLEANS = {"true": True, "t": True, "yes": True, "false": False, "f": False, "no": False}


@dataclass(frozen=True, slots=True)
class Line:
    path: Path
    number: int
    fields: list[str]
    comment: str  # what follows # or !
    indent: int
    ended: bool  # by a line break, which a file cut short lacks

    @property
    def keyword(self) -> str:
        return self.fields[0].lower().removesuffix(":")

    def error(self, message: str) -> InputError:
        return InputError(f"{self}: {message}")

    def warn(self, message: str) -> None:
        warnings.warn(f"{self}: {message}", stacklevel=2)

    def __str__(self) -> str:
        return f"{self.path}, line {self.number}"

    def expect(self, form: str) -> None:
        """Check the number of fields against a form such as `cg TOLERANCE [STEPS]`."""
        most = form.count(" ") + 1
        if not most - form.count("[") <= len(self.fields) <= most:
            cause = "" if self.ended else "; the file ends here, so it may be truncated"
            raise self.error(f"expected `{form}` but found `{' '.join(self.fields)[:100]}`{cause}")

    def real(self, index: int) -> float:
        field = self.fields[index]
        if _THOUSANDS.fullmatch(field):
            raise self.error(f"the comma in `{field}` may mark decimals or thousands; write a point or none")
        if match := _NUMBER.fullmatch(field):
            value = float(f"{match[1].replace(',', '.')}e{match[2] or match[3] or 0}")
            if math.isfinite(value):
                return value
        cause = "write one such as 1.5e-3" if self.ended else "the file ends here, so it may be truncated"
        raise self.error(f"`{field[:40]}` is not a finite number; {cause}")

    def count(self, index: int) -> int:
        value = self.real(index)
        if value < 0 or not value.is_integer():
            raise self.error(f"`{self.fields[index]}` is not a count; write a whole number, 0 or more")
        return int(value)

    def boolean(self, index: int) -> bool:
        if (word := self.fields[index].lower().strip(".")) not in _BOOLEANS:
            raise self.error(f"`{self.fields[index]}` is not a truth value; write true or false")
        return _BOOLEANS[word]

    def is_value(self, index: int) -> bool:
        """Whether there is such a field, and it is spelled as a number or a truth value."""
        word = self.fields[index].lower() if index < len(self.fields) else ""
        return word.strip(".") in {*_BOOLEANS, "nan", "inf", "infinity"} or bool(_NUMBER.fullmatch(word))


def read_lines(path: Path) -> Iterator[Line]:
    """The lines that hold fields or a comment. There is at least one."""
    empty = True
    with reading(path):
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{path} is larger than the limit of {MAX_FILE_BYTES >> 20} MiB")
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            for number, text in enumerate(file, start=1):
                content, *comment = _COMMENT.split(text, maxsplit=1)
                indent = len(content.expandtabs()) - len(content.expandtabs().lstrip())
                line = Line(path, number, _split(content), "".join(comment), indent, text.endswith("\n"))
                if "\0" in text:
                    raise line.error("this is not plain text; save the file as UTF-8")
                if line.fields or line.comment:
                    empty = False
                    yield line
    if empty:
        raise InputError(f"{path}, line 1: the file is empty")


def _split(content: str) -> list[str]:
    """A comma separates fields, except where it is all that interrupts a number, as in `0,5`."""
    words: list[str] = _WORD.findall(content.replace("−", "-"))
    if "," not in content:
        return words
    fields: list[str] = []
    for word in (word.strip(",") for word in words):
        fields += [word] if _NUMBER.fullmatch(word) else filter(None, word.split(","))
    return fields


class Table:
    """Rows of numbers, watched for a last number that lost its end.

    That shows only where the file has no final line break and a program wrote all the numbers alike.
    """

    def __init__(self) -> None:
        self.rows: list[list[float]] = []
        self._latest: deque[str] = deque(maxlen=100)

    def add(self, line: Line, *, first: int = 0) -> None:
        """Append the line's fields from `first` on."""
        self.rows.append([line.real(index) for index in range(first, len(line.fields))])
        self._latest.extend(line.fields[first:])
        if not line.ended and is_cut_short(self._latest):
            raise line.error(CUT_SHORT.format(line.fields[-1]))
