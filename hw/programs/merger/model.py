"""What a call of the merger means, in NumPy."""

import functools
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tailrace.cores.formats import Float
from tailrace.cores.graph.circuit import Circuit, Port
from tailrace.cores.graph.model import Model
from tailrace.cores.graph.word import Graph, select
from tailrace.cores.operators.unpacked import pack, unpack
from tailrace.hw.fabric.runs import batches, runs_of, starts_of_runs
from tailrace.hw.hls.lower import inline
from tailrace.hw.programs.front.patterns import from_elements, to_elements
from tailrace.hw.programs.merger.plan import COLUMN_BITS, accumulate, product

Array: TypeAlias = NDArray[Any]

_BATCH = 1 << 18  # products at a time, in whole rows


def products_of_rows(a_indptr: Array, a_indices: Array, b_indptr: Array) -> NDArray[np.int64]:
    """The number of multiplications in each row of C."""
    running = np.r_[0, np.cumsum(np.diff(b_indptr)[a_indices], dtype=np.int64)]
    return np.asarray(np.diff(running[a_indptr]))


def multiply(
    format: Float,
    a_indptr: Array,
    a_indices: Array,
    a_data: Array,
    b_indptr: Array,
    b_indices: Array,
    b_data: Array,
    c_indptr: Array,
    c_indices: Array,
    c_data: Array,
    columns: int,
    keeps_zeros: bool = False,
) -> int:
    """Fills C with A B, and returns its count of entries. Each adds its products in the order of A's row.

    The data are bit patterns.
    """
    if (
        b_indices.max(initial=0) >= 1 << COLUMN_BITS
        or min(x.min(initial=0) for x in (a_indices, b_indices)) < 0
    ):
        raise IndexError("a column of a sparse matrix is out of bounds")
    factors, values, lengths = *(from_elements(x, format.width) for x in (a_data, b_data)), np.diff(b_indptr)
    c_indptr[0] = count = 0
    for first, stop in pairwise(batches(products_of_rows(a_indptr, a_indices, b_indptr), _BATCH)):
        entries = np.arange(a_indptr[first], a_indptr[stop])
        named = a_indices[entries]
        rows = np.repeat(np.arange(stop - first), np.diff(a_indptr[first : stop + 1]))
        terms, entries, rows = (
            runs_of(b_indptr[named], lengths[named]),
            *np.repeat([entries, rows], lengths[named], 1),
        )
        # The products of one entry of C become neighbours, and keep their order.
        order = np.argsort(places := rows << COLUMN_BITS | b_indices[terms], kind="stable")
        starts = starts_of_runs(places[order])
        sums = _sums(format, factors[entries[order]], values[terms[order]], starts)
        is_kept = (sums % (1 << format.width - 1) != 0) | bool(keeps_zeros)
        kept = order[starts[is_kept]]
        if (end := count + len(kept)) > min(len(c_indices), len(c_data)):
            raise IndexError("the product has more entries than its arrays have room for")
        c_indptr[first + 1 : stop + 1] = count + np.cumsum(np.bincount(rows[kept], minlength=stop - first))
        c_indices[count:end] = b_indices[terms[kept]]
        c_data[count:end] = to_elements(np.asarray, sums[is_kept], c_data.itemsize)
        count = end
    return count


def _sums(format: Float, a: Array, b: Array, starts: Array) -> Array:
    """The sum of a × b over each run, as bit patterns."""
    if not len(starts):
        return a
    is_first = np.zeros((len(a), 1), np.uint64)
    is_first[starts] = 1
    running = _running_sum(format)({"a": a[:, None], "b": b[:, None], "is_first": is_first}, every_step=True)
    return np.asarray(running["total"][np.append(starts[1:], len(a)) - 1, 0])


@functools.cache
def _running_sum(format: Float) -> Model:
    """The hardware's multiplier and adder step after step, from zero wherever a product `is_first`."""
    graph = Graph()
    a, b = (Port.input(graph, name, format.width) for name in "ab")
    is_first, earlier = Port.input(graph, "is_first", 1), graph.state(0, (1 << format.width) - 1)
    term = inline(product, a=unpack(a.word, format), b=unpack(b.word, format))
    total = unpack(select(is_first.word, 0, earlier), format)
    graph.updates[earlier] = pack(inline(accumulate, total=total, product=term))
    result = Port.of("total", format.width, [graph.updates[earlier]])
    return Model(Circuit(graph=graph, arguments=(a, b, is_first), results=(result,)))
