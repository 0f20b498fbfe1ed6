"""Elements chosen by a traced mask, as in `y[y < 0] = 0` and `y[m] = np.sqrt(x[m])`.

Hardware computes every element, and the mask decides at the assignment which of them are kept.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from tailrace.cores.errors import InputError
from tailrace.hw.hls.dtypes import stored
from tailrace.hw.hls.kernel import origin
from tailrace.hw.hls.operations import where
from tailrace.hw.hls.tracer import ELEMENTWISE, FUNCTIONS, Traced, as_objects, each, wrap
from tailrace.hw.hls.values import Value, is_truth

REFUSAL = (
    "a traced mask chooses a number of elements that is not known yet, so they can only be assigned under "
    "the same mask; use np.where on the whole array, or where= in a reduction"
)


class Selection(NDArrayOperatorsMixin):
    """`values[mask]`. It takes part only in operations that treat each element by itself."""

    is_selection = True

    def __init__(self, mask: Any, values: Any) -> None:
        self.mask, self.values = _mask(mask, values), wrap(as_objects(values).copy())
        self.origin = origin()

    def __repr__(self) -> str:
        return "<elements under a traced mask>"

    def map(self, function: Callable[[Any], Any]) -> Selection:
        """The function's values under the same mask."""
        return Selection(self.mask, function(self.values))

    def astype(self, *args: Any, **options: Any) -> Selection:
        """In another type."""
        return self.map(lambda values: values.astype(*args, **options))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method != "__call__" or ufunc.signature or ufunc.nout != 1:
            self._refuse()
        (out,) = options.pop("out", (None,))
        result = self._apply(ufunc, inputs, options)
        if out is None:
            return result
        if not isinstance(out, Selection):
            self._refuse()
        out.values = each(
            lambda x, old: stored(x, old, is_update=True), result.values, _under(self.mask, out)
        )
        return out

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        if function not in ELEMENTWISE or "out" in options:
            self._refuse()
        if function is np.polyval and not isinstance(args[0], Selection):
            return self.map(lambda values: np.polyval(args[0], values))
        return self._apply(function, args, options)

    def _apply(self, function: Any, args: Any, options: dict[str, Any]) -> Selection:
        options = {name: _under(self.mask, x) for name, x in options.items()}
        return Selection(self.mask, function(*(_under(self.mask, x) for x in args), **options))

    def _refuse(self, *args: Any, **options: Any) -> NoReturn:
        raise InputError(REFUSAL)

    __array__ = __len__ = __bool__ = __getitem__ = __setitem__ = __float__ = _refuse
    all = any = max = mean = min = prod = std = sum = var = _refuse
    shape = size = property(_refuse)


def assign(target: Any, mask: Any, value: Any) -> None:
    """target[mask] = value."""
    mask = _mask(mask, target)
    target[...] = each(where, mask, each(stored, _under(mask, value), target), target)


def _mask(mask: Any, values: Any) -> Any:
    """The mask for each element. It may lack trailing axes, and then chooses rows."""
    objects, shape = as_objects(mask), as_objects(values).shape
    if objects.shape != shape[: objects.ndim] or not all(map(is_truth, objects.flat)):
        raise InputError("a traced value cannot be an index; use np.where or np.select on the whole array")
    return np.broadcast_to(objects.reshape(objects.shape + (1,) * (len(shape) - objects.ndim)), shape).copy()


def _under(mask: Any, x: Any) -> Any:
    """All the elements behind a selection under this mask. A single number stands for every element."""
    if not isinstance(x, Selection):
        if isinstance(x, Traced | np.ndarray | list | tuple) and as_objects(x).ndim:
            raise InputError(REFUSAL)
        return x
    conditions = [[c.node if isinstance(c, Value) else bool(c) for c in m.flat] for m in (mask, x.mask)]
    if conditions[0] != conditions[1]:
        raise InputError(REFUSAL)
    return x.values


FUNCTIONS.update({np.extract: Selection, np.putmask: assign})
