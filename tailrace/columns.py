"""Columns of numbers from a text file. Every fault is reported with its line."""

import csv
import itertools
import re
import warnings
from array import array
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tailrace.cores.errors import InputError

# The header, or else the first row, is among this many lines that are not empty.
PREAMBLE = 1000
_PIECE = 1 << 18  # characters

_SEPARATORS = (";", "\t", "|", ",", None)  # None is any run of white space
_COMMENT = re.compile(r"\s*(?!#N/A|#[A-Z/0]+[!?])[#!%]+")  # but not a spreadsheet's #DIV/0! and the like
_RULE = ' \t\n\xa0;,|"-=:`'  # a line of only these is empty
_UNIT = re.compile(r"\([^()]*\)|\[(?!\d+\])[^][]*\]")
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
# Fortran writes D for E, and drops the letter before an exponent of three digits.
_FORTRAN_EXPONENT = re.compile(r"(?<=[\d.])(?:[dD]|(?=[+-]\d{3}$))")


class _Line(NamedTuple):
    path: Path
    number: int
    text: str

    @property
    def is_comment(self) -> bool:
        return bool(_COMMENT.match(self.text))

    def error(self, message: str) -> InputError:
        return InputError(f"{self.path}, line {self.number}: {message}")

    def cells(self, separator: str | None) -> list[str]:
        text = self.text.partition(" #")[0]
        if separator is None:
            return text.replace('"', "").split()
        if '"' not in text:
            return text.split(separator)
        try:
            return next(csv.reader([text], delimiter=separator, skipinitialspace=True))
        except csv.Error as error:
            raise self.error(str(error)) from None

    def headings(self) -> list[str]:
        """Its cells as a header, without units."""
        text = _UNIT.sub("", self.text.lstrip(" #!%"))
        separator = next(each for each in _SEPARATORS if each is None or each in text.strip())
        return [cell.strip(" '") for cell in _trimmed(self._replace(text=text).cells(separator))]


class _Layout(NamedTuple):
    """Where the rows start, how they are cut into `width` cells, and which cells are wanted."""

    first: _Line
    separator: str | None
    width: int
    columns: Sequence[int]

    def fits(self, cells: list[str]) -> bool:
        return len(cells) == self.width or len(_trimmed(cells)) <= self.width < len(cells)


class Rows(NamedTuple):
    """Some rows of a table, and the number of each one's line."""

    values: NDArray[np.float64]
    lines: NDArray[np.int64]


def read_columns(path: Path, names: Sequence[str], most_rows: int) -> NDArray[np.float64]:
    """[rows, names]. A header picks the columns by name; without one, they are all there is, in order."""
    parts, room = [], most_rows
    for rows in read_rows(path, names):
        if len(rows.lines) > room:
            line = _Line(path, rows.lines[room], "")
            raise line.error(f"more rows than the limit of {most_rows:,}; give a sample of them")
        parts.append(rows.values)
        room -= len(rows.lines)
    return np.concatenate(parts)


def read_rows(path: Path, names: Sequence[str] = ()) -> Iterator[Rows]:
    """The named columns, or else all, in pieces of bounded size. A name may list its spellings, as in a|b.

    A doubt about the file as a whole is raised after the last piece.
    """
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        preamble = list(itertools.islice(_lines(path, file, 1), PREAMBLE))
        if not preamble:
            raise InputError(f"{path} is empty")
        layout = (_by_header(preamble, names) if names else None) or _by_order(preamble, names)
        numbers, start = _Numbers(), preamble[-1].number + 1
        yield _parse(preamble[preamble.index(layout.first) :], layout, numbers)
        while texts := file.readlines(_PIECE):
            plain = _parse_plain(texts, start, layout) if numbers.knows_marks("".join(texts)) else None
            yield plain or _parse(_lines(path, texts, start), layout, numbers)
            start += len(texts)
    numbers.check_marks()


def _lines(path: Path, texts: Iterable[str], start: int) -> Iterator[_Line]:
    for number, text in enumerate(texts, start):
        line = _Line(path, number, text.rstrip("\n"))
        if "\0" in text:
            raise line.error("this is not plain text; save it as UTF-8 text or CSV, .npy or .npz")
        if text.strip(_RULE):
            yield line


def _parse(lines: Iterable[_Line], layout: _Layout, numbers: "_Numbers") -> Rows:
    values, places = array("d"), array("q")
    for line in lines:
        if line.is_comment:
            continue
        if not layout.fits(cells := line.cells(layout.separator)):
            raise line.error(f"the table has {layout.width} columns, but this row has {len(cells)}")
        values.extend(numbers.read(cells[column], line) for column in layout.columns)
        places.append(line.number)
    return Rows(np.array(values).reshape(-1, len(layout.columns)), np.array(places))


def _parse_plain(texts: Sequence[str], start: int, layout: _Layout) -> Rows | None:
    """What `_parse` would give, twenty times as fast, if every line is a row of plain numbers."""
    if texts[0].isspace():  # NumPy warns if all are
        return None
    try:
        table = np.loadtxt(texts, delimiter=layout.separator, comments=None, ndmin=2)
    except ValueError:
        return None
    is_whole = table.shape == (len(texts), layout.width)
    return Rows(table[:, layout.columns], start + np.arange(len(texts))) if is_whole else None


