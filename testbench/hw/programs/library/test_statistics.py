import numpy as np
import pytest

import tailrace as tr
from testbench.hw.programs.library.judge import agree, cases, normal

A = normal(4, 7)


@cases(
    (
        lambda a: (np.var(a), np.std(a, axis=0, ddof=1), np.var(a, (0, 1), keepdims=True), np.ptp(a, 1)),
        A.astype(np.float32) + 10,
    ),
    (lambda a, z: (np.std(a), np.var(z, axis=-1)), np.int8([100, -100, 3]), normal(2, 5, dtype=complex)),
    (lambda a, w: (np.average(a), np.average(a, 1, w), np.average(a, weights=a * a)), A, np.arange(7)),
    (lambda a, w: np.average(a, weights=w), A[0], np.zeros(7)),
    (lambda a: (np.cov(a), np.cov(a, rowvar=False, bias=True), np.cov(a[0]), np.cov(a[0], a[1], ddof=2)), A),
    (lambda a: (np.corrcoef(a), np.corrcoef(a[0], a[1])), normal(3, 6, dtype=np.complex64)),
    (lambda a: (np.median(a), np.median(a, 1, keepdims=True)), np.where(A > 1.2, np.nan, A)),
    (lambda a: (np.median(a, 0), np.percentile(a, 30), np.quantile(a, [0, 0.9, 1], axis=1)), A),
)
def test_as_in_numpy(engine, function, args):
    agree(engine, function, args, ulps=32)


def test_a_covariance_takes_any_number_of_variables_but_one():
    model = tr.program(lambda a: np.cov(a), A).model
    np.testing.assert_allclose(model(A.T), np.cov(A.T), atol=1e-14)
    with pytest.raises(ValueError, match="as a vector"):
        model(A[:1])
