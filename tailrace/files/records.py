"""Text files of counted records, as Fortran programs and Matrix Market have them. A fault names its line."""

import itertools
import re
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np

from tailrace.cores.errors import InputError
from tailrace.files import open_text
from tailrace.files.columns import Rows
from tailrace.files.numerals import CUT_SHORT, is_cut_short, is_number, read_number

_PIECE = 1 << 14  # lines
_SAMPLE = 100  # lines against which a file's last number is held
_CELL = re.compile(r'[^\s,;"]+')
_COMMENTS = "%#!"
# What may follow a row's numbers. Anything else, as in `1.5 E+03` or `1.5 + 2i`, may be part of the last.
_REMARK = re.compile(r"[%#!=]|[(<:-]*[^\W\d]{2}")


class Records:
    """Cells are parted by blanks, commas or semicolons. Empty lines and comments count for nothing.

    `number` is that of the latest line that was read. `is_ended` says whether it had a line break.
    """

    def __init__(self, path: Path, lines: Iterable[str]) -> None:
        self.path, self._lines, self.number = path, iter(lines), 0
        self.is_ended = True
        self._latest: deque[str] = deque(maxlen=_SAMPLE)

    def error(self, message: str, line: int | None = None) -> InputError:
        return InputError(f"{self.path}, line {line or max(self.number, 1)}: {message}")

    def text(self) -> str | None:
        """The next line, whatever it holds, or None at the end."""
        if (line := next(self._lines, None)) is not None:
            self.number += 1
            self._note([line])
            if "\0" in line:
                raise self.error("this is not plain text; save it as UTF-8")
        return line

    def cells(self) -> list[str]:
        """The cells of the next line that has any; an empty list at the end of the file."""
        while (line := self.text()) is not None:
            if (cells := _CELL.findall(line)) and cells[0][0] not in _COMMENTS:
                return cells
        return []

    def peek(self) -> list[float]:
        """The numbers that the next row begins with. It stays unread."""
        if cells := self.cells():
            self._lines, self.number = itertools.chain([self._latest.pop()], self._lines), self.number - 1
        return _leading(cells)

    def counts(self, *names: str, most: int) -> list[int]:
        """A row of whole numbers."""
        values = self.rows(1, len(names), f"row with the number of {', '.join(names)}").values[0]
        for name, value in zip(names, values, strict=True):
            if not 0 <= value <= most or value % 1:
                raise self.error(f"the number of {name} is {value:g}; it must be whole, from 0 to {most:,}")
        return list(map(int, values))

    def rows(self, count: int, width: int, what: str) -> Rows:
        """Reads `count` rows of `width` numbers and an optional remark. `what` names them in errors."""
        parts, left = [Rows(np.zeros((0, width)), np.zeros(0, np.int64))], count
        while left:
            if not (texts := list(itertools.islice(self._lines, min(left, _PIECE)))):
                ending = (
                    f"after {count - left:,} of its {count:,} {what}" if count > 1 else f"before its {what}"
                )
                raise self.error(f"the file ends {ending}; it may be truncated")
            parts.append(self._parse(texts, width))
            self.number, left = self.number + len(texts), left - len(parts[-1].lines)
            self._note(texts)
        return Rows(*map(np.concatenate, zip(*parts, strict=True)))

    def values(self, count: int, what: str) -> Rows:
        """Reads `count` numbers, any number of them to a line. As in Fortran, 3*0.5 is three of them."""
        values, lines = list[float](), list[int]()
        while len(values) < count:
            if not (cells := self.cells()):
                raise self.error(
                    f"the file ends after {len(values):,} of its {count:,} {what}; it may be truncated"
                )
            for cell in itertools.takewhile(lambda cell: cell[0] not in _COMMENTS, cells):
                repeats, _, value = cell.rpartition("*")
                if not is_number(value) or not re.fullmatch(r"[0-9]{0,12}", repeats):
                    raise self.error(f"`{cell[:40]}` is not a number; write one such as 1.5e-3")
                if len(values) + int(repeats or 1) > count:
                    raise self.error(f"there are more than the {count:,} {what}")
                values += [read_number(value)] * int(repeats or 1)
            lines += [self.number] * (len(values) - len(lines))
        return Rows(np.array(values), np.array(lines, np.int64))

    def check_end(self, count: int, what: str) -> None:
        """Refuses further rows, and a last number that has lost its end."""
        if self.cells():
            raise self.error(f"there are more than the {count:,} {what}; correct that count")
        ends = [cells[-1] for line in list(self._latest)[-count:] if (cells := _CELL.findall(line))]
        if not self.is_ended and ends and is_number(ends[-1]) and is_cut_short(ends):
            raise self.error(CUT_SHORT.format(ends[-1]))

    def _note(self, lines: list[str]) -> None:
        self._latest.extend(lines[-_SAMPLE:])
        self.is_ended = lines[-1][-1].isspace()

    def _parse(self, texts: list[str], width: int) -> Rows:
        if not texts[0].isspace():  # NumPy warns if all are
            with suppress(ValueError):
                if (table := np.loadtxt(texts, comments=None, ndmin=2)).shape == (len(texts), width):
                    return Rows(table, self.number + 1 + np.arange(len(texts)))
        piece, values, lines = Records(self.path, texts), [], []
        piece.number = self.number
        while cells := piece.cells():
            numbers = _leading(cells)
            if len(numbers) != width or (cells[width:] and not _REMARK.match(cells[width])):
                raise piece.error(
                    f"expected {width} number{'s' * (width > 1)}, but found `{' '.join(cells)[:80]}`"
                )
            values.append(numbers)
            lines.append(piece.number)
        return Rows(np.array(values).reshape(-1, width), np.array(lines, np.int64))


@contextmanager
def open_records(path: Path) -> Iterator[Records]:
    with open_text(path) as file:
        yield Records(path, file)


def _leading(cells: list[str]) -> list[float]:
    return list(map(read_number, itertools.takewhile(is_number, cells)))