def _by_header(preamble: Sequence[_Line], names: Sequence[str]) -> _Layout | None:
    """From the first line that names every column, and has a row of its own width below it."""
    doubt = None
    # One line of numbers may be a title, such as a count. With a second, the rows have begun.
    numeric = (at for at, line in enumerate(preamble) if _numeric_cells(line)[1])
    for at, header in enumerate(preamble[: next(itertools.islice(numeric, 1, None), None)]):
        places = _places(headings := header.headings(), names)
        if not all(places):
            continue
        if (first := next((line for line in preamble[at + 1 :] if not line.is_comment), None)) is None:
            raise header.error("no rows follow this header")
        columns = [place[0] for place in places]
        for separator in _SEPARATORS:
            layout, cells = _Layout(first, separator, len(headings), columns), first.cells(separator)
            if layout.fits(cells) and any(is_number(cells[column]) for column in columns):
                if repeated := [name for name, place in zip(names, places, strict=True) if len(place) > 1]:
                    raise header.error(f"several columns are called {repeated[0]}; rename all but one")
                return layout
        # It may be a title. That matters unless it has the names in order, above just those columns.
        if columns != sorted(columns) or len(_numeric_cells(first)[1]) not in (0, len(names)):
            doubt = first.error(
                f"expected numbers under the {len(headings)} headings of line {header.number}, "
                f"but found `{first.text.strip()[:80]}`"
            )
    if doubt:
        raise doubt
    return None


def _by_order(preamble: Sequence[_Line], names: Sequence[str]) -> _Layout:
    """From the first line of numbers. What stands above it is a title, unless it looks like the table's."""
    usual = [name.partition("|")[0] for name in names]
    wanted = f"give {', '.join(usual)} in that order, or under a header with these names"
    first = next((line for line in preamble if _numeric_cells(line)[1]), None)
    if first is None:
        neither = f"found no header with the columns' names and no row of numbers; {wanted}"
        raise preamble[0].error(neither if names else "found no row of numbers")
    separator, cells = _numeric_cells(first)
    for above in preamble[: preamble.index(first)]:
        headings = above.headings()
        is_as_wide, numbers = len(headings) == len(cells), list(map(is_number, headings))
        is_row = any(numbers[:1]) or (
            is_as_wide and any(numbers) and (separator or headings[0][:1].isdigit())
        )
        if is_row and not above.is_comment:
            text = above.text.strip()[:80]
            raise above.error(f"`{text}` is neither a header nor a row of numbers; put # before a title")
        if is_as_wide and any(places := _places(headings, names)) and not all(places):
            raise above.error(f"the header has no column {usual[places.index([])]}; {wanted}")
    if names and len(cells) != len(names):
        hint = "; if the comma marks decimals, write a point" * (separator == ",")
        raise first.error(f"the number of columns is {len(cells)}, not {len(names)}; {wanted}{hint}")
    if len(names) > 1 and first is not preamble[0]:
        warnings.warn(f"{first.path} has no header with {', '.join(usual)}; taking that order", stacklevel=2)
    return _Layout(first, separator, len(cells), range(len(cells)))


def _numeric_cells(line: _Line) -> tuple[str | None, list[str]]:
    """The separator that cuts it into the most numbers and nothing else, and those; there may be none."""
    cuts = ((separator, _trimmed(line.cells(separator))) for separator in (",", None, ";", "|"))
    numeric = [(separator, cells) for separator, cells in cuts if all(map(is_number, cells))]
    separator, cells = max(numeric, key=lambda cut: len(cut[1]), default=(None, []))
    return separator if len(cells) > 1 else None, cells


def _places(headings: Sequence[str], names: Sequence[str]) -> list[list[int]]:
    """For each name, the columns that have it: as spelled, or else loosely, so that V[0] and v0 are v_0."""

    def loosely(name: str) -> str:
        return re.sub(r"[][_.\s]", "", name).lower()

    others = [None if heading in names else loosely(heading) for heading in headings]
    return [
        [k for k, heading in enumerate(headings) if heading == name]
        or [k for k, other in enumerate(others) if other in loosely(name).split("|")]
        for name in names
    ]


def _trimmed(cells: list[str]) -> list[str]:
    """Without the empty cells at its end."""
    return list(itertools.dropwhile(lambda cell: not cell.strip(), reversed(cells)))[::-1]


def read_number(cell: str) -> float:
    try:
        return float(cell)
    except ValueError:
        return float(_FORTRAN_EXPONENT.sub("e", cell.strip().replace("−", "-").replace(",", ".")))


def is_number(cell: str) -> bool:
    try:
        read_number(cell)
    except ValueError:
        return False
    return True


class _Numbers:
    """Reads cells, and watches that points and commas have one meaning in the whole file."""

    def __init__(self) -> None:
        self._first: dict[str, tuple[_Line, str]] = {}

    def read(self, cell: str, line: _Line) -> float:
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

    def knows_marks(self, text: str) -> bool:
        """Whether plain numbers in the text can go unwatched."""
        return "point" in self._first or "." not in text

    def check_marks(self) -> None:
        doubtful = self._first.get("point" if "comma" in self._first else "either")
        if doubtful:
            line, cell = doubtful
            raise line.error(
                f"the mark in `{cell.strip()}` may stand for decimals or thousands; "
                "write decimal points throughout, and no mark for thousands"
            )
