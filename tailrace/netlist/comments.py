"""Comments that hold users' text, and that no tool takes for code or for a directive."""

import linecache
import re
from pathlib import PurePath

from tailrace.netlist.cells import Place

# Yosys turns a line comment into a block comment, and some tools look for these directives anywhere in one.
_ACTIVE = re.compile(r"(?<=/)(?=\*)|(?<=\*)(?=/)|(?<=translate)(?=_o)", re.IGNORECASE)


def comment(text: str) -> str:
    """One line of printable ASCII. Begin it with a word of our own: a directive is a comment's first word."""
    plain = re.sub(r"[^ -~]", lambda match: ascii(match[0])[1:-1], text.expandtabs(4))
    return f"// {_ACTIVE.sub(' ', plain)}".rstrip(" \\")  # a backslash would join the next line to it


def file_name(file: str) -> str:
    """Without its folder, which differs from machine to machine."""
    return PurePath(file).name


def title(place: Place) -> str:
    """The comment above the cells of that place: the user's line, or else the component."""
    file, line, _, operator, _ = place.provenance
    which = f" ({operator})" if operator else ""
    if file:
        head, text = f"From {file_name(file)}:{line}{which}", linecache.getline(file, line).strip()
    else:
        head, text = f"In {'.'.join(place.path) or 'this module'}{which}", "" if operator else place.summary
    return comment(f"{head}: {text}" if text else head)
