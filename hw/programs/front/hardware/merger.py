"""A call of the merger, which takes its format from the arrays."""

import inspect
from typing import Any

import numpy as np

from tailrace.cores.formats import Float
from tailrace.hw.programs.front.builder import Builder
from tailrace.hw.programs.front.errors import CompileError
from tailrace.hw.programs.front.objects import Tensor
from tailrace.hw.programs.front.registry import CALLABLES
from tailrace.hw.programs.merger.block import SparseProduct
from tailrace.hw.programs.merger.model import multiply


def _call(b: Builder, product: SparseProduct, *args: Any, **kwargs: Any) -> Any:
    try:
        given = inspect.signature(multiply).bind(None, *args, **kwargs).arguments
    except TypeError as error:
        raise CompileError(f"the merger takes the arrays of A, B and C, and B's columns: {error}") from None
    arrays = {name: x for name, x in given.items() if name.endswith(("_indptr", "_indices", "_data"))}
    for name, x in arrays.items():
        if not isinstance(x, Tensor) or len(x.shape) != 1:
            raise CompileError(f"{name} of the merger must be an array with one axis")
        if not name.endswith("_data") and x.dtype.numpy != np.int32:
            raise CompileError(f"{name} of the merger must be int32, not {x.dtype}")
    dtypes = [arrays[f"{matrix}_data"].dtype for matrix in "abc"]
    format = dtypes[0].format
    if not isinstance(format, Float) or any(x.is_complex or x.format != format for x in dtypes):
        raise CompileError(
            f"a product of sparse matrices takes real floats of one format, not {dtypes[0]} and {dtypes[1]} "
            f"into {dtypes[2]}; convert them with astype"
        )
    b.check(
        arrays["c_indptr"].shape[0].equals(arrays["a_indptr"].shape[0]),
        ValueError,
        "C needs as many rows as A",
    )
    b.check(arrays["a_indptr"].shape[0] > 0, ValueError, "indptr has an element more than there are rows")
    return b.call(product.block(format), *args, **kwargs)


CALLABLES[SparseProduct] = _call
