"""What the Python source says about one of its lines, for names and comments in the Verilog."""

import ast
import functools
import linecache
import re
import unicodedata
import warnings
from typing import NamedTuple

_LONGEST_NAME = 40


class _Context(NamedTuple):
    name: str  # the variable that the line assigns, or else its function
    function: range  # the lines of that function


def assigned_name(file: str, line: int) -> str:
    """The variable that the line assigns, or else the name of its function. Empty if there is no source."""
    return identifier(_context(file, line).name)


def function_lines(file: str, line: int) -> range:
    """The line numbers of the innermost function or lambda around that line. Empty if there is none."""
    return _context(file, line).function


def identifier(name: str) -> str:
    """The name in ASCII letters, digits and underscores. Greek letters are spelled out."""

    def spelled(match: re.Match[str]) -> str:
        return unicodedata.name(match[0], "_").split()[-1].lower()

    name = re.sub(r"[Α-ω]", spelled, unicodedata.normalize("NFKD", name))
    return re.sub(r"[^A-Za-z0-9_]", "", name).strip("_")[:_LONGEST_NAME]


def _context(file: str, line: int) -> _Context:
    return _contexts("".join(linecache.getlines(file))).get(line, _Context("", range(0)))


@functools.lru_cache(maxsize=256)
def _contexts(source: str) -> dict[int, _Context]:
    """By line number."""
    try:
        with warnings.catch_warnings(action="ignore"):  # Python gave them when it compiled the file
            tree = ast.parse(source)
    except SyntaxError:  # a notebook's cell with magics, or a file that has changed since
        return {}
    found: dict[int, _Context] = {}
    for node in ast.walk(tree):  # outer nodes come first
        match node:
            case ast.FunctionDef():
                found |= dict.fromkeys(_lines(node), _Context(node.name, _lines(node)))
            case ast.Lambda():
                found |= dict.fromkeys(_lines(node), _Context("", _lines(node)))
            case ast.Assign(targets=[target, *_]) | ast.AugAssign(target) | ast.AnnAssign(target):
                _rename(found, _lines(node), _target_name(target))
            case ast.Call(func=ast.Name(), keywords=[_, *_]):  # a record's fields, each on its own line
                if len({node.lineno, *(field.lineno for field in node.keywords)}) > len(node.keywords):
                    for field in node.keywords:
                        _rename(found, _lines(field), field.arg or "")
    return found


def _rename(found: dict[int, _Context], lines: range, name: str) -> None:
    found |= {line: found[line]._replace(name=name) for line in lines if name and line in found}


def _lines(node: ast.stmt | ast.expr | ast.keyword) -> range:
    return range(node.lineno, (node.end_lineno or node.lineno) + 1)


def _target_name(target: ast.expr) -> str:
    match target:
        case ast.Name(id=name) | ast.Attribute(attr=name):
            return name
        case ast.Subscript(value=array):
            return _target_name(array)
        case ast.Tuple(elts=[first, second]):
            return f"{_target_name(first)}_{_target_name(second)}"
    return ""
