"""A table of numbers in a text file. Every fault, and every doubt, is reported with its line."""

import csv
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
from tailrace.numerals import CUT_SHORT, is_cut_short, is_number, read_number

# The header, or else the first row, is among this many lines that are not empty.
PREAMBLE = 1000
_PIECE = 1 << 18  # characters

_SEPARATORS = (";", "\t", "|", ",", None)  # None is any run of white space
_COMMENT = re.compile(r"\s*(?!#N/A|#[A-Z/0]+[!?])[#!%]+")  # but not a spreadsheet's #DIV/0! and the like
_RULE = ' \t\n\xa0;,|"-=:`'  # a line of only these is empty
_UNIT = re.compile(r"\([^()]*\)|\[(?!\d+\])[^][]*\]")
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
_NO_PAIR = re.compile(r"[+-]0,|,0\d|,\d\d+[eEdD]")  # nobody writes two numbers like -0,5 or 1,05 or 1,25e3


class Rows(NamedTuple):
    """Some rows of a table, and the number of each one's line."""

    values: NDArray[np.float64]
    lines: NDArray[np.int64]


class Line(NamedTuple):
    path: Path
    number: int
    text: str

    @property
    def is_comment(self) -> bool:
        return bool(_COMMENT.match(self.text))

    def error(self, message: str) -> InputError:
        return InputError(f"{self.path}, line {self.number}: {message}")

    def cells(self, separator: str | None) -> list[str]:
        text = self.text.rstrip("\n").partition(" #")[0]
        if separator is None:
            return text.replace('"', "").rstrip(",; \t").split()
        if '"' not in text:
            return text.split(separator)
        try:
            return next(csv.reader([text], delimiter=separator, skipinitialspace=True))
        except csv.Error as error:
            raise self.error(str(error)) from None

    def headings(self) -> list[str]:
        """Its cells as a header, without units."""
        text = _UNIT.sub("", self.text.lstrip(" \t#!%" if self.is_comment else " "))
        separator = next(each for each in _SEPARATORS if each is None or each in text.rstrip())
        return [cell.strip(" '") for cell in _trimmed(self._replace(text=text).cells(separator))]

    def numbers(self) -> tuple[str | None, list[str]]:
        """The separator that cuts it into the most numbers and nothing else, and those; there may be none."""
        cuts = ((separator, _trimmed(self.cells(separator))) for separator in (",", None, ";", "|"))
        numeric = [(separator, cells) for separator, cells in cuts if all(map(is_number, cells))]
        separator, cells = max(numeric, key=lambda cut: len(cut[1]), default=(None, []))
        return separator if len(cells) > 1 else None, cells


class Table:
    """Rows of `width` cells from the line `first` on, under an optional `header` and any titles.

    The header is a line with a heading for each column. A comment is one only if it has some of the `names`,
    which are those that the caller knows. A name may list its spellings, as in a|b.
    """

    def __init__(self, path: Path, file: TextIO, names: Sequence[str]) -> None:
        self.path, self._file = path, file
        self._preamble = lines = list(itertools.islice(_lines(path, file, 1), PREAMBLE))
        if not lines:
            raise InputError(f"{path} is empty")
        self.header, self.first, self.separator = _under_header(lines, names) or _under_titles(lines, names)
        self.headings = self.header.headings() if self.header else []
        self.width = len(self.headings or _trimmed(self.first.cells(self.separator)))
        self.has_title = self.first is not lines[0]

    def find(self, name: str, others: Collection[str] = ()) -> int | None:
        """The column with that heading. One that is spelled like one of the `others` is theirs."""
        places = _places(self.headings, name, others)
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
        if self.header and len(own) > 1 and not _counts_up([self.headings[k] for k in own]):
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
        """Those columns, in pieces of bounded size. In the `lenient` ones, what is no number is NaN.

        A doubt about the file as a whole is raised after the last piece.
        """
        marks, start = _Marks(), self._preamble[-1].number + 1
        latest = self._preamble[self._preamble.index(self.first) :]
        yield self._parse(latest, columns, lenient, marks)
        while texts := self._file.readlines(_PIECE):
            plain = self._parse_plain(texts, start, columns) if marks.are_known("".join(texts)) else None
            yield plain or self._parse(_lines(self.path, texts, start), columns, lenient, marks)
            start += len(texts)
            latest = [*latest[-PREAMBLE:], *_lines(self.path, texts[-50:], start - len(texts[-50:]))]
        marks.check()
        if not latest[-1].text.endswith("\n") and not latest[-1].is_comment:
            ends = [line.cells(self.separator)[-1] for line in latest if not line.is_comment]
            if is_cut_short(ends):
                raise latest[-1].error(CUT_SHORT.format(ends[-1].strip()))

    def read(self, columns: Sequence[int], most_rows: int, *, lenient: Collection[int] = ()) -> Rows:
        """All that `rows` gives, but it stops at the first row beyond `most_rows`."""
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
            if not _fits(cells := line.cells(self.separator), self.width):
                raise line.error(f"the table has {self.width} columns, but this row has {len(cells)}")
            values.extend(
                math.nan if k in lenient and not is_number(cells[k]) else marks.read(cells[k], line)
                for k in columns
            )
            places.append(line.number)
        return Rows(np.array(values).reshape(-1, len(columns)), np.array(places))

    def _parse_plain(self, texts: Sequence[str], start: int, columns: Sequence[int]) -> Rows | None:
        """What `_parse` would give, twenty times as fast, if every line is a row of plain numbers."""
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


