"""Pair and Fourier engines as a block of a program, and the host's planning of their work."""

from tailrace.hw.patterns.chain.engine import ChainEngine
from tailrace.hw.patterns.chain.jobs import ChainJob, Upload
from tailrace.hw.patterns.fourier.jobs import plan_jobs as plan_modes
from tailrace.hw.patterns.fourier.pattern import FourierPattern as FourierEngine
from tailrace.hw.patterns.fourier.transform import Transform
from tailrace.hw.patterns.pairs.engine import Engine as PairEngine
from tailrace.hw.patterns.pairs.engine import check_size, cluster_size
from tailrace.hw.patterns.pairs.jobs import Records, split
from tailrace.hw.patterns.pairs.jobs import plan_jobs as plan_pairs
from tailrace.hw.patterns.pairs.neighbours import ROUNDING_MARGIN, Neighbours, clustered, wrapped
from tailrace.hw.patterns.sums import Sum, Unrounded
from tailrace.hw.programs.chains.block import budget_beside, call_cycles, chain_block
from tailrace.hw.programs.chains.engines import fourier_engine, pair_engine
from tailrace.hw.programs.chains.script import Script, ScriptFormat, write_script

__all__ = [
    "ROUNDING_MARGIN",
    "ChainEngine",
    "ChainJob",
    "FourierEngine",
    "Neighbours",
    "PairEngine",
    "Records",
    "Script",
    "ScriptFormat",
    "Sum",
    "Transform",
    "Unrounded",
    "Upload",
    "budget_beside",
    "call_cycles",
    "chain_block",
    "check_size",
    "cluster_size",
    "clustered",
    "fourier_engine",
    "pair_engine",
    "plan_modes",
    "plan_pairs",
    "split",
    "wrapped",
    "write_script",
]
