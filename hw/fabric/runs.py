"""Runs of elements in an array, as in the rows of a sparse matrix."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def places_in_runs(lengths: NDArray[Any]) -> NDArray[np.int64]:
    """Each element's place in its run, for runs of those lengths: [2, 3] gives [0, 1, 0, 1, 2]."""
    return np.asarray(np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths))


def starts_of_runs(values: NDArray[Any]) -> NDArray[np.int64]:
    """Where each run of equal values begins. The values must not be negative."""
    return np.flatnonzero(np.diff(values, prepend=-1))


def batches(lengths: NDArray[Any], size: int) -> list[int]:
    """Cuts between runs, from 0 to their count. A batch has under `size` elements besides its last run."""
    cuts = starts_of_runs((np.cumsum(lengths) - lengths) // size)
    return [*cuts.tolist(), len(lengths)]


def runs_of(starts: NDArray[Any], lengths: NDArray[Any]) -> NDArray[np.int64]:
    """Runs of consecutive numbers: the starts [7, 0] and the lengths [2, 3] give [7, 8, 0, 1, 2]."""
    return np.asarray(np.repeat(starts, lengths) + places_in_runs(lengths))
