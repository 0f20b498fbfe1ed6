"""What is refused, at compile time and at a call, and what the host does around a run."""

import json
import runpy

import numpy as np
import pytest

from tailrace import InputError
from tailrace.hw.programs.front.translate import translate
from testbench.hw.programs.front.judge import assert_same, call, floats

TABLE, HISTORY = np.zeros(3), []


def catches(a):
    try:  # refused
        return a[9]
    except IndexError:
        return a[0]


def writes_a_global(a):
    view = TABLE[1:]
    view[0] = a[0]  # refused


def appends_to_a_global(a):
    HISTORY.append(a)  # refused


def recurses(a):
    return a if a[0] > 1 else recurses(a * 2)  # refused


def has_two_ranks(a):
    x = a if a[0] > 0 else a[0]
    return x + 1  # refused


def loses_the_fraction(a):
    counts = np.zeros(len(a), int)
    counts += a  # refused


def has_a_varying_axis(a):
    return np.outer(a, a).sum(axis=int(a[0]))  # refused


def passes_an_unknown_keyword(a):
    return np.exp(a, signature="d->d")  # refused


def calls_what_has_no_rule(a):
    return np.linalg.eigvals(np.outer(a, a))  # refused


def prints(a):
    print(a)  # refused


def draws_from_the_global_generator(a):
    return a + np.random.rand(3)  # refused


def changes_what_a_list_holds(a):
    states = []
    while a[0] < 9:
        a += 1  # refused
        states.append(a)
    return states


def needs_65_bits(a):
    state = 2**63
    for _ in a:  # refused
        state = state >> 1
    return state


def uses_an_iterator_up(a):
    squares = (x * x for x in a)  # refused
    return sum(squares) + sum(squares)


def yields(a):
    yield a  # refused


def returns_a_function(a):
    return lambda: a  # refused


def mismatches(a):
    return a + np.ones(5)  # refused


@pytest.mark.parametrize(
    ("function", "remedy"),
    [
        (catches, "test for its cause with `if`"),
        (writes_a_global, "pass it as an argument"),
        (appends_to_a_global, "pass it as an argument"),
        (recurses, "write a loop"),
        (has_two_ranks, "give it one type"),
        (loses_the_fraction, "use astype"),
        (has_a_varying_axis, "make it a constant"),
        (passes_an_unknown_keyword, "'signature'; leave it out"),
        (calls_what_has_no_rule, "np.linalg.eigvals cannot be compiled; compute it before"),
        (prints, "remove the call"),
        (draws_from_the_global_generator, "default_rng"),
        (changes_what_a_list_holds, "put a .copy() in the list"),
        (needs_65_bits, "use np.uint64"),
        (uses_an_iterator_up, "make a list()"),
        (yields, "fill an array"),
        (returns_a_function, "return numbers"),
        (mismatches, "3 and 5"),
    ],
)
def test_a_refusal_has_the_line_and_a_remedy(function, remedy):
    with pytest.raises(InputError) as raised:
        translate(function, (floats(3),), {})
    message = str(raised.value)
    assert message.startswith(__file__) and message.endswith("# refused") and remedy in message


def test_a_file_that_was_edited_is_refused(tmp_path):
    path = tmp_path / "edited.py"
    path.write_text("def scale(a):\n    return a * 2\n")
    scale = runpy.run_path(str(path))["scale"]
    translate(scale, (1.0,), {})
    path.write_text("def scale(a):\n    return a * 30\n")
    with pytest.raises(InputError, match="has changed since it was imported"):
        translate(scale, (1.0,), {})


def advance(position, velocity, step=0.5, mode="plain"):
    x, y, z = velocity
    position[1:] += (x + y + z) * step
    return position[::-1], np.zeros(len(position)) + position


def test_a_call_is_checked():
    translation, a, v = translate(advance, (floats(4), floats(3)), {}), floats(4), floats(3)
    for args, complaint in [
        ((a, a), r"velocity.shape\[0\] is 4, but this line needs it to be 3.*\n.*x, y, z"),
        ((a.astype(np.float32), v), "float32, but was .* float64"),
        ((a[None], v), "2-dimensional"),
        ((a, v, 1j), "step is a Python complex"),
        ((a, v, 0.5, "other"), "mode is fixed to 'plain'"),
        ((a, a[1:]), "position overlaps velocity"),
        ((np.broadcast_to(a[0], 4), v), "read-only"),
        ((a,), "missing"),
    ]:
        with pytest.raises(InputError, match=complaint):
            translation.bind(*args)


def test_strided_arguments_are_updated_and_viewed():
    translation, v = translate(advance, (floats(4), floats(3)), {}), floats(3)
    ours = floats(12)
    theirs = ours.copy()
    got, expected = call(translation, ours[::-2], velocity=v, step=2), advance(theirs[::-2], v, 2)
    assert_same((got, ours), (expected, theirs))
    assert np.shares_memory(got[0], ours)


def test_a_scalar_of_another_type_is_refused_only_where_it_matters():
    single = floats(3, dtype=np.float32)
    translation = translate(lambda a, x: a * x, (single, 0.1), {})
    assert_same(call(translation, single, 3), single * 3)
    with pytest.raises(InputError, match="x is a NumPy float64"):
        translation.bind(single, np.float64(0.1))


def test_the_description():
    def add(a, b, n):
        a += b[:, :] * np.ones((n, 1))
        return a.sum()

    described = json.loads(json.dumps(translate(add, (floats(2, 3), floats(2, 1), 2), {}).describe()))
    a, b, n = described["arguments"]
    assert (a["shape"], a["written"]) == (["a.shape[0]", "a.shape[1]"], True)
    assert (b["shape"], b["written"], n["fixed"]) == (["a.shape[0]", 1], False, "a.shape[0]")
    assert described["results"] == {"dtype": "float64", "format": "binary64"}
