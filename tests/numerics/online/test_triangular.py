import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose

from havok_sklearn._numerics.online import triangular
from havok_sklearn._numerics.online.lanes import padded


@numba.njit
def factor_and_solve(rows, factor, n, floors, solution, query):
    for top in range(len(rows) - 6, -1, -4):
        triangular.fold(factor, len(factor), len(factor), rows[top:], 4)
    triangular.back_substitute(factor, n, n, len(factor) - n, floors, solution)
    return triangular.leverage(factor, n, floors, query)


def pad(A):
    return np.pad(A, [(0, 0), (0, padded(A.shape[1]) - A.shape[1])])


@pytest.mark.parametrize("unit", [1, 1e-200, 1e200])
@pytest.mark.parametrize(("n", "m"), [(1, 1), (4, 4), (6, 5), (13, 2)])
def test_factors_solutions_and_leverages_equal_lapacks(n, m, unit):
    A = np.random.default_rng(0).normal(size=(40, n + m))
    factor, solution = pad(np.zeros((n + m, n + m))), pad(np.zeros((n, m)))
    rows, query = pad(np.r_[A * unit, A[:2]]), pad(A[:1] * unit)
    leverage = factor_and_solve(rows, factor, n, np.zeros(n), solution, query)
    expected = np.linalg.cholesky(A.T @ A).T
    assert_allclose(factor[:, : n + m] / unit, expected, atol=1e-12)
    assert_allclose(solution[:, :m], np.linalg.lstsq(A[:, :n], A[:, n:])[0], atol=1e-12)
    assert_allclose(leverage, (A[:, :n] @ np.linalg.pinv(A[:, :n]))[0, 0])
