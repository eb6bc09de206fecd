import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose

from havok_sklearn._numerics.online import triangular
from havok_sklearn._numerics.online.lanes import padded


@numba.njit
def factor_both_ways(rows, folded, gram, n, solution):
    for top in range(0, len(rows), 4):
        triangular.fold(folded, rows[top : top + 4])
    triangular.cholesky(gram, len(gram))
    triangular.back_substitute(folded, n, n, len(folded) - n, solution)


def pad(A):
    return np.pad(A, [(0, 0), (0, padded(A.shape[1]) - A.shape[1])])


@pytest.mark.parametrize("unit", [1, 1e-200, 1e200])
@pytest.mark.parametrize(("n", "m"), [(1, 1), (4, 4), (6, 5), (13, 2)])
def test_factors_and_solutions_equal_lapacks(n, m, unit):
    A = np.random.default_rng(0).normal(size=(40, n + m))
    folded, gram = pad(np.zeros((n + m, n + m))), pad(A.T @ A)
    solution = pad(np.zeros((n, m)))
    factor_both_ways(pad(A * unit), folded, gram, n, solution)
    expected = np.linalg.cholesky(A.T @ A).T
    assert_allclose(np.triu(folded[:, : n + m]) / unit, expected, atol=1e-12)
    assert_allclose(np.triu(gram[:, : n + m]), expected, atol=1e-12)
    assert_allclose(solution[:, :m], np.linalg.lstsq(A[:, :n], A[:, n:])[0], atol=1e-12)
