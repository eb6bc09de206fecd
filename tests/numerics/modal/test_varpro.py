import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import least_squares

from havok_sklearn._numerics.modal.varpro import Fit, Piece, Term, refine

POLES = np.array([-0.01 + 0.3j, 0.002 + 1.1j, -0.05])
TERMS = [Term.steady(pole) for pole in POLES]
WEIGHTS = np.array([[1.0, 0.5], [0.0, 3.0]])


def design(ticks, poles):
    waves = np.exp(np.outer(ticks, poles))
    return np.column_stack([waves.real, waves.imag, np.ones(len(ticks))])


def make_pieces(noise):
    rng = np.random.default_rng(0)
    clocks = [np.arange(200), np.r_[0:40, 55:130]]
    return [
        Piece(
            t,
            design(t, POLES) @ rng.normal(size=(7, 2))
            + rng.normal(0, noise, (len(t), 2)),
        )
        for t in clocks
    ]


def plain_residual(pieces, poles):
    pairs = [(design(piece.ticks, poles), piece.values) for piece in pieces]
    return np.vstack([y - A @ np.linalg.lstsq(A, y)[0] for A, y in pairs])


def test_projection_equals_lstsq():
    pieces = make_pieces(0.1)
    fit = Fit(pieces, TERMS)
    assert_allclose(fit.residual, plain_residual(pieces, POLES), atol=1e-12)
    assert fit.n_parameters == 5 + 2 * 2 * 6


def test_refinement_finds_the_optimum_of_a_general_solver():
    pieces = make_pieces(0.1)

    def residual(p):
        poles = p[:3] + 1j * np.append(p[3:], 0)
        return (plain_residual(pieces, poles) @ WEIGHTS).ravel()

    start = np.append(POLES.real, POLES.imag[:2])
    best = least_squares(residual, start, xtol=1e-14, ftol=1e-14).x
    rough = Fit(pieces, [Term.steady(1.01 * pole) for pole in POLES])
    poles = np.array([t.pole for t in refine(rough, WEIGHTS, tolerance=1e-14).terms])
    assert_allclose(np.append(poles.real, poles.imag), np.append(best, 0), atol=1e-7)


@pytest.mark.parametrize("degree", [1, 3])
def test_jacobian_equals_finite_differences(degree):
    fit = Fit(make_pieces(0), [TERMS[0].with_degree(degree, 2), *TERMS[1:]])
    steps = np.eye(fit.size)
    expected = [
        (fit.moved(-1e-7 * s).residual - fit.moved(1e-7 * s).residual) / 2e-7
        for s in steps
    ]
    assert_allclose(list(fit.responses(steps)), expected, atol=1e-5)
    jacobian = np.array([(each @ WEIGHTS).ravel() for each in expected])
    assert_allclose(
        fit.normal_equations(WEIGHTS)[0], jacobian @ jacobian.T, rtol=1e-5, atol=1e-2
    )


def test_drifting_term_follows_a_chirp():
    ticks = np.arange(500)
    piece = Piece(ticks, np.cos(0.3 * ticks + 1e-5 * ticks**2)[:, None])
    start = Fit([piece], [Term.steady(0.305j).with_degree(3, 1)])
    (term,) = refine(start, np.eye(1)).terms
    assert_allclose(
        term.history(0, piece.slopes(3)), 1j * (0.3 + 2e-5 * ticks), atol=1e-10
    )


@pytest.mark.parametrize("growth", [-50.0, 50.0])
def test_extreme_poles_stay_finite(growth):
    fit = Fit(make_pieces(0.1), [Term.steady(growth + 1j)] * 2)
    assert np.isfinite(refine(fit, WEIGHTS).residual).all()
