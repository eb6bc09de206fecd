"""From the summaries of a stream to its models, as `rollout` holds them.

Since the newest sample comes first in a pair, a leading block of the factor is the fit
to a shorter history.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import qr_multiply, solve_triangular

from ..arrays import FloatArray
from .compiling import entry, kernel
from .lanes import LANES, aligned, axpy, load, padded, store
from .ridge import TRIAL_STEPS, choose_penalties, trial_growth
from .stream import AUTO, ECHOES, PAIRS, Fields, Stream
from .triangular import GROUP, back_substitute, copy_triangle
from .window import (
    FLOOR,
    N_SIZES,
    PENALTY,
    PROBE,
    SPREAD,
    STEPS,
    coarsen_floors,
    factorise_gram,
    fold_penalties,
    merge_leaves,
    size_up_gram,
)

# The ways to a factor: by the Gram matrix; by the leaves; and by the leaves with the
# Gram matrix's floor, so that a noisy window gives the same model either way.
_FAST, _FINE, _COARSE = range(3)
# The roughness from which a window counts as noisy.
_NOISY = 1e-3


class Work(NamedTuple):
    """The arrays that solving and forecasting write to."""

    factor: FloatArray
    sizes: FloatArray
    untamed: FloatArray  # the factor before a trial run's penalties
    rows: FloatArray
    path: FloatArray
    steps: FloatArray


def workspace(stream: Stream, n_steps: int = 1) -> Fields:
    """Return a `Work` for forecasts of up to `n_steps`."""
    shape, n_steps = stream.factors.shape[1:], max(n_steps, TRIAL_STEPS)
    work = Work(
        factor=aligned(*shape),
        sizes=np.zeros((N_SIZES, shape[1])),
        untamed=np.zeros(shape),
        rows=aligned(GROUP, shape[1]),
        path=np.zeros((n_steps - 1 + stream.n_delays, stream.n_channels)),
        steps=np.zeros((n_steps, padded(stream.n_y or stream.n_states))),
    )
    return tuple(work)


def empty_models(stream: Stream, n_orders: int) -> FloatArray:
    """Return an array for the models of the `n_orders` longest histories."""
    return np.zeros((n_orders, stream.first, padded(stream.n_y or stream.n_states)))


def solve(stream: Stream, n_orders: int = 1, work: Fields | None = None) -> FloatArray:
    """Return the models of the `n_orders` longest histories."""
    work, models = work or workspace(stream), empty_models(stream, n_orders)
    if not solve_regular(tuple(stream), work, models):
        solve_singular(stream, work, models)
    return models


def unexplained(stream: Stream) -> FloatArray:
    """Return the share of each state's variance that least squares leaves over."""
    work = Work(*workspace(stream))
    solve(stream._replace(alpha=1e-9, grams=stream.grams[:0]), 1, tuple(work))
    targets = slice(stream.first, stream.first + stream.n_states)
    left = np.hypot.reduce(np.abs(np.triu(work.factor[targets, targets])))
    spreads = work.sizes[SPREAD, targets]
    return np.divide(left, spreads, out=np.ones(len(left)), where=spreads > 0) ** 2


