import random

import numpy as np
import pytest

from tailrace.hw.programs import image
from tailrace.hw.programs.image import Image
from tailrace.hw.programs.ir.statements import Allocate, Array, Carried, Check, If, Load, Loop, Merge
from tailrace.hw.programs.ir.values import ADDRESS, INT64, SIZE, as_value, symbol, within
from tailrace.hw.programs.ir.verify import verify_block
from tailrace.hw.programs.link import link
from tailrace.hw.programs.model import Model, run
from testbench.hw.programs.routines import elementwise, routine, vector

NAMES = "abc"


def random_steps(rng, depth):
    """Assignments of new arrays and of old ones, in loops and branches."""
    steps = []
    for _ in range(rng.randint(1, 4)):
        kind = rng.choice(["same", "same", "resized", "swap", "alias"] + ["loop", "loop", "if"] * bool(depth))
        blocks = [random_steps(rng, depth - 1) for _ in range({"loop": 1, "if": 2}.get(kind, 0))]
        steps.append((kind, *rng.choices(NAMES, k=3), rng.randrange(4), blocks))
    return steps


def in_numpy(steps, arrays, turn):
    for kind, x, y, z, k, blocks in steps:
        if kind in ("same", "resized"):
            length = len(arrays[y]) if kind == "same" else (turn * 7 + k + len(arrays[y])) % 40 + 1
            arrays[x] = 3 * np.resize(arrays[y], length) + np.resize(arrays[z], length) + np.arange(length)
        elif kind == "swap":
            arrays[x], arrays[y] = arrays[y], arrays[x]
        elif kind == "alias":
            arrays[x] = arrays[y]
        elif kind == "if":
            in_numpy(blocks[(turn + len(arrays[x]) + k) % 2], arrays, turn)
        else:
            for index in range(2 * k):
                in_numpy(blocks[0], arrays, index)


def as_statements(steps, arrays, turn):
    for kind, x, y, z, k, blocks in steps:
        if kind in ("same", "resized"):
            length = arrays[y].shape[0]
            new = vector(x, length=length if kind == "same" else (turn * 7 + k + length) % 40 + 1)
            yield from elementwise(new, lambda i, a, b: 3 * a + b + i, arrays[y], arrays[z])
            arrays[x] = new
        elif kind == "swap":
            arrays[x], arrays[y] = arrays[y], arrays[x]
        elif kind == "alias":
            arrays[x] = arrays[y]
        elif kind == "if":
            condition, ends = (turn + arrays[x].shape[0] + k) % 2, [dict(arrays), dict(arrays)]
            otherwise, then = (
                tuple(as_statements(b, end, turn)) for b, end in zip(blocks, ends, strict=True)
            )
            arrays |= {name: vector(name) for name in NAMES if any(e[name] != arrays[name] for e in ends)}
            parts = zip(flat(arrays), flat(ends[1]), flat(ends[0]), strict=True)
            yield If(
                condition,
                then,
                otherwise,
                tuple(dict.fromkeys(Merge(*p) for p in parts if p[0] is not p[1] or p[0] is not p[2])),
            )
        else:
            index, before, currents = (
                symbol("turn", SIZE),
                flat(arrays),
                {name: vector(name) for name in NAMES},
            )
            end = dict(currents)
            body = tuple(as_statements(blocks[0], end, index))
            arrays |= {name: vector(name) for name in NAMES}
            carried = map(Carried, flat(currents), before, flat(end), flat(arrays))
            yield Loop(index, as_value(2 * k), body, tuple(carried))


def flat(arrays):
    return [value for name in NAMES for value in (arrays[name].memory, *arrays[name].shape)]


@pytest.mark.parametrize(
    "seed", [*range(5), *(pytest.param(k, marks=pytest.mark.slow) for k in range(5, 40))]
)
def test_no_array_is_written_over_while_it_is_needed(seed):
    steps = [("loop", "a", "a", "a", 2, [random_steps(random.Random(seed), 2)])]
    steps += random_steps(random.Random(-seed - 1), 1)
    given = {name: np.arange(9 + k) * (k + 2) for k, name in enumerate(NAMES)}
    arrays, expected = {name: vector(name) for name in NAMES}, dict(given)
    inputs, body = list(arrays.values()), list(as_statements(steps, arrays, as_value(0)))
    in_numpy(steps, expected, 0)
    found = run(routine(inputs, body, arrays.values()), list(given.values()))
    assert [x.tolist() for x in found] == [x.tolist() for x in expected.values()]


def iterated(length_of):
    """`for turn in range(n): a = np.resize(a, length_of(len(a), turn)) + 1`."""
    a, n, turn = vector("a"), symbol("n", SIZE), symbol("turn", SIZE)
    current, final = vector("a"), vector("a")
    new = vector("a", length=length_of(a.shape[0], turn))
    carried = [Carried(*(x.memory for x in (current, a, new, final)))]
    carried += [Carried(*(x.shape[0] for x in (current, a, new, final)))]
    return routine(
        [a, n], [Loop(turn, n, elementwise(new, lambda _, x: x + 1, current), tuple(carried))], [final]
    )


@pytest.mark.parametrize(
    "length_of, most", [(lambda n, _: n, 2 * 256), (lambda _, turn: turn % 100 + 1, 8 * 1024)]
)
def test_memory_does_not_grow_with_trip_counts(length_of, most):
    linked = link(iterated(length_of))
    verify_block(linked.body, linked.registers)
    inputs = [np.zeros(8, np.int64), 10_000]
    start, end = list(Image(linked, inputs).registers.values())[-2:]
    assert end - start == most
    assert set(Model(linked)(inputs)[0]) == {10_000}


def test_a_dead_array_gives_its_room_to_the_next():
    arrays, body = [vector("a")], []
    for _ in range(20):
        arrays.append(vector("t", length=arrays[0].shape[0]))
        body += elementwise(arrays[-1], lambda _, x: x + 1, arrays[-2])
    linked = link(routine(arrays[:1], body, arrays[-1:]))
    start, end = list(Image(linked, [np.zeros(80, np.int64)]).registers.values())[-2:]
    assert end - start == 2 * 768
    assert sum(isinstance(statement, Check) for statement in linked.body) == 2


def test_sizes_that_data_decides_get_more_room_until_there_is_none(monkeypatch):
    a, n = vector("a"), symbol("n", INT64)
    new = Array.contiguous(symbol("new", ADDRESS), INT64, (within(n, SIZE),))
    model = Model(link(routine([a], [Load(n, a, (as_value(0),)), Allocate(new)], [new])))
    monkeypatch.setattr(image, "SPARE_BYTES", 64)
    assert model([np.array([10_000])])[0].shape == (10_000,)
    with pytest.raises(MemoryError, match="no room"):
        model([np.array([2**31 - 1])])
