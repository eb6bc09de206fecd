"""The defaults on seven real plants of DaISy, beside a ridge ARX and SIPPY's N4SID."""

import contextlib
import importlib.util
import time
import warnings
from collections.abc import Callable, Iterator
from itertools import product
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import signal

from havok_sklearn import DelaySINDy, HAVOKModel
from havok_sklearn.exceptions import HavokWarning

from ._harness import Figure, print_table, recording

# The outputs and the fitted rows of each plant.
PLANTS = {
    "hair_dryer": (1, 500),
    "flexible_arm": (1, 768),
    "glass_furnace": (6, 872),
    "heat_exchanger": (1, 3000),
    "steam_generator": (4, 6720),
    "heating": (1, 400),
    "distillation": (3, 62),
}
ORDERS = range(1, 13)


def error_of(run: np.ndarray, truth: np.ndarray) -> float:
    """Return the RMSE in percent of each output's deviation, averaged over them."""
    errors = np.sqrt(np.mean((run - truth) ** 2, axis=0))
    return float(np.nan_to_num(100 * np.mean(errors / truth.std(axis=0)), nan=np.inf))


def ridge_arx(X: np.ndarray, n_outputs: int, n_fitted: int) -> float:
    """Return the error of a ridge ARX, tuned by a free run on 30% of its rows."""
    Z = (X - X[:n_fitted].mean(axis=0)) / X[:n_fitted].std(axis=0)

    def error(lags: int, alpha: float, start: int, stop: int) -> float:
        rows = sliding_window_view(Z[:start], lags + 1, axis=0).swapaxes(1, 2)
        known = np.c_[rows[:, :-1].reshape(len(rows), -1), rows[:, -1, n_outputs:]]
        known = np.c_[known, np.ones(len(known))]
        gram = known.T @ known + alpha * len(known) * np.eye(known.shape[1])
        coef = np.linalg.solve(gram, known.T @ rows[:, -1, :n_outputs])
        run = Z[:stop].copy()
        for t in range(start, stop):
            past = run[t - lags : t].ravel()
            run[t, :n_outputs] = np.concatenate([past, run[t, n_outputs:], [1]]) @ coef
        return error_of(run[start:, :n_outputs], Z[start:stop, :n_outputs])

    cut = int(0.7 * n_fitted)
    lags = [q for q in (1, 2, 3, 5, 8, 12, 20, 30) if q < cut / 3]
    grid = product(lags, np.logspace(-8, 0, 5))
    with np.errstate(all="ignore"):
        best = min(grid, key=lambda each: error(*each, cut, n_fitted))
        return error(*best, n_fitted, len(X))


def n4sid(X: np.ndarray, n_outputs: int, n_fitted: int) -> tuple[float, float]:
    """Return the error and the seconds of SIPPY's N4SID, its order tuned likewise."""
    from sippy_unipi import system_identification

    Z = (X - X[:n_fitted].mean(axis=0)) / X[:n_fitted].std(axis=0)
    y, u = np.hsplit(Z, [n_outputs])

    def error(order: int, start: int, stop: int) -> float:
        window = min(20, start // (2 * X.shape[1] + 2))
        fit = system_identification(
            y[:start].T, u[:start].T, "N4SID", SS_f=window, SS_fixed_order=order
        )
        run = signal.dlsim((fit.A, fit.B, fit.C, fit.D, 1), u[:stop])[1]
        return error_of(run[start:], y[start:stop])

    with warnings.catch_warnings(), contextlib.redirect_stdout(None):
        warnings.simplefilter("ignore")  # its advice on orders, and unstable runs
        start = time.process_time()
        best = min(ORDERS, key=lambda n: error(n, int(0.7 * n_fitted), n_fitted))
        return error(best, n_fitted, len(X)), time.process_time() - start


def plants() -> Iterator[tuple[str, np.ndarray, int, int]]:
    """Yield each plant's name, rows, outputs and fitted rows."""
    if path := recording("daisy.npz"):
        for name, X in np.load(path).items():
            yield name, X.astype(float), *PLANTS[name]


def free_run(
    kind: Callable[..., Any], X: np.ndarray, n_outputs: int, n_fitted: int
) -> tuple[float, float, Any]:
    """Return the error of a default model after its rows, its seconds and itself."""
    model = kind(controls=list(range(n_outputs, X.shape[1])))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", HavokWarning)
        start = time.process_time()
        model.fit(X[:n_fitted])
        seconds = time.process_time() - start
        later = X[n_fitted:]
        run = model.forecast(len(later), controls=later[:, n_outputs:])
    return error_of(run, later[:, :n_outputs]), seconds, model


def score() -> Iterator[Figure]:
    """Yield the error of both models on each plant."""
    for name, *plant in plants():
        peer = ridge_arx(*plant)
        for kind in HAVOKModel, DelaySINDy:
            error = free_run(kind, *plant)[0]
            title = f"DaISy {name.replace('_', ' ')}, {kind.__name__}: free run, %"
            yield Figure(title, error, 0.1 * error, False, "ridge ARX", peer, True)


def main() -> None:
    """Print the table."""
    rows = []
    for name, *plant in plants():
        error, seconds, model = free_run(HAVOKModel, *plant)
        chosen = model.chosen_params_
        what = f"{chosen['baseline'] or chosen['method']}, {model.n_delays_}"
        others = free_run(DelaySINDy, *plant)[:2]
        rows.append([name, ridge_arx(*plant), error, seconds, what, *others])
    header = [
        "ridge ARX, %",
        "HAVOKModel, %",
        "s",
        "kind, window",
        "DelaySINDy, %",
        "s",
    ]
    if importlib.util.find_spec("sippy_unipi"):
        header += ["N4SID, %", "s"]
        for row, (_, *plant) in zip(rows, plants(), strict=True):
            row += n4sid(*plant)
    print_table(["plant", *header], rows)


if __name__ == "__main__":
    main()
