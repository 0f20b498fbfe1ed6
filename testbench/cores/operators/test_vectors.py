"""The test vectors of glibc and libc-test, in binary32 and binary64."""

import re
from collections import defaultdict
from functools import cache

import numpy as np

import tailrace as tr
from tailrace.hw.hls.library import CORES, FAITHFUL

SPELLINGS = {"plus_infty": "inf", "minus_infty": "-inf"}


@cache
def model(name, format):
    return tr.compile(CORES[name], format=format).model


def number(text):
    return float.fromhex(SPELLINGS.get(text, text))


def check(name, format, allowed):
    """`allowed` maps a tuple of inputs, as text, to the results that they may give."""
    results = model(name, format)(*np.array([list(map(number, row)) for row in allowed]).T)
    for (row, options), got in zip(allowed.items(), results, strict=True):
        assert float(got).hex() in [float(option).hex() for option in options], (name, format, row, got)


def test_glibc(data):
    files = sorted((data / "vectors" / "glibc").glob("*.txt"))
    assert len(files) >= 10
    for file in files:
        cases = defaultdict(lambda: defaultdict(list))
        for line in file.read_text().splitlines():
            given, expected = line.split(" : ")[0].split(), line.split(" : ")[1].split()[0]
            _, name, mode, format, *inputs = given
            if mode in (("downward", "upward") if name in FAITHFUL else ("tonearest",)):
                cases[format.partition(":")[0]][tuple(inputs)].append(number(expected))
        assert cases
        for format, allowed in cases.items():
            check(name, format, allowed)


def test_libc_test(data):
    files = sorted((data / "vectors" / "libc-test").glob("*.txt"))
    assert len(files) >= 28
    for file in files:
        name = file.stem.partition("-")[2]
        name, format, kind = (
            (name, "binary64", np.float64) if name in CORES else (name[:-1], "binary32", np.float32)
        )
        allowed = {}
        for x, expected, residual in re.findall(r"T\(RN,\s*(\S+),\s*(\S+),\s*(\S+),", file.read_text()):
            # The residual is the rounded result minus the exact one.
            nearest, excess = kind(number(expected)), number(residual)
            with np.errstate(over="ignore"):
                other = np.nextafter(nearest, kind(-np.inf if excess > 0 else np.inf))
            allowed[x,] = [nearest, other] if name in FAITHFUL and excess else [nearest]
        assert len(allowed) == len(set(file.read_text().splitlines()))
        check(name, format, allowed)
