"""The prover claims only what holds, and enough of it."""

import itertools
import operator
import random

from tailrace.hw.programs.front.facts import Facts
from tailrace.hw.programs.ir import values
from tailrace.hw.programs.ir.values import SIZE, Integer, maximum, minimum, symbol

OPERATIONS = [
    (operator.add, operator.add),
    (operator.sub, operator.sub),
    (operator.mul, operator.mul),
    (minimum, min),
    (maximum, max),
    (operator.floordiv, lambda a, b: a // b if b else 0),
    (operator.mod, lambda a, b: a % b if b else 0),
]
COMPARISONS = [
    (operator.lt, operator.lt),
    (operator.ge, operator.ge),
    (values.Value.equals, operator.eq),
    (lambda a, b: ~a.equals(b), operator.ne),
]
POINTS = list(itertools.product(range(-3, 4), range(5), range(-2, 3)))


def test_what_is_decided_holds_at_every_point():
    draw, decided = random.Random(3), 0
    symbols = [symbol("a", Integer(-3, 3)), symbol("b", Integer(0, 4)), symbol("c", Integer(-2, 2))]
    pool = [(x, [point[k] for point in POINTS]) for k, x in enumerate(symbols)]

    def combined(table, first, second):
        build, compute = draw.choice(table)
        return build(first[0], second[0]), list(map(compute, first[1], second[1]))

    def constant():
        number = draw.randint(-3, 4)
        return values.as_value(number), [number] * len(POINTS)

    for _ in range(300):
        terms = list(pool)
        for _ in range(3):
            terms.append(
                combined(OPERATIONS, draw.choice(terms), draw.choice([*terms, constant(), constant()]))
            )
        facts, allowed = Facts(), [True] * len(POINTS)
        for _ in range(8):
            condition, truths = combined(COMPARISONS, draw.choice(terms), draw.choice([*terms, constant()]))
            if condition.constant is None and (known := facts.decide(condition).constant) is not None:
                decided += 1
                assert set(itertools.compress(truths, allowed)) <= {known}
            elif any(map(operator.and_, allowed, truths)):
                facts, allowed = facts.assuming(condition), list(map(operator.and_, allowed, truths))
    assert decided > 200


def test_indices_of_a_triangle_lie_inside():
    n, i, j = (symbol(name, SIZE) for name in "nij")
    facts = Facts().assuming(i < maximum(n - 2, 0)).assuming(j < i // 2)
    assert facts.ordered(2 * j + 3, n - 1)
    assert facts.minimum(i + 2, n) is i + 2
    assert not facts.ordered(i + 4, n)
