"""The folds of HAVOKModelCV: the splits, each candidate's trials, and their table."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy.stats import rankdata
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    ParameterGrid,
    TimeSeriesSplit,
    check_cv,
)

from .._core.filters import kept_filters
from .._core.parallel import run_tasks
from .._core.params import check_integer, is_integer
from .._engine.condition import Condition
from .._input import Record, take_rows
from .._numerics.arrays import FloatArray, IntArray
from .._numerics.linalg import one_blas_thread
from .model import HAVOKModel

Scorer: TypeAlias = Callable[..., Any]
# X and y, and the training and the test places among their rows or recordings.
Fold: TypeAlias = tuple[Any, Any, IntArray, IntArray]

# The name that scikit-learn gives the result of a lone scorer.
ONLY_SCORE = "score"
_N_SPLITS = 5


class FoldScore(NamedTuple):
    """One candidate on one fold: its times, and its scores or else a `failure`."""

    figures: dict[str, float]
    failure: str = ""


def split(cv: Any, whole: Condition, X: Any, y: Any, groups: Any) -> list[Fold]:
    """Split several recordings by recording, and a single one by row."""
    count = whole.record.n_given
    if whole.record.several:
        X, y, groups = _by_recording(whole.record, whole.target, groups)
        count = len(X)
    if groups is not None and np.shape(groups) != (count,):
        raise ValueError(
            f"groups needs one label for each of the {count} recordings of a list, or "
            f"rows of one recording, got shape {np.shape(groups)}."
        )
    if cv is None and groups is not None:
        cv = min(_N_SPLITS, max(len(np.unique(groups)), 2))
    elif cv is None:
        # A split by time needs three recordings; of two, each tests the other.
        cv = min(_N_SPLITS, count - 1) if count > 2 else KFold(2)
    if is_integer(cv):
        splitter = TimeSeriesSplit if groups is None else GroupKFold
        cv = splitter(check_integer("cv", cv, minimum=2))
    if count < 2:
        raise ValueError(
            f"X is too short to split: it has {count} sample or recording."
        )
    labels = {} if groups is None else {"groups": groups}
    splits = check_cv(cv).split(np.empty((count, 0)), **labels)
    return [(X, y, train, test) for train, test in splits]


def try_grid(
    base: HAVOKModel,
    grid: dict[str, list[Any]],
    scorer: Scorer,
    folds: list[Fold],
    n_jobs: int | None,
    *,
    show: bool,
) -> list[tuple[FoldScore, ...]]:
    """Return the trials of each candidate, in the order of ``ParameterGrid``."""
    windows = [
        list(ParameterGrid(grid | {"n_delays": [n_delays]}))
        for n_delays in grid["n_delays"]
    ]
    tasks = [(base, window, scorer, *fold) for window in windows for fold in folds]
    done = run_tasks(_try_window, tasks, n_jobs, "HAVOKModelCV", show=show)
    return [
        by_fold
        for start in range(0, len(done), len(folds))
        for by_fold in zip(*done[start : start + len(folds)], strict=True)
    ]


def tabulate(
    grid: dict[str, list[Any]], trials: list[tuple[FoldScore, ...]]
) -> tuple[dict[str, Any], list[str]]:
    """Return ``cv_results_``, and the names of its scores."""
    candidates = list(ParameterGrid(grid))
    every = [trial.figures for by_fold in trials for trial in by_fold]
    keys = {key: None for figures in every for key in figures}
    names = [key.removeprefix("test_") for key in keys if key.startswith("test_")]

    results: dict[str, Any] = {"params": candidates}
    for name in grid:
        tried = (candidate[name] for candidate in candidates)
        results[f"param_{name}"] = np.fromiter(tried, dtype=object)
    for name in keys:
        table = np.reshape(
            [figures.get(name, np.nan) for figures in every], (len(candidates), -1)
        )
        results[f"mean_{name}"] = table.mean(axis=1)
        results[f"std_{name}"] = table.std(axis=1)
        if name.startswith("test_"):
            results |= {f"split{k}_{name}": fold for k, fold in enumerate(table.T)}
            means = np.nan_to_num(table.mean(axis=1), nan=-np.inf)
            results[f"rank_{name}"] = rankdata(-means, method="min").astype(np.int32)

    if not names or any(np.isnan(results[f"mean_test_{n}"]).all() for n in names):
        reason = next(iter(failures(trials)), "the scorer gave NaN.")
        raise ValueError(f"No candidate could be scored on every fold: {reason}")
    return results, names


def failures(trials: list[tuple[FoldScore, ...]]) -> list[str]:
    """Return the message of each fit that failed."""
    return [trial.failure for by_fold in trials for trial in by_fold if trial.failure]


def _by_recording(
    record: Record, target: Record | None, groups: Any
) -> tuple[list[Any], list[FloatArray] | None, Any]:
    """Return X, y and the groups of a list or panel, with one entry a recording."""
    if not record.listed and np.shape(groups) == (record.n_given,):
        groups = [part[0] for part in record.split(record.select(np.asarray(groups)))]
    if target is None:
        return record.sources, None, groups
    rows = target.stacked()
    y = record.split(rows[:, 0] if target.layout["flat"] else rows)
    return record.sources, y, groups


def _try_window(
    base: HAVOKModel,
    candidates: list[dict[str, Any]],
    scorer: Scorer,
    X: Any,
    y: Any,
    train: IntArray,
    test: IntArray,
) -> list[FoldScore]:
    """Fit and score, on one fold, the candidates that share a window."""
    trials = []
    fixed = base.get_params(deep=False)
    held_out = take_rows(X, test), take_rows(y, test)
    widest = max((c["rank"] for c in candidates if is_integer(c["rank"])), default=0)
    work = None
    for candidate in candidates:
        model = HAVOKModel(**fixed | candidate)
        start = time.perf_counter()
        try:
            if work is None:
                work = base._condition(take_rows(X, train), take_rows(y, train))
                work.is_fold, work.data.shared["widest"] = True, widest
            with one_blas_thread():
                model._fit_conditioned(model._request(), work)
        except ValueError as error:
            trials.append(FoldScore({"fit_time": 0.0, "score_time": 0.0}, str(error)))
            continue
        fitted = time.perf_counter()
        with kept_filters():
            scores = _by_name(scorer(model, *held_out))
        times = {"fit_time": fitted - start, "score_time": time.perf_counter() - fitted}
        trials.append(FoldScore(times | scores))
    return trials


def _by_name(result: Any) -> dict[str, float]:
    scores = result if isinstance(result, dict) else {ONLY_SCORE: result}
    if any(np.ndim(score) or score is None for score in scores.values()):
        raise ValueError(f"A scorer must return one number, got {result!r}.")
    return {f"test_{name}": float(score) for name, score in scores.items()}
