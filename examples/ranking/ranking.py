"""PageRank of a dense graph, by power iteration

`pip install` this folder, and `pagerank` is a design like those that tailrace ships.
"""

import numpy as np

import tailrace as tr

PRESETS = {"small": {"luts": 30_000, "dsps": 40}, "large": 0.5}  # budgets


def pagerank(links, damping=0.85, steps=20):
    """`links[i, j]` is the chance that a reader of page j goes on to page i."""
    rank = np.full_like(links[0], 1 / len(links))
    for _ in range(steps):
        rank = damping * (links @ rank) + (1 - damping) / len(links)
    return rank


def build(preset, *, format=None, part="xcvu9p", mhz=None, pages=256):
    """`pages` only tunes the schedule: any size runs on the same Verilog."""
    example = np.zeros((pages, pages), np.float32)
    return tr.program(pagerank, example, 0.85, 20, budget=PRESETS[preset], format=format, part=part, mhz=mhz)
