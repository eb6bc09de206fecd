"""From the summaries of a stream to its models, as `rollout` holds them.

Since the newest sample comes first in a pair, a leading block of the factor is the fit
to a shorter history.
"""

import math

import numpy as np
from scipy.linalg import qr_multiply, solve_triangular

from ..arrays import FloatArray
from .lanes import padded
from .ridge import TRIAL_STEPS, choose_penalties, trial_growth
from .stream import AUTO, ECHOES, PAIRS, Fields, Stream
from .triangular import GROUP, back_substitute, copy_triangle, entry, kernel
from .window import (
    FLOOR,
    N_SIZES,
    PENALTY,
    PROBE,
    SPREAD,
    factorise_gram,
    fold_penalties,
    merge_leaves,
    size_up_gram,
)


def workspace(
    stream: Stream, n_orders: int
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return arrays for the factor, the column sizes and the models."""
    _, height, stride = stream.factors.shape
    models = np.zeros((n_orders, stream.first, padded(stream.n_y or stream.n_states)))
    return np.zeros((height, stride)), np.empty((N_SIZES, stride)), models


def solve(stream: Stream, n_orders: int = 1) -> tuple[FloatArray, FloatArray]:
    """Return the models of the `n_orders` longest histories, and the column sizes."""
    factor, sizes, models = workspace(stream, n_orders)
    if not solve_regular(tuple(stream), factor, sizes, models):
        solve_singular(stream, factor, sizes, models)
    return models, sizes


def unexplained(stream: Stream) -> FloatArray:
    """Return the share of each state's variance that the model's fit leaves over."""
    factor, sizes, models = workspace(stream, 1)
    solve_regular(
        tuple(stream._replace(alpha=1e-9, grams=stream.grams[:0])),
        factor,
        sizes,
        models,
    )
    targets = slice(stream.first, stream.first + stream.n_states)
    left = np.hypot.reduce(np.abs(np.triu(factor[targets, targets])))
    spreads = sizes[SPREAD, targets]
    return np.divide(left, spreads, out=np.ones(len(left)), where=spreads > 0) ** 2


@entry
def solve_regular(
    fields: Fields, factor: FloatArray, sizes: FloatArray, models: FloatArray
) -> bool:
    """Fill `models`; or return False, and leave the rest to `solve_singular`."""
    stream = Stream(*fields)
    first, m = stream.first, stream.n_y or stream.n_states
    anchored = m if not stream.n_y or stream.counts[ECHOES] > 0 else 0
    rows = np.empty((GROUP, factor.shape[1]))

    # First the fast way, by the Gram matrix; then, if that loses digits, the sure way.
    count, ceiling = stream.counts[PAIRS], 0.0
    fast = len(stream.grams) > 0 and count > first
    gram = stream.grams[((count - 1) // stream.window + 1) % 2] if fast else factor
    fast = fast and size_up_gram(gram, sizes)
    while True:
        if not fast:
            merge_leaves(stream, factor, sizes, rows)
            if stream.alpha == 0:
                if _is_singular(factor, sizes, first):
                    return False
                break
            fold_penalties(factor, sizes[FLOOR], first, anchored, rows)
        elif stream.alpha == AUTO:
            factorise_gram(gram, factor, sizes[FLOOR], len(factor) - 1, np.int64(0))
        roughness = 0.0
        if stream.alpha == AUTO and count:
            roughness, ceiling = choose_penalties(stream, factor, sizes, anchored, rows)
        _complete_penalties(sizes, first, stream.alpha)
        if not fast:
            fold_penalties(factor, sizes[PENALTY], first, anchored, rows)
            break
        fast = stream.alpha != AUTO or factor[-2, len(factor) - 2] > 0
        factorise_gram(gram, factor, sizes[PENALTY], first, anchored)
        if fast and _is_accurate(factor, gram, first, roughness):
            break
        fast = False

    back_substitute(factor, first, first, m, models[-1])
    if anchored and ceiling:
        path = np.empty((TRIAL_STEPS - 1 + stream.n_delays, stream.n_channels))
        steps = np.empty((TRIAL_STEPS, models.shape[2]))
        spare = np.empty((len(factor), factor.shape[1]))
        _tame(stream, factor, sizes, models, ceiling, (rows, path, steps, spare))
    _finish(factor, models, m, stream.n_channels)
    return True


@kernel
def _is_singular(factor: FloatArray, sizes: FloatArray, first: int) -> bool:
    """Tell whether a regressor may be a combination of those before it."""
    singular = False
    for j in range(1, first):
        singular |= not sizes[SPREAD, j] or factor[j, j] <= 1e4 * sizes[FLOOR, j]
    return singular


@kernel
def _complete_penalties(sizes: FloatArray, first: int, alpha: float) -> None:
    """Fill in a fixed ridge, and switch off the columns that stand still."""
    for j in range(1, first):
        if alpha and not sizes[SPREAD, j]:
            sizes[PENALTY, j] = max(sizes[PENALTY, j], sizes[FLOOR, j])
        elif alpha > 0:
            sizes[PENALTY, j] = math.sqrt(alpha) * sizes[SPREAD, j]


@kernel
def _is_accurate(
    factor: FloatArray, gram: FloatArray, first: int, roughness: float
) -> bool:
    """Tell whether all pivots stand clear of the Gram matrix's rounding errors."""
    # Noise hides the error of a small pivot; a clean record needs more digits.
    least = 1e-9 if roughness > 1e-3 else 1e-5
    accurate = True
    for j in range(1, first):
        accurate &= factor[j, j] ** 2 > least * gram[-2, j]
    return accurate


@kernel
def _tame(
    stream: Stream,
    factor: FloatArray,
    sizes: FloatArray,
    models: FloatArray,
    ceiling: float,
    scratch: tuple[FloatArray, FloatArray, FloatArray, FloatArray],
) -> None:
    """Raise the penalties, up to `ceiling`, until the model passes its trial run.

    Growth that even the ceiling hardly slows is the plant's own, and is left alone.
    """
    rows, path, steps, untamed = scratch
    first, m, width = stream.first, stream.n_states, len(factor) - 1
    at_first = 0.0
    for share in ceiling * 1e-4, ceiling * 1e-2, ceiling, 0.0:
        growth = trial_growth(stream, models, sizes, path, steps)
        if growth <= 1 or (not share and (growth < at_first / 10 or ceiling > 1)):
            return
        if not at_first:
            at_first = growth
            copy_triangle(untamed, factor, width)
        if share:
            for j in range(1, first):
                is_control = (j - 1) % stream.n_channels >= m
                root = math.sqrt(10 * share if is_control else share)
                sizes[PENALTY, j] = root * sizes[PROBE, j]
            fold_penalties(factor, sizes[PENALTY], first, m, rows)
        else:
            copy_triangle(factor, untamed, width)
        back_substitute(factor, first, first, m, models[-1])


@kernel
def _finish(factor: FloatArray, models: FloatArray, m: int, n_channels: int) -> None:
    """Solve for the shorter histories, and give all models their intercepts."""
    first = models.shape[1]
    for shorter in range(len(models)):
        model, n = models[-1 - shorter], first - shorter * n_channels
        if shorter:
            back_substitute(factor, n, first, m, model)
        for t in range(m):
            intercept = factor[-1, first + t] + factor[0, first + t] / factor[0, 0]
            for j in range(1, n):
                mean = factor[-1, j] + factor[0, j] * (1 / factor[0, 0])
                intercept -= model[j, t] * mean
            model[0, t] = intercept


def solve_singular(
    stream: Stream, factor: FloatArray, sizes: FloatArray, models: FloatArray
) -> None:
    """Fill `models` with the least-squares answers of minimum norm."""
    first = models.shape[1]
    targets = slice(first, first + (stream.n_y or stream.n_states))
    origin = factor[-1]
    means = origin + factor[0] / factor[0, 0]
    for shorter, model in enumerate(models[::-1]):
        n = first - shorter * stream.n_channels
        R, right = np.triu(factor[1:n, 1:n]), factor[1:n, targets]
        slopes = _minimum_norm(R, right, sizes[FLOOR, 1:n])
        model[1:n, : slopes.shape[1]] = slopes
        model[0, : slopes.shape[1]] = means[targets] - means[1:n] @ slopes


def _minimum_norm(R: FloatArray, right: FloatArray, floors: FloatArray) -> FloatArray:
    """Return pinv(R) @ right, with the rank judged against each column's own floor."""
    slopes = np.zeros((len(R), right.shape[1]))
    projected, U, order = qr_multiply(R / floors, right.T, pivoting=True)
    rank = np.count_nonzero(np.abs(np.diag(U)) > 1)
    if rank == 0:
        return slopes
    kept, dependent = order[:rank], order[rank:]
    both = np.hstack([projected.T[:rank], U[:rank, rank:]])
    basic, T = np.hsplit(solve_triangular(U[:rank, :rank], both), [right.shape[1]])
    # Column k of T makes a dependent column of the kept ones. Its rounding errors must
    # go, or columns of very different units would pass them off as real.
    T = np.where(np.abs(T) > 1e-10, T, 0.0) * floors[dependent] / floors[kept, None]
    basic = basic / floors[kept, None]
    if len(dependent):
        Q, S = np.linalg.qr(np.vstack([T, np.eye(len(dependent))]))
        slopes[dependent] = solve_triangular(S, Q[:rank].T @ basic)
    slopes[kept] = basic - T @ slopes[dependent]
    return slopes
