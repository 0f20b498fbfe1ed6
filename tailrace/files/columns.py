"""A table of numbers in a text file. Every fault, and every doubt, is reported with its line."""

import itertools
import math
import re
from array import array
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple, TextIO

import numpy as np
from numpy.typing import NDArray

from tailrace.cores.errors import InputError
from tailrace.files import open_text
from tailrace.files.headers import Line, counts_up, find_start, fits, named, numbered, trimmed
from tailrace.files.numerals import CUT_SHORT, is_cut_short, is_number, read_number

# The header, or else the first row, is among this many lines that are not empty.
PREAMBLE = 1000
_PIECE = 1 << 18  # characters

_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")


class Rows(NamedTuple):
    """Some rows of a table, and the number of each one's line."""

    values: NDArray[np.float64]
    lines: NDArray[np.int64]


class Table:
    """Rows of `width` cells from the line `first` on, under an optional `header` and any titles.

    The header is a line with a heading for each column. A comment is one only if it has some of the `names`,
    which are those that the caller knows. A name may list its spellings, as in a|b.
    """

    def __init__(self, path: Path, file: TextIO, names: Sequence[str]) -> None:
        self.path, self._file = path, file
        self._preamble = lines = list(itertools.islice(numbered(path, file, 1), PREAMBLE))
        if not lines:
            raise InputError(f"{path} is empty")
        self.header, self.first, self.separator = find_start(lines, names)
        self.headings = self.header.headings() if self.header else []
        self.width = len(self.headings or trimmed(self.first.cells(self.separator)))
        self.has_title = self.first is not lines[0]

    def find(self, name: str, others: Collection[str] = ()) -> int | None:
        """The column with that heading. One that is spelled like one of the `others` is theirs."""
        places = named(self.headings, name, others)
        if self.header and len(places) > 1:
            raise self.header.error(f"several columns are called {_usual(name)}; rename all but one")
        return places[0] if places else None

    def select(self, names: Sequence[str]) -> list[int]:
        """The columns with those names. Without a header they must be all there are, in that order."""
        wanted = f"give {', '.join(map(_usual, names))} in that order, or under a header with these names"
        columns = [self.find(name, names) for name in names]
        if None not in columns:
            return [column for column in columns if column is not None]
        # pandas calls its columns 0, 1 and so on, and leaves the heading of its index empty.
        own = [k for k in range(self.width) if not self.header or self.headings[k]]
        if self.header and len(own) > 1 and not counts_up([self.headings[k] for k in own]):
            missing = _usual(names[columns.index(None)])
            raise self.header.error(f"the header has no column {missing}; {wanted}; put # before a title")
        if len(own) != len(names):
            raise self.first.error(
                f"the number of columns is {len(own)}, not {len(names)}; {wanted}{self.hint}"
            )
        return own

    @property
    def hint(self) -> str:
        """The end of a message about too many columns."""
        return "; if the comma marks decimals, write a point" * (self.separator == "," and not self.header)

    def rows(self, columns: Sequence[int], *, lenient: Collection[int] = ()) -> Iterator[Rows]:
        """Yields those columns in pieces of bounded size. In `lenient` columns, a non-number is NaN.

        A doubt about the file as a whole is raised after the last piece.
        """
        marks, start = _Marks(), self._preamble[-1].number + 1
        latest = self._preamble[self._preamble.index(self.first) :]
        yield self._parse(latest, columns, lenient, marks)
        while texts := self._file.readlines(_PIECE):
            plain = self._parse_plain(texts, start, columns) if marks.are_known("".join(texts)) else None
            yield plain or self._parse(numbered(self.path, texts, start), columns, lenient, marks)
            start += len(texts)
            latest = [*latest[-PREAMBLE:], *numbered(self.path, texts[-50:], start - len(texts[-50:]))]
        marks.check()
        if not latest[-1].text.endswith("\n") and not latest[-1].is_comment:
            ends = [line.cells(self.separator)[-1] for line in latest if not line.is_comment]
            if is_cut_short(ends):
                raise latest[-1].error(CUT_SHORT.format(ends[-1].strip()))

    def read(self, columns: Sequence[int], most_rows: int, *, lenient: Collection[int] = ()) -> Rows:
        """Reads those columns whole, but stops at the first row beyond `most_rows`."""
        parts, room = [], most_rows + 1
        for values, lines in self.rows(columns, lenient=lenient):
            parts.append(Rows(values[:room], lines[:room]))
            if (room := room - len(lines)) <= 0:
                break
        return Rows(*map(np.concatenate, zip(*parts, strict=True)))

    def _parse(
        self, lines: Iterable[Line], columns: Sequence[int], lenient: Collection[int], marks: "_Marks"
    ) -> Rows:
        values, places = array("d"), array("q")
        for line in (line for line in lines if not line.is_comment):
            if not fits(cells := line.cells(self.separator), self.width):
                raise line.error(f"the table has {self.width} columns, but this row has {len(cells)}")
            values.extend(
                math.nan if k in lenient and not is_number(cells[k]) else marks.read(cells[k], line)
                for k in columns
            )
            places.append(line.number)
        return Rows(np.array(values).reshape(-1, len(columns)), np.array(places))

    def _parse_plain(self, texts: Sequence[str], start: int, columns: Sequence[int]) -> Rows | None:
        """A fast path for `_parse`, twenty times as fast. None unless every line is plain numbers."""
        if texts[0].isspace():  # NumPy warns if all are
            return None
        try:
            table = np.loadtxt(texts, delimiter=self.separator, comments=None, ndmin=2)
        except ValueError:
            return None
        is_whole = table.shape == (len(texts), self.width)
        return Rows(table[:, columns], start + np.arange(len(texts))) if is_whole else None


@contextmanager
def open_table(path: Path, names: Sequence[str]) -> Iterator[Table]:
    with open_text(path) as file:
        yield Table(path, file, names)


def _usual(name: str) -> str:
    return name.partition("|")[0]


class _Marks:
    """Reads cells, and watches that points and commas have one meaning in the whole file."""

    def __init__(self) -> None:
        self._first: dict[str, tuple[Line, str]] = {}

    def read(self, cell: str, line: Line) -> float:
        try:
            value = read_number(cell)
        except ValueError:
            what = f"`{cell.strip()[:40]}` is not a number" if cell.strip() else "a cell is empty"
            raise line.error(f"{what}; write one such as 1.5e-3") from None
        if "," in cell:
            self._first.setdefault("either" if _THOUSANDS.fullmatch(cell.strip()) else "comma", (line, cell))
        elif "." in cell:
            self._first.setdefault("point", (line, cell))
        return value

    def are_known(self, text: str) -> bool:
        """Whether plain numbers in the text can go unwatched."""
        return "point" in self._first or "." not in text

    def check(self) -> None:
        doubtful = self._first.get("point" if "comma" in self._first else "either")
        if doubtful:
            line, cell = doubtful
            raise line.error(
                f"the mark in `{cell.strip()}` may stand for decimals or thousands; "
                "write decimal points throughout, and no mark for thousands"
            )
