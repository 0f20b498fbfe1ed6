from tailrace.hw.programs.ir.text import text
from testbench.hw.programs.routines import elementwise, routine, vector


def test_a_routine_reads_like_python():
    a = vector("a")
    b = vector("a", length=a.shape[0])
    assert text(routine([a], elementwise(b, lambda i, x: 2 * x - i, a), [b])).splitlines() == [
        "routine f(a: int64[len_a]):",
        "    allocate a.1: int64[len_a]",
        "    nest i < len_a:",
        "        x = a[i]",
        "        a.1[i] = wrap(- i + 2*x, int64)",
        "    return a.1: int64[len_a]",
    ]
