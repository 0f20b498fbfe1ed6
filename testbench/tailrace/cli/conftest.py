import json
from typing import NamedTuple

import pytest

from tailrace.cli import main

KERNELS = """
import math
import numpy as np
from scipy.special import erf
import tailrace as tr
from tailrace import fma
from neighbour_of_kernels import GAIN

print("loading")

def scale(x, v, *, k, offset=1.0):
    print("tracing")
    return GAIN * k * x + offset, v - x

def branch(x):
    return x if x > 0 else -x

def special(x):
    return math.erf(x)

def cancel(x):
    return (x + 1000) - 1000

def fused(x):
    return fma(x, x, -tr.cast(x * x, "e5m6"))

cube = lambda x: x * x * x
ready = tr.compile(cube, format="e5m6")
table = tr.tabulate(np.sqrt, domain=(100, 200), error=0.1)

def pull(target, source):
    return source.mass * target.mass

pairs = tr.all_pairs(pull, shapes={"mass": ()}, lanes=2, capacity=16, format="e5m6")

if __name__ == "__main__":
    raise SystemExit("only a script does this")
"""


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out, parse_constant=pytest.fail)


@pytest.fixture
def tailrace(capsys, tmp_path, monkeypatch):
    """Runs a command line, split at spaces, in a folder that holds kernels.py."""
    (tmp_path / "kernels.py").write_text(KERNELS)
    (tmp_path / "neighbour_of_kernels.py").write_text("GAIN = 3\n")
    monkeypatch.chdir(tmp_path)

    def run(line, *more):
        status = main([*line.split(), *more])
        return Outcome(status, *capsys.readouterr())

    return run
