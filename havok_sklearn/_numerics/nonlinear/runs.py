"""A record cut into free runs, and the fit of a network to them."""

from operator import attrgetter
from typing import NamedTuple

import numpy as np

from ..arrays import BoolArray, FloatArray, IntArray, spread_evenly
from ..marquardt import descend
from .network import Network


def cut_runs(
    segments: list[FloatArray], n_known: int, length: int, n_rows: int
) -> tuple[FloatArray, BoolArray]:
    """Return pieces of `n_known` rows and `length` more, about `n_rows` of these.

    They overlap by half at most. The mask marks the later rows within their segment.
    """
    ages = np.concatenate([np.arange(len(x)) for x in segments])
    left = np.concatenate([np.arange(len(x), 0, -1) for x in segments]) - n_known
    length = max(min(length, left.max()), 1)
    firsts = np.flatnonzero((left > 0) & (ages % max(length // 2, 1) == 0))
    firsts = firsts[spread_evenly(len(firsts), max(n_rows // length, 1)), np.newaxis]
    rows = np.vstack(segments).take(
        firsts + np.arange(n_known + length), 0, mode="clip"
    )
    return rows, (np.arange(length) < left[firsts])[..., np.newaxis]


class Fitted(NamedTuple):
    """A network, the errors of its runs, the errors' weights, and the cost."""

    network: Network
    errors: FloatArray
    weights: FloatArray
    cost: float


@np.errstate(all="ignore")  # a trial step may diverge
def fit_runs(
    start: Network,
    rows: FloatArray,
    inside: BoolArray,
    places: IntArray,
    prior: FloatArray,
    stiffness: float,
    max_steps: int,
) -> Fitted:
    """Fit some `places` of ``start.flat()`` to the runs that `cut_runs` gave.

    The cost is the mean over the runs of log(a + b), summed over the outputs. a is a
    run's mean squared error, and b the geometric mean of all a. Where the runs are
    alike this is the Gaussian likelihood, and a few that go astray, as in chaos, can't
    outweigh the rest. `stiffness` times the squared distance from `prior` is added.
    """
    n_known, counts = rows.shape[1] - inside.shape[1], inside.sum(axis=1)
    shares = counts / counts.sum()
    jacobian: FloatArray = np.empty(0)

    def evaluate(network: Network) -> Fitted:
        misses = rows[..., : network.gain.shape[1]] - network.run(rows, n_known)[0]
        errors = np.where(inside, misses[:, n_known:], 0)
        own = np.einsum("rto,rto->ro", errors, errors) / counts + 1e-18
        usual = np.exp(np.sum(shares * np.log(own), axis=0))
        # With these weights, the squared errors have the gradient of the cost.
        slopes = (
            1 / (own + usual) + np.sum(shares * usual / (own + usual), axis=0) / own
        )
        weights = (
            inside * np.sqrt(slopes / counts.sum(), dtype=np.float32)[:, np.newaxis]
        )
        cost = np.sum(shares * np.log(own + usual))
        cost += stiffness * np.sum((network.flat() - prior) ** 2)
        return Fitted(network, errors, weights, np.fmin(cost, np.inf))

    def normal_equations(point: Fitted) -> tuple[FloatArray, FloatArray]:
        nonlocal jacobian
        jacobian = point.network.jacobian(rows, n_known, places).reshape(
            -1, len(places)
        )
        jacobian *= point.weights.reshape(-1, 1)
        gradient = (point.errors * point.weights).astype(np.float32).ravel() @ jacobian
        return (
            jacobian.T @ jacobian + stiffness * np.eye(len(places)),
            gradient - stiffness * (point.network.flat() - prior)[places],
        )

    def move(point: Fitted, step: FloatArray) -> Fitted:
        flat = point.network.flat() + np.bincount(places, step, len(prior))
        return evaluate(start.shaped(flat))

    def bend(point: Fitted, trial: Fitted, step: FloatArray) -> FloatArray:
        change = ((trial.errors - point.errors) * point.weights).astype(np.float32)
        return (change.ravel() + jacobian @ step.astype(np.float32)) @ jacobian

    *_, best = descend(
        evaluate(start),
        attrgetter("cost"),
        normal_equations,
        move,
        max_steps=max_steps,
        # A tenth of what one more parameter gains by chance.
        tolerance=0.1 / counts.sum(),
        # Single precision can't tell less damping from none. It starts at 0.001.
        dampings=3.0 ** np.arange(-20, 8),
        first=14,
        # A new unit's input weights have no curvature yet, and would take huge steps.
        scale=lambda diagonal: np.sqrt(diagonal * np.median(diagonal)),
        bend=bend,
    )
    return best
