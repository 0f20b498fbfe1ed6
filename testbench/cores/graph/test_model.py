import numpy as np
import pytest

from tailrace.cores.graph import llvm, model
from tailrace.cores.graph.circuit import Circuit, Port
from tailrace.cores.graph.word import Graph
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


def test_what_all_rows_share_is_computed_before_their_loop():
    graph = Graph()
    a, x = (Port.input(graph, name, 8) for name in "ax")
    circuit = Circuit(graph=graph, arguments=(a, x), results=(Port.of("y", 17, [a.word * a.word + x.word]),))
    before, inside = llvm.translate(circuit, {a.word})[0].split("each_row:")
    assert "mul i64 %v" in before and "mul" not in inside
