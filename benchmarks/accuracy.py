"""The worst error found in each floating-point operator's model, in units of the last place.

    python -m benchmarks.accuracy                   every operator, in eight formats
    python -m benchmarks.accuracy exp log sin erf   all 2^32 binary32 inputs of these functions

The judge is the tests': binary64 passes the clear cases, and MPFR decides the rest.
"""

import sys
from collections.abc import Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial

import numpy as np
from rich.console import Console
from rich.progress import track

import tailrace as tr
from tailrace.cores.formats import parse_format
from tailrace.cores.limbs import Patterns
from tailrace.hw.hls.library import BOUNDS, CORES, FAITHFUL
from testbench import judge
from testbench.samples import samples

FORMATS = ("e4m3s", "binary16", "bfloat16", "binary32", "e8m31", "e11m31", "e10m35", "binary64")
# A format is exhausted if an operator has no more inputs than this. Otherwise it is sampled.
MOST_INPUTS = 1 << 24
SAMPLES = 50_000
# In binary64, and for fma, MPFR has to judge nearly every result.
UNSCREENED_SAMPLES = 20_000
# A process takes a block at a time, in chunks that stay in the processor's cache.
BLOCK, CHUNK = 1 << 24, 1 << 14


def main() -> None:
    """Print the table of every operator and format."""
    print(f"| operator | bound | {' | '.join(FORMATS)} |\n|---|{'---:|' * (len(FORMATS) + 1)}")
    verdicts = []
    for name in filter(judge.OPERATIONS.__contains__, CORES):
        verdicts += (row := [_survey(name, format) for format in FORMATS])
        print(f"| {name} | {BOUNDS[name]:g} | {' | '.join(f'{v.worst:.2f}' for v in row)} |", flush=True)
    _exit_if_wrong(verdicts)


def sweep(names: Sequence[str]) -> None:
    """Print the table of these one-argument functions, on every binary32 input."""
    known = [name for name in CORES if name in judge.OPERATIONS and judge.OPERATIONS[name].arity == 1]
    if unknown := [name for name in names if name not in known]:
        sys.exit(f"cannot sweep {unknown[0]}; choose from {', '.join(known)}")
    print("| function | inputs | beyond the bound | worst error |\n|---|---:|---:|---:|", flush=True)
    starts, verdicts = range(0, 1 << 32, BLOCK), []
    with ProcessPoolExecutor() as processes:
        for name in names:
            blocks = processes.map(partial(judge_block, name), starts)
            verdicts.append(total := _merged(track(blocks, name, len(starts), console=Console(stderr=True))))
            print(
                f"| {name} | {len(starts) * BLOCK:,} | {len(total.wrong)} | {total.worst:.3f} |", flush=True
            )
    _exit_if_wrong(verdicts)


def judge_block(name: str, start: int) -> judge.Verdict:
    """The binary32 patterns of one block."""
    chunks = (np.arange(at, at + CHUNK, dtype=np.uint64) for at in range(start, start + BLOCK, CHUNK))
    return _merged(_verdict(name, "binary32", [chunk]) for chunk in chunks)


def _survey(name: str, format_name: str) -> judge.Verdict:
    format, arity = parse_format(format_name), judge.OPERATIONS[name].arity
    if 2 ** (format.width * arity) <= MOST_INPUTS:
        return _verdict(name, format_name, judge.every_pattern(format, arity))
    count = UNSCREENED_SAMPLES if format_name == "binary64" or name == "fma" else SAMPLES
    return _verdict(name, format_name, samples(name, format, count))


@cache
def _pipeline(name: str, format: str) -> tr.Pipeline:
    return tr.compile(CORES[name], format=format)


def _verdict(name: str, format: str, inputs: Sequence[Patterns]) -> judge.Verdict:
    outputs = _pipeline(name, format).model(*inputs, raw=True)
    return judge.verdict(
        judge.OPERATIONS[name], inputs, outputs, parse_format(format), faithful=name in FAITHFUL
    )


def _merged(verdicts: Iterable[judge.Verdict]) -> judge.Verdict:
    wrong, worst = zip(*verdicts, strict=True)
    return judge.Verdict([case for cases in wrong for case in cases], max(worst))


def _exit_if_wrong(verdicts: Iterable[judge.Verdict]) -> None:
    if wrong := _merged(verdicts).wrong:
        sys.exit(f"{len(wrong)} results are beyond their bound, such as {wrong[0]}")


if __name__ == "__main__":
    if sys.argv[1:]:
        sweep(sys.argv[1:])
    else:
        main()
