"""Where a table of text begins, which line is its header, and what separates its cells."""

import csv
import itertools
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from tailrace.cores.errors import InputError
from tailrace.files.numerals import is_number

_SEPARATORS = (";", "\t", "|", ",", None)  # None is any run of white space
_COMMENT = re.compile(r"\s*(?!#N/A|#[A-Z/0]+[!?])[#!%]+")  # but not a spreadsheet's #DIV/0! and the like
_RULE = ' \t\n\xa0;,|"-=:`'  # a line of only these is empty
_UNIT = re.compile(r"\([^()]*\)|\[(?!\d+\])[^][]*\]")
_NO_PAIR = re.compile(r"[+-]0,|,0\d|,\d\d+[eEdD]")  # nobody writes two numbers like -0,5 or 1,05 or 1,25e3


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
        """The line's cells read as column headings, without units."""
        text = _UNIT.sub("", self.text.lstrip(" \t#!%" if self.is_comment else " "))
        separator = next(each for each in _SEPARATORS if each is None or each in text.rstrip())
        return [cell.strip(" '") for cell in trimmed(self._replace(text=text).cells(separator))]

    def numbers(self) -> tuple[str | None, list[str]]:
        """The separator that cuts it into the most numbers and nothing else, and those; there may be none."""
        cuts = ((separator, trimmed(self.cells(separator))) for separator in (",", None, ";", "|"))
        numeric = [(separator, cells) for separator, cells in cuts if all(map(is_number, cells))]
        separator, cells = max(numeric, key=lambda cut: len(cut[1]), default=(None, []))
        return separator if len(cells) > 1 else None, cells


def find_start(lines: Sequence[Line], names: Sequence[str]) -> tuple[Line | None, Line, str | None]:
    """The header if there is one, the first row, and the separator. `names` are as for a `Table`."""
    return _under_header(lines, names) or _under_titles(lines, names)


def numbered(path: Path, texts: Iterable[str], start: int) -> Iterator[Line]:
    """The lines that are not empty, with their numbers."""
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
        is_pandas = headings[:1] == [""] and counts_up(headings[1:])
        if not is_pandas and not any(named(headings, name) for name in names):
            continue
        if (first := next((line for line in lines[at + 1 :] if not line.is_comment), None)) is None:
            continue
        if any(line.numbers()[1] for line in lines[:at]) and (lines[at].is_comment or len(headings) == 1):
            continue  # it stands among the rows
        if is_pandas and first.text[0] == lines[at].text[0]:
            continue  # the rows have no index, and begin with a separator too
        for separator in _SEPARATORS:
            if fits(cells := first.cells(separator), len(headings)) and any(map(is_number, cells)):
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
        if is_as_wide and header and any(named(header.headings(), name) for name in names):
            raise above.error(
                f"expected numbers under the header of line {header.number}, but found `{text}`"
            )
        if is_as_wide:
            header = above
        elif len(names) > 1 and all(named(headings, name) for name in names):
            raise first.error(f"expected numbers under the {len(headings)} headings of line {above.number}")
    if not header and len(rows) > 1 and len(cells) > 1 and counts_up(cells):
        raise first.error(
            f"`{rows[0][:40]}` may be a row, or the header that pandas writes; "
            "delete it if it is a header, and else put the columns' names above it"
        )
    return header, first, separator


def named(headings: Sequence[str], name: str, others: Collection[str] = ()) -> list[int]:
    """The columns that have the name: as spelled, or else loosely, so that V[0] and v0 are v_0."""

    def loosely(text: str) -> str:
        return re.sub(r"[][_.\s]", "", text).lower()

    spellings = loosely(name).split("|")
    return [k for k, heading in enumerate(headings) if heading == name] or [
        k for k, heading in enumerate(headings) if heading not in others and loosely(heading) in spellings
    ]


def counts_up(cells: Sequence[str]) -> bool:
    """Whether they are 0, 1, 2 and so on, as pandas heads its columns."""
    return bool(cells) and all(cell.strip() == str(k) for k, cell in enumerate(cells))


def fits(cells: list[str], width: int) -> bool:
    return len(cells) == width or len(trimmed(cells)) <= width < len(cells)


def trimmed(cells: list[str]) -> list[str]:
    """The cells without the empty ones at the end."""
    return list(itertools.dropwhile(lambda cell: not cell.strip(), reversed(cells)))[::-1]
