"""Which species each row of data.inpt belongs to."""

import itertools
import warnings
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from tailrace.apps.supercap.data_inpt import Data
from tailrace.cores.errors import InputError


def assign_species(
    data: Data, names: Sequence[str], counts: Sequence[int], electrolyte: int
) -> NDArray[np.int64]:
    """Each atom's index into the species' `names`: by its label, or by order if labels are not names.

    MetalWalls itself goes by order, and its own examples have labels that alternate among the `electrolyte`
    first rows. So those keep that reading.
    """
    by_order = np.repeat(np.arange(len(names)), counts)
    index = {label: find_name(label, names) for label in set(data.labels)}
    by_label = np.array(
        [
            own if index[label] is None else index[label]
            for label, own in zip(data.labels, by_order, strict=True)
        ]
    )
    if not (differing := np.flatnonzero(by_label != by_order)).size:
        return by_order
    found = np.bincount(by_label, minlength=len(names))
    for kind in np.flatnonzero(found != counts)[:1]:
        raise InputError(
            f"{data.place(differing[0])}: by their labels {found[kind]:,} rows are {names[kind]}, but "
            f"runtime.inpt counts {counts[kind]:,}; correct the labels or the counts"
        )
    ions = by_label[:electrolyte]
    runs = [kind for kind, _ in itertools.groupby(ions)]
    if len(runs) > len(set(runs)) and np.array_equal(np.sort(ions), by_order[:electrolyte]):
        warnings.warn(
            f"{data.place(differing[0])}: the electrolyte's labels alternate. As in MetalWalls, its rows go "
            "to the species in the order of runtime.inpt; sort them to go by their labels",
            stacklevel=3,
        )
        by_label[:electrolyte] = by_order[:electrolyte]
    return by_label


def find_name(name: str, names: Sequence[str]) -> int | None:
    """The index of a name, matched exactly or else in any letter case, since CA and Ca may both occur."""
    found = [k for k, each in enumerate(names) if each == name]
    found = found or [k for k, each in enumerate(names) if each.lower() == name.lower()]
    return found[0] if len(found) == 1 else None
