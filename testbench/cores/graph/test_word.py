import pytest

from tailrace.cores.graph.word import Graph, Op
from testbench.cores.graph.graphs import RandomGraph, modelled


@pytest.mark.parametrize("seed", range(100))
def test_ranges_hold_every_value(seed):
    for word, values in RandomGraph(seed, size=80).known:
        assert word.least <= min(values) <= max(values) <= word.greatest, word


@pytest.mark.parametrize("seed", range(12))
def test_the_model_equals_python(seed):
    graph = RandomGraph(seed)
    assert modelled(graph.circuit, graph.inputs) == graph.expected


def test_equal_expressions_are_one_word():
    graph = Graph()
    a, b = graph.input(8), graph.input(8)
    assert a * b is b * a
    assert (a + 127) + (b - 127) is a + b


def test_powers_of_two_need_no_multiplier():
    assert (Graph().input(8) * 64).op is Op.JOIN


def test_a_word_has_no_truth_value():
    with pytest.raises(TypeError, match="select"):
        bool(Graph().input(1))
