"""Run a function of words on every input."""

import numpy as np

from tailrace.cores.graph.circuit import Circuit, Port
from tailrace.cores.graph.model import Model
from tailrace.cores.graph.word import Graph


def on_every_input(function, *widths):
    """An array for each unsigned argument, and then one for each unsigned result."""
    graph = Graph()
    arguments = [Port.input(graph, f"x{at}", width) for at, width in enumerate(widths)]
    words = function(*(port.word for port in arguments))
    results = [Port.of(f"y{at}", max(word.width, 1), [word]) for at, word in enumerate(words)]
    inputs = [grid.ravel() for grid in np.meshgrid(*(np.arange(1 << width) for width in widths))]
    model = Model(Circuit(graph=graph, arguments=tuple(arguments), results=tuple(results)))
    outputs = model({port.name: x.astype(np.uint64)[None] for port, x in zip(arguments, inputs, strict=True)})
    return [*inputs, *(outputs[port.name].astype(np.int64) for port in results)]
