"""Each program becomes the loops that it should, and still does what NumPy does."""

import numpy as np

from tailrace.hw.programs.ir.statements import Allocate, Fold, If, Loop, Nest
from tailrace.hw.programs.passes import Limits, optimize
from testbench.hw.programs.judge import assert_same, model_of, outcome, translated
from testbench.hw.programs.promises import strained

RNG = np.random.default_rng(0)


def whole(*shape):
    """Floats whose sums and products are exact."""
    return RNG.integers(1, 9, shape).astype(float)


def outline(block):
    """Loops, branches and allocations. `pipeline` is a loop whose turns overlap."""
    words = []
    for s in block:
        if isinstance(s, Allocate):
            words.append("new")
        elif isinstance(s, If):
            words.append(f"if({outline(s.then + s.otherwise)})".removesuffix("()"))
        elif isinstance(s, Loop | Nest | Fold):
            kind = type(s).__name__.lower()
            name = ("pipeline" if s.overlaps else kind) if isinstance(s, Loop) else f"{kind}{len(s.axes)}"
            words.append(f"{name}({outline(s.body)})".removesuffix("()"))
    return " ".join(words)


def check(function, expected, *calls, limits=Limits()):  # noqa: B008
    translation = translated(function, *calls[0])
    routine = optimize(translation.routine, limits)
    assert outline(routine.body) == expected
    model = model_of(translation, strained(routine))
    for arguments in calls:
        assert_same(outcome(model, arguments, __file__), outcome(function, arguments, __file__))


def test_temporaries_never_reach_memory():
    def f(a, b):
        d = a - b
        return np.sqrt(d * d + 1) / (d + 9), (a * b + d).sum()

    check(f, "new fold1", *((whole(n), whole(n)) for n in (5, 0, 1)))


def test_updates_and_their_norm_are_one_loop():
    def f(x, r, p, ap):
        x += 2 * p
        r -= 2 * ap
        return r @ r + x @ x + r @ x

    check(f, "fold1", [whole(5) for _ in range(4)])


def test_a_product_takes_in_its_consumer_but_not_a_scaled_operand():
    def f(c, a, b):
        c[:] = 2 * a @ b + 3 * c

    check(f, "new nest2 nest2(fold1)", (whole(3, 4), whole(3, 5), whole(5, 4)))


def test_a_costly_element_is_computed_once():
    def f(a):
        root = np.sqrt(a)
        return root[1:] - root[:-1]

    check(f, "new nest1 new nest1", *((whole(n),) for n in (5, 0, 1)))


def test_an_overlapping_assignment_keeps_its_temporary():
    def f(a):
        a[1:-1] = a[2:] + a[:-2]

    check(f, "new nest1 nest1", *((whole(n),) for n in (6, 0, 2, 3)))


def test_an_operand_that_changes_is_not_read_late():
    def f(a):
        twice = 2 * a
        a[1:] = 0
        return twice[::-1] + 1

    check(f, "new nest1 nest1 new nest1", (whole(4),))


def test_a_pointer_that_may_be_either_array_keeps_the_temporary():
    def f(a, b, steps):
        for step in range(steps):
            a[1:] = b[:-1] + 1
            a, b = b, (a if step else b)

    check(f, "loop(new nest1 nest1 if)", (whole(5), whole(5), 3))


def test_a_view_with_another_dtype_is_the_same_memory():
    def f(a, out):
        patterns = a.view(np.int64)
        for i in range(len(a)):
            a[i] = 1.5
            out[i] = patterns[i]

    check(f, "loop", (whole(3), np.zeros(3, np.int64)))


def test_a_wavefront_is_a_pipeline_a_row():
    def f(a):
        for i in range(1, a.shape[0]):
            for j in range(1, a.shape[1]):
                a[i, j] += a[i - 1, j] - a[i, j - 1]

    check(f, "loop(pipeline)", (whole(4, 5),), (whole(2, 1),))