@entry
def solve_regular(fields: Fields, arrays: Fields, models: FloatArray) -> bool:
    """Fill `models`; or return False, and leave the rest to `solve_singular`."""
    stream, work = Stream(*fields), Work(*arrays)
    factor, sizes, rows = work.factor, work.sizes, work.rows
    first, m, alpha = stream.first, stream.n_y or stream.n_states, stream.alpha
    anchored = m if not stream.n_y or stream.counts[ECHOES] > 0 else 0
    count, width = stream.counts[PAIRS], len(factor) - 1
    gram, way = factor, _FINE
    if len(stream.grams) and count > first:
        gram = stream.grams[((count - 1) // stream.window + 1) % 2]
        way = _FAST if size_up_gram(gram, sizes) else _FINE

    # Factorise without penalties, choose them, and add them; if need be, another way.
    while True:
        if way == _FINE:
            merge_leaves(stream, factor, sizes, rows)
            if alpha == 0 and _is_singular(factor, sizes, first):
                return False
        else:
            coarsen_floors(stream, sizes)
        if alpha and way != _FAST:
            fold_penalties(factor, sizes[FLOOR], first, anchored, rows)
        elif alpha == AUTO:
            # Not a plain 0, for which numba would compile the function once more.
            factorise_gram(gram, factor, sizes[FLOOR], (width, width), 0 * anchored)
        roughness = ceiling = slack = 0.0
        if alpha == AUTO and count:
            chosen = choose_penalties(stream, factor, sizes, anchored, rows)
            roughness, ceiling, slack = chosen
        _complete_penalties(sizes, first, alpha, way == _FAST and roughness > _NOISY)
        if way == _FAST:
            sound = alpha != AUTO or factor[width - 1, width - 1] > 0
            factorise_gram(gram, factor, sizes[PENALTY], (first, first + m), anchored)
            if sound and _is_accurate(factor, gram, first, roughness):
                break
            way = _FINE
        elif way == _FINE and roughness > _NOISY:
            way = _COARSE
        else:
            fold_penalties(factor, sizes[PENALTY], first, anchored, rows)
            break

    back_substitute(factor, first, first, m, models[-1])
    if anchored and ceiling:
        _tame(stream, work, models, ceiling, slack)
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
def _complete_penalties(
    sizes: FloatArray, first: int, alpha: float, with_floor: bool
) -> None:
    """Fill in a fixed ridge, and switch off the columns that stand still."""
    for j in range(1, first):
        if alpha and not sizes[SPREAD, j]:
            sizes[PENALTY, j] = max(sizes[PENALTY, j], sizes[FLOOR, j])
        elif alpha > 0:
            sizes[PENALTY, j] = math.sqrt(alpha) * sizes[SPREAD, j]
        elif with_floor:
            sizes[PENALTY, j] = np.sqrt(sizes[PENALTY, j] ** 2 + sizes[FLOOR, j] ** 2)


@kernel
def _is_accurate(
    factor: FloatArray, gram: FloatArray, first: int, roughness: float
) -> bool:
    """Tell whether all pivots stand clear of the Gram matrix's rounding errors."""
    # Noise hides the error of a small pivot; a clean record needs more digits.
    least = 1e-9 if roughness > _NOISY else 1e-5
    accurate = True
    for j in range(1, first):
        accurate &= factor[j, j] ** 2 > least * gram[-2, j]
    return accurate


@kernel
def _tame(
    stream: Stream, work: Work, models: FloatArray, ceiling: float, slack: float
) -> None:
    """Raise the penalties, up to `ceiling`, until the model passes its trial run.

    Growth is the plant's own, and is left alone, if taming it costs more misfit than
    `slack`, or if even the ceiling hardly slows it.
    """
    factor, sizes, untamed, rows, path, steps = work
    first, m, width = stream.first, stream.n_states, len(factor) - 1
    at_first = 0.0
    for share in ceiling * 1e-4, ceiling * 1e-2, ceiling, 0.0:
        growth = trial_growth(stream, models, sizes, path, steps)
        undo = at_first > 0 and _misfit(untamed, models[-1], sizes, m) > slack
        undo |= not share and growth > max(at_first / 10, 1.0) and ceiling < 1
        if undo:
            copy_triangle(factor, untamed, width)
        elif growth <= 1 or not share:
            return
        else:
            if not at_first:
                at_first = growth
                copy_triangle(untamed, factor, width)
            for j in range(1, first):
                is_control = (j - 1) % stream.n_channels >= m
                root = math.sqrt(10 * share if is_control else share)
                sizes[PENALTY, j] = root * sizes[PROBE, j]
            fold_penalties(factor, sizes[PENALTY], first, m, rows)
        back_substitute(factor, first, first, m, models[-1])
        if undo:
            return


@kernel
def _misfit(factor: FloatArray, model: FloatArray, sizes: FloatArray, m: int) -> float:
    """Return how much worse than the best `model` fits, as a share of the steps."""
    first, total = len(model), 0.0
    for t in range(m):
        for i in range(1, first if sizes[SPREAD, first + t] else 0):
            error = factor[i, first + t]
            for j in range(i, first):
                error -= factor[i, j] * model[j, t]
            total += (error / sizes[STEPS, first + t]) ** 2
    return total / m


@kernel
def _finish(factor: FloatArray, models: FloatArray, m: int, n_channels: int) -> None:
    """Solve for the shorter histories, and give all models their intercepts."""
    first, last, scale = models.shape[1], len(factor) - 1, 1 / factor[0, 0]
    for shorter in range(len(models)):
        model, n = models[-1 - shorter], first - shorter * n_channels
        if shorter:
            back_substitute(factor, n, first, m, model)
        # The first row over its pivot holds the means, relative to the origin.
        for k in range(0, m, LANES):
            total = axpy(
                scale, load(factor, 0, first + k), load(factor, last, first + k)
            )
            for j in range(1, n):
                mean = factor[last, j] + scale * factor[0, j]
                total = axpy(-mean, load(model, j, k), total)
            store(model, 0, k, total)


def solve_singular(stream: Stream, work: Fields, models: FloatArray) -> None:
    """Fill `models` with the least-squares answers of minimum norm."""
    first, (factor, sizes, *_) = stream.first, work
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
    scaled = np.zeros((len(R), right.shape[1]))
    projected, U, order = qr_multiply(R / floors, right.T, pivoting=True)
    rank = np.count_nonzero(np.abs(np.diag(U)) > 1)
    if rank == 0:
        return scaled
    kept, dependent = order[:rank], order[rank:]
    both = np.hstack([projected.T[:rank], U[:rank, rank:]])
    # Column k of T makes a dependent column of the kept ones.
    basic, T = np.hsplit(solve_triangular(U[:rank, :rank], both), [right.shape[1]])
    if len(dependent):
        # The norm is in the caller's units, as far as that costs the fit no digits.
        weights = 1 / np.clip(floors / floors[kept].max(), 1e-5, 1e5)
        moves = np.vstack([weights[kept, None] * T, np.diag(weights[dependent])])
        Q, S = np.linalg.qr(moves)
        pull = Q[:rank].T @ (weights[kept, None] * basic)
        scaled[dependent] = solve_triangular(S, pull)
    scaled[kept] = basic - T @ scaled[dependent]
    return scaled / floors[:, None]