def _lines(path: Path, texts: Iterable[str], start: int) -> Iterator[Line]:
    for number, text in enumerate(texts, start):
        line = Line(path, number, text)
        if "\0" in text:
            raise line.error("this is not plain text; save it as UTF-8 text or CSV, .npy or .npz")
        if text.strip(_RULE):
            yield line


def _under_header(lines: Sequence[Line], names: Sequence[str]) -> tuple[Line, Line, str | None] | None:
    """The last line with a known name and a row of its own width below it; that row, and its separator."""
    # One line of numbers may be a title, such as a count. With a second, the rows have begun.
    numeric = (at for at, line in enumerate(lines) if line.numbers()[1])
    for at in reversed(range(next(itertools.islice(numeric, 1, None), len(lines)))):
        headings = lines[at].headings()
        is_pandas = headings[:1] == [""] and _counts_up(headings[1:])
        if not is_pandas and not any(_places(headings, name) for name in names):
            continue
        if (first := next((line for line in lines[at + 1 :] if not line.is_comment), None)) is None:
            continue
        if any(line.numbers()[1] for line in lines[:at]) and (lines[at].is_comment or len(headings) == 1):
            continue  # it stands among the rows
        if is_pandas and first.text[0] == lines[at].text[0]:
            continue  # the rows have no index, and begin with a separator too
        for separator in _SEPARATORS:
            if _fits(cells := first.cells(separator), len(headings)) and any(map(is_number, cells)):
                return lines[at], first, separator
    return None


def _under_titles(lines: Sequence[Line], names: Sequence[str]) -> tuple[Line | None, Line, str | None]:
    """The header if there is one, the first line of numbers, and its separator."""
    if (first := next((line for line in lines if line.numbers()[1]), None)) is None:
        raise lines[0].error("found no row of numbers, and no header with rows under it")
    at, (separator, cells) = lines.index(first), first.numbers()
    rows = [line.text.strip() for line in lines[at:] if not line.is_comment]
    if separator == "," and all(map(is_number, rows)) and any(map(_NO_PAIR.search, rows)):
        separator, cells = None, rows[:1]
    header = None
    for above in (line for line in lines[:at] if not line.is_comment):
        headings, text = above.headings(), above.text.strip()[:80]
        is_as_wide = len(headings) == len(cells) and (not separator or separator in above.text)
        numbers = list(map(is_number, headings))
        if any(numbers[:1]) or (is_as_wide and any(numbers) and (separator or headings[0][:1].isdigit())):
            raise above.error(f"`{text}` is neither a header nor a row of numbers; put # before a title")
        if is_as_wide and header and any(_places(header.headings(), name) for name in names):
            raise above.error(
                f"expected numbers under the header of line {header.number}, but found `{text}`"
            )
        if is_as_wide:
            header = above
        elif len(names) > 1 and all(_places(headings, name) for name in names):
            raise first.error(f"expected numbers under the {len(headings)} headings of line {above.number}")
    if not header and len(rows) > 1 and len(cells) > 1 and _counts_up(cells):
        raise first.error(
            f"`{rows[0][:40]}` may be a row, or the header that pandas writes; "
            "delete it if it is a header, and else put the columns' names above it"
        )
    return header, first, separator


def _places(headings: Sequence[str], name: str, others: Collection[str] = ()) -> list[int]:
    """The columns that have the name: as spelled, or else loosely, so that V[0] and v0 are v_0."""

    def loosely(text: str) -> str:
        return re.sub(r"[][_.\s]", "", text).lower()

    spellings = loosely(name).split("|")
    return [k for k, heading in enumerate(headings) if heading == name] or [
        k for k, heading in enumerate(headings) if heading not in others and loosely(heading) in spellings
    ]


def _usual(name: str) -> str:
    return name.partition("|")[0]


def _counts_up(cells: Sequence[str]) -> bool:
    return bool(cells) and all(cell.strip() == str(k) for k, cell in enumerate(cells))


def _fits(cells: list[str], width: int) -> bool:
    return len(cells) == width or len(_trimmed(cells)) <= width < len(cells)


def _trimmed(cells: list[str]) -> list[str]:
    """Without the empty cells at its end."""
    return list(itertools.dropwhile(lambda cell: not cell.strip(), reversed(cells)))[::-1]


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
