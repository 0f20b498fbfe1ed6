import numpy as np
import pytest

from tailrace.cores.graph import llvm, model
from testbench.cores.graph.graphs import RandomGraph, modelled


@pytest.mark.parametrize("seed", range(20))
def test_code_that_is_not_optimized_equals_python(seed, monkeypatch):
    monkeypatch.setattr(model, "SMALL_WORDS", 0)
    monkeypatch.setattr(llvm, "BLOCK_INSTRUCTIONS", 7)
    graph = RandomGraph(seed)
    assert modelled(graph.circuit, graph.inputs) == graph.expected


def test_a_large_circuit_is_optimized_once_it_has_been_used_enough(monkeypatch):
    monkeypatch.setattr(model, "SMALL_WORDS", 0)
    monkeypatch.setattr(model, "HOT_EVALUATIONS", 30)
    graph, compiled = RandomGraph(0, cases=12), []

    class Counted(model._Program):
        def __init__(self, circuit, uniform, optimize):
            compiled.append(optimize)
            super().__init__(circuit, uniform, optimize)

    monkeypatch.setattr(model, "_Program", Counted)
    run, history = model.Model(graph.circuit), []
    for _ in range(4):
        results = run({name: np.array([values], dtype=object) for name, values in graph.inputs.items()})
        assert {name: values.tolist() for name, values in results.items()} == graph.expected
        history.append(list(compiled))
    assert history == [[False], [False], [False, True], [False, True]]