def test_gathers_on_two_lines_fail_in_order():
    def f(a, first, second):
        x = a[first]
        y = a[second]
        return x + y

    calls = [(whole(3), np.array(first), np.array([5 * (first[1] > 2), 0])) for first in ([0, 1], [0, 5])]
    check(f, "new nest1 new nest1", *calls)


def test_swapped_arrays_are_told_apart():
    def f(u, steps):
        v = u.copy()
        for _ in range(steps):
            v[1:-1] = u[2:] - u[:-2]
            u, v = v, u
        return u

    check(f, "new nest1 loop(nest1)", (whole(6), 3), (whole(1), 2), (whole(4), 0))


def test_padding_is_not_stored():
    def f(a):
        padded = np.concatenate([a[-1:], a, a[:1]])
        return padded[2:] - padded[:-2]

    check(f, "new nest1", *((whole(n),) for n in (5, 1, 0)))


def test_limits_split_a_pipeline():
    def f(a, b):
        return ((a * b + a) * a - b) * b

    check(f, "new nest1 new nest1", (whole(5), whole(5)), limits=Limits(operations=3))


def test_a_sum_of_a_few_arrays_is_one_nest():
    def f(layers):
        total = layers[0].copy()
        for k in range(1, 9):
            total += layers[k]
        return total

    check(f, "new nest1", (whole(9, 4),), (whole(8, 4),))


def lorenz(x, y, z):
    return 10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z


def test_an_ensemble_is_one_pipeline_for_all_its_steps():
    def f(x, y, z, steps):
        for _ in range(steps):
            a, b, c = lorenz(x, y, z)
            a, b, c = lorenz(x + 0.005 * a, y + 0.005 * b, z + 0.005 * c)
            x, y, z = x + 0.01 * a, y + 0.01 * b, z + 0.01 * c
        return x, y, z

    check(f, "if(new new new nest1(pipeline))", (whole(5), whole(5), whole(5), 4))


def test_a_small_state_lives_in_scalars():
    def f(state, steps):
        for _ in range(steps):
            state = state + 0.01 * np.array(lorenz(*state))
        return state

    check(f, "pipeline if(new)", (whole(3), 4), (whole(3), 0))


def test_a_masked_update_is_one_nest():
    def f(z, c):
        inside = z < 5
        z[inside] = z[inside] ** 2 + c[inside]

    check(f, "nest1", (whole(9), whole(9)))


def test_a_tridiagonal_solve_waits_for_no_store():
    def f(a, b, c, d):
        for i in range(1, len(d)):
            w = a[i] / b[i - 1]
            b[i] -= w * c[i - 1]
            d[i] -= w * d[i - 1]
        d[-1] /= b[-1]
        for i in range(len(d) - 2, -1, -1):
            d[i] = (d[i] - c[i] * d[i + 1]) / b[i]

    calls = [[whole(n) + 9 * k for k in range(4)] for n in (6, 1, 0)]
    check(f, "pipeline pipeline", *calls, [whole(6), whole(3), whole(6), whole(6)])


def test_a_conditional_store_two_turns_back_is_carried():
    def f(c):
        for i in range(2, len(c)):
            if c[i] > 3:
                c[i] = c[i - 1] - c[i - 2]

    check(f, "pipeline", *((whole(n),) for n in (12, 2, 3)))


def test_an_element_at_a_fixed_place_is_kept_in_a_variable():
    def f(t):
        for i in range(len(t)):
            for k in range(i):
                t[i] = max(t[i], t[k] + t[i - 1 - k])

    check(f, "loop(pipeline)", (RNG.integers(-9, 9, 7),))


def test_bits_are_unrolled():
    def f(data):
        crc = 0xFFFF
        for byte in data:
            crc ^= int(byte)
            for _ in range(8):
                crc = (crc >> 1) ^ 0x8408 if crc & 1 else crc >> 1
        return crc

    check(f, "pipeline", (RNG.integers(0, 256, 9, np.uint8),))


def test_a_histogram_stays_sequential():
    def f(counts, bins):
        for k in bins:
            counts[k] += 1

    check(f, "loop", (whole(3), np.array([1, 1, 2, -2])))


