"""Kernels run by the bit-exact model and by NumPy, without the scheduling that `tr.compile` adds."""

import inspect

import numpy as np
import pytest

import tailrace as tr
from tailrace.cores.graph.model import Model
from tailrace.hw.hls.lower import to_circuit
from tailrace.hw.hls.trace import trace


def model(function, *arguments, **options):
    """A list of the hardware's results. An argument's first axis streams, and the others are its shape."""
    arguments = [np.asarray(argument) for argument in arguments]
    names = inspect.signature(function).parameters
    kernel = trace(
        function, shapes={n: a.shape[1:] for n, a in zip(names, arguments, strict=False)}, **options
    )
    inputs = {v.name: v.encode(a)[np.newaxis] for v, a in zip(kernel.arguments, arguments, strict=True)}
    patterns = Model(to_circuit(kernel))(inputs, shape=(1, len(arguments[0])))
    return [result.decode(patterns[result.name]) for result in kernel.results]


def by_numpy(function, *arguments):
    """The same list from the function itself: on whole arrays if it takes scalars, and else row by row."""

    def call(*values):
        with np.errstate(all="ignore"):
            returned = function(*(value.copy() for value in values))
        return returned if isinstance(returned, tuple | list) else [returned]

    arguments = [np.asarray(argument) for argument in arguments]
    if all(argument.ndim == 1 for argument in arguments):
        return [np.broadcast_to(result, arguments[0].shape) for result in call(*arguments)]
    return [np.array(rows) for rows in zip(*map(call, *arguments), strict=True)]


def check(functions, *arguments, rtol=0, atol=0, **options):
    """Each function agrees with NumPy. They are built as one kernel, which takes less time."""
    functions = functions if isinstance(functions, list) else [functions]

    def kernel(*values):
        returned = [function(*(value.copy() for value in values)) for function in functions]
        return [x for own in returned for x in (own if isinstance(own, tuple) else [own])]

    kernel.__signature__ = inspect.signature(functions[0])
    results = zip(model(kernel, *arguments, **options), by_numpy(kernel, *arguments), strict=True)
    for number, (got, expected) in enumerate(results):
        assert got.shape == expected.shape, number
        if expected.dtype.kind in "biu" and not atol:
            assert got.tolist() == expected.tolist(), number
        else:
            np.testing.assert_allclose(got, expected, rtol=rtol, atol=atol, err_msg=f"result {number}")


def refusal(function, **options):
    """The message, which must start with a line of the function's file."""
    with pytest.raises(tr.InputError) as caught:
        trace(function, **options)
    assert ".py:" in str(caught.value).partition(" ")[0]
    return str(caught.value)