def test_independent_turns_become_a_nest_with_the_same_first_exception():
    def f(a, b, c):
        for i in range(a.shape[0]):
            for j in range(a.shape[1]):
                a[i, j] += b[i, j]
                a[i, j] *= c[i, j]

    shapes = [(3, 4), (2, 4), (3, 3), (3, 2), (0, 0)]
    check(f, "nest2", *((whole(3, 4), whole(*b), whole(*c)) for b in shapes for c in shapes))


def test_a_loop_of_products_is_one_pipeline():
    def f(y, a, x):
        for i in range(len(y)):
            y[i] = a[i] @ x

    check(f, "nest1(fold1)", (whole(3), whole(3, 4), whole(4)), (whole(4), whole(3, 4), whole(4)))


def test_a_row_is_divided_by_what_its_first_element_was():
    def f(a):
        for i in range(len(a)):
            a[i] /= a[i, 0]

    check(f, "nest1(pipeline)", (whole(3, 4),))


def test_a_gather_fails_before_the_lengths_that_follow_it():
    def f(y, x, columns, entries):
        for i in range(len(y)):
            y[i] = entries[: 2 * i] @ x[columns[: 2 * i]]

    cases = [(4, 6), (5, 6), (4, 0), (5, 0)]
    calls = [(whole(3), whole(5), np.full(6, column), whole(length)) for column, length in cases]
    check(f, "loop(if(nest1) fold1)", *calls)


def test_a_sum_over_a_short_row_takes_in_the_gather_before_it():
    def f(x, weights, columns):
        return (weights.reshape(-1, 8) * x[columns.reshape(-1, 8)]).sum(axis=1)

    places = [np.r_[np.arange(47) % 5, last] for last in (4, -5, 5)]
    check(f, "new nest1", *((whole(5), whole(48), columns) for columns in places))


def test_a_gather_is_checked_also_where_a_short_row_is_read_in_part():
    def f(x, columns):
        rows = x[columns.reshape(-1, 4)]
        return rows[:, 0] + rows[:, 1] + rows[:, 2] + rows[:, 2]

    check(f, "new nest2 new nest1", *((whole(5), np.r_[np.arange(7) % 5, last]) for last in (4, 5)))


def test_an_ensemble_keeps_its_state_out_of_memory():
    def f(x, v, kicks):
        t = 0.0
        for kick in kicks:
            x, v, t = x + v / 2, v - x * t + kick, t + 0.25
        return x, v, t

    sizes = (5, 3), (5, 0), (0, 2), (1, 1)
    check(f, "pipeline if(new new nest1(pipeline))", *((whole(n), whole(n), whole(k)) for n, k in sizes))


def test_an_ensemble_may_work_in_place_and_keep_a_history():
    def f(state, history):
        for t in range(len(history)):
            for i in range(len(state)):
                state[i, 0], state[i, 1] = state[i, 1], state[i, 0] - state[i, 1]
                history[t, i] = state[i, 0]

    check(f, "if(nest1(pipeline))", *((whole(n, 2), whole(k, n)) for n, k in ((5, 3), (5, 0), (1, 4))))


def test_members_that_meet_are_no_ensemble():
    def neighbours(x, steps):
        for _ in range(steps):
            x = x + np.roll(x, 1)
        return x

    def shifting(x, out):
        for t in range(len(out) - len(x)):
            x += 1
            out[t : t + len(x)] = x

    def renamed(x, steps):
        y = x
        for _ in range(steps):
            x += 1
            y = y * x
        return y

    check(neighbours, "loop(new nest1)", (whole(5), 3))
    check(shifting, "loop(nest1)", (whole(5), whole(9)))
    check(renamed, "loop(nest1 new nest1)", (whole(5), 3))


def test_a_matrix_is_updated_inside_the_product_that_reads_it():
    def f(a, u, v):
        a += np.outer(u, v)
        return u @ a

    check(f, "new nest1(fold1)", *((whole(m, n), whole(m), whole(n)) for m, n in ((3, 5), (0, 2), (2, 0))))
