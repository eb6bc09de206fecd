"""Whether a plain search picks well, and what the three steps forecast and cost.

The tables report seeds that were not seen during development.
"""

import sys
import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, ParameterGrid, TimeSeriesSplit
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from havok_sklearn import (
    ForecastPipeline,
    HankelEmbedder,
    HAVOKModel,
    OnlineTimeDelayDMD,
    SparseLinearRegressor,
    SVDProjector,
    datasets,
)
from havok_sklearn._engine.condition import Condition

from ._harness import Figure, best_time, peak_memory, print_table, recording
from .random_plants import random_plant

KINDS = "tones", "plant", "chaos"
FITTED, AHEAD = 1600, 400
SEARCHES: dict[str, dict[str, Any]] = {
    "plain": {},
    "TimeSeriesSplit": {"cv": TimeSeriesSplit()},
}


class Case(NamedTuple):
    """A measured record, its states without noise, and its controls."""

    X: np.ndarray
    clean: np.ndarray
    controls: list[int] | None


def random_case(seed: int) -> Case:
    """Return 1 to 3 ringing tones, a plant of as many modes, or Lorenz's x.

    The noise is 0.1 to 5% of the deviation, and the plant's input is coloured noise.
    """
    rng, kind, n_rows = np.random.default_rng(seed), KINDS[seed % 3], FITTED + AHEAD
    count = rng.integers(1, 4)
    omega = np.exp(rng.uniform(np.log(0.05), 0, count))
    sizes = rng.uniform(0.3, 1, count) * np.exp(2j * np.pi * rng.random(count))
    u = lfilter([1], [1, -rng.uniform(0, 0.9)], rng.normal(size=n_rows))
    if kind == "tones":
        poles = 1j * omega - rng.uniform(0, 2 / n_rows, count)
        clean = (np.exp(np.outer(np.arange(n_rows), poles)) @ sizes).real
    elif kind == "plant":
        poles = omega * (1j - rng.uniform(0.02, 0.2, count))
        gains = sizes * np.sqrt(-poles.real)
        pairs = zip(gains, np.exp(poles), strict=True)
        clean = sum(lfilter([0, gain], [1, -pole], u).real for gain, pole in pairs)
    else:
        start, dt = rng.integers(500, 5000), rng.uniform(0.01, 0.03)
        clean = datasets.make_lorenz(start + n_rows, dt=dt).data[start:, 0]
    clean = clean / clean.std()
    x = clean + np.exp(rng.uniform(np.log(0.001), np.log(0.05))) * rng.normal(
        size=n_rows
    )
    if kind == "plant":
        return Case(np.c_[x, u], clean, [1])
    return Case(x[:, np.newaxis], clean, None)


def three_steps(n_delays: int = 10, rank: int = 2, **options: Any) -> ForecastPipeline:
    """Return the pipeline of the design card."""
    steps = [
        ("hankel", HankelEmbedder(n_delays)),
        ("svd", SVDProjector(rank)),
        ("regressor", SparseLinearRegressor()),
    ]
    return ForecastPipeline(steps, **options)


def candidates(controls: list[int] | None) -> dict[str, tuple[Any, dict[str, Any]]]:
    """Return each model with its grid."""
    q, r, mu = [10, 40, 100], [2, 4, 6, 10], [0, 0.1]
    steps = {"hankel__n_delays": q, "svd__rank": r, "regressor__threshold": mu}
    if controls:  # the coordinates also have to hold the input's window
        steps |= {"hankel__n_delays": [5, 10, 20], "svd__rank": [6, 10, 20, 30]}
    online = {"n_delays": [2, 5, 10, 20, 40], "forgetting": [0.99, 1.0]}
    return {
        "three steps": (three_steps(controls=controls), steps),
        "HAVOKModel": (
            HAVOKModel(controls=controls),
            {"n_delays": q, "rank": [2, 6, 10], "threshold": mu},
        ),
        "OnlineTimeDelayDMD": (OnlineTimeDelayDMD(controls=controls), online),
    }


def long_errors(model: Any, case: Case) -> tuple[float, float]:
    """Return one forecast's error against the later rows, with and without noise."""
    plan = case.X[FITTED:, 1:] if case.controls else None
    try:
        ahead = model.fit(case.X[:FITTED]).forecast(AHEAD, controls=plan)[:, 0]
    except ValueError:
        return np.inf, np.inf
    return misfit(ahead, case.X[FITTED:, 0]), misfit(ahead, case.clean[FITTED:])


def misfit(estimate: Any, truth: Any) -> float:
    """Return the RMS error over the truth's deviation; infinity for a diverged run."""
    error = np.sqrt(np.mean((np.asarray(estimate) - truth) ** 2)) / np.std(truth)
    return float(np.fmin(error, np.inf))


def regrets(seeds: range, searches: list[str]) -> pd.DataFrame:
    """Return the error of each search's pick, over that of its grid's best."""
    rows = []
    for seed in seeds:
        case = random_case(seed)
        for name, (model, grid) in candidates(case.controls).items():
            errors = [
                long_errors(clone(model).set_params(**each), case)
                for each in ParameterGrid(grid)
            ]
            for label in searches:
                search = GridSearchCV(model, grid, refit=False, **SEARCHES[label])
                picked = errors[search.fit(case.X[:FITTED]).best_index_]
                ratios = picked / np.min(errors, axis=0)
                rows.append((KINDS[seed % 3], name, label, *ratios))
    return pd.DataFrame(rows, columns=["kind", "model", "search", "measured", "regret"])


def search_rows(table: pd.DataFrame) -> Iterator[list[Any]]:
    """Yield how often each search came within twice the error of the best."""
    for (model, search), part in table.groupby(["model", "search"], sort=False):
        good = part["regret"] <= 2
        by_kind = [good[part["kind"] == kind] for kind in KINDS]
        counts = [f"{each.sum()} of {len(each)}" for each in by_kind]
        shares = [f"{each.mean():.0%}" for each in (part["measured"] <= 2, good)]
        yield [model, search, *shares, *counts, part["regret"].max()]


def two_masses() -> dict[str, float]:
    """Return the error of 400 forecast rows of two masses with 1% noise."""
    settings = {"dt": 0.05, "damping_ratio": 0.02, "omega": 1.35, "random_state": 0}
    x, clean = (
        datasets.make_two_mass_oscillator(2000, noise=noise, **settings).data[:, :1]
        for noise in (0.01, 0.0)
    )
    grid = {"n_delays": [10, 40, 100], "rank": [2, 4, 6, 10]}
    search = GridSearchCV(HAVOKModel(), grid | {"threshold": [0, 0.01, 0.1]})
    models = {
        "the three steps, q 300, r 6": three_steps(300, 6).fit(x[:FITTED]),
        "a plain search of HAVOKModel": search.fit(x[:FITTED]).best_estimator_,
    }
    return {k: misfit(m.forecast(AHEAD), clean[FITTED:]) for k, m in models.items()}


def robot(name: str = "robot_excited") -> list[Any] | None:
    """Tune the steps on a real arm, and return their error over persistence's."""
    path = recording(f"{name}.csv")
    if path is None:
        return None
    log = pd.read_csv(path, index_col=0).reset_index(drop=True)
    past, future = log[: len(log) * 2 // 3], log[len(log) * 2 // 3 :]
    pipeline = three_steps(controls=["u1", "u2"], horizon=25)
    pipeline.steps.insert(0, ("scale", StandardScaler()))
    grid = {
        "hankel__n_delays": [2, 4, 8],
        "svd__rank": [6, 12, 24],
        "regressor__threshold": [0, 0.001],
    }
    search = GridSearchCV(pipeline, grid).fit(past)
    states = future[["q1", "q2", "dq1", "dq2"]].to_numpy()
    misses = search.predict(future).to_numpy()[:-25], states[:-25]
    ours, held = (np.sqrt(np.mean((m - states[25:]) ** 2, axis=0)) for m in misses)
    return [search.best_params_, *(ours / held).tolist()]


def joins() -> Iterator[list[Any]]:
    """Yield how many whole records get a boundary, and how many holes are found."""

    def found(X: Any, controls: Any = None) -> list[int]:
        return Condition(
            X, None, controls=controls, dt=None, horizon=1
        ).boundaries.tolist()

    plants = [random_plant(seed) for seed in range(1000, 1300)]
    yield ["whole random plants", 300, sum(bool(found(*p[:2])) for p in plants)]
    if recording(".") is not None:
        real = [found(*pair) for pair in real_records()]
        yield ["whole real and chaotic records", len(real), sum(map(bool, real))]
    cases = [random_case(seed) for seed in range(1000, 1300)]
    for k, kind in enumerate(KINDS):
        rows = [found(np.r_[c.X[:640], c.X[960:]], c.controls) for c in cases[k::3]]
        yield [f"{kind} with a hole, at its row", len(rows), rows.count([640])]


def real_records() -> Iterator[tuple[np.ndarray, list[int] | None]]:
    """Yield each recording, with its controls."""

    def load(name: str) -> Any:
        return np.load(recording(f"{name}.npz"))

    for path in sorted(recording(".").glob("*.csv")):
        X = pd.read_csv(path, index_col=0).to_numpy()
        yield X, [4, 5] if "robot" in path.name else None
    for name in "silverbox", "wiener_hammerstein", "bouc_wen":
        yield from ((X, [1]) for X in load(name).values())
    for name, X in load("daisy").items():
        n_outputs = {"glass_furnace": 6, "steam_generator": 4, "distillation": 3}
        yield X, list(range(n_outputs.get(name, 1), X.shape[1]))
    hammer, aircraft, mirror = load("hammer"), load("aircraft"), load("mirror")
    for y, u in zip(hammer["acceleration"], hammer["force"], strict=True):
        yield from [(np.c_[y, u], [1]), (y, None)]
    yield np.c_[aircraft["acceleration"], aircraft["force"]], [3]
    for y, u in zip(mirror["y_train"], mirror["u_train"], strict=True):
        yield np.c_[y, u], [3, 4, 5]
    free = [load("tower")["acceleration"], load("tide")["level"], load("bell")["sound"]]
    for X in *free, *load("frame")["setups"], *load("chaos").values():
        yield X, None


def speed() -> Iterator[list[Any]]:
    """Yield the cost of a fit with q 100 and r 15, beside HAVOKModel's."""
    whole = datasets.make_lorenz(200_001, dt=0.001).data[:, :1].copy()
    before = None
    for n_rows in 20_000, 200_000:
        fit = partial(three_steps(100, 15).fit, whole[:n_rows])
        own = best_time(fit)
        havok = best_time(partial(HAVOKModel(100, 15).fit, whole[:n_rows]))
        steps, y = Pipeline(three_steps(100, 15).steps), whole[1 : n_rows + 1, 0]
        formed = best_time(partial(steps.fit, whole[:n_rows], y), repeats=2)
        plain = f"{formed / havok:.1f}×"
        growth = f"{own / before:.1f}×" if before else ""
        yield [
            f"{n_rows:,}",
            1e3 * own,
            growth,
            f"{own / havok:.1f}×",
            plain,
            peak_memory(fit),
        ]
        before = own


def score() -> Iterator[Figure]:
    """Yield the headline figures, from a few of the records."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # poor candidates say so
        table = regrets(range(1000, 1009), ["plain"])
        masses, arm, counts = two_masses(), robot(), list(joins())
    share = float((table["regret"] <= 2).mean())
    yield Figure("plain searches within twice their best", share, 0.08, True)
    for name, error in masses.items():
        yield Figure(f"two masses, {name}, %", 100 * error, 0.2, seen=True)
    if arm:
        name = "robot, tuned steps over persistence"
        yield Figure(name, float(np.mean(arm[1:])), 0.03, seen=True)
    for name, total, count in counts:
        holes = "hole" in name
        title = f"boundaries in {total} {name}"
        yield Figure(title, count, 3 * holes, holes, seen="real" in name)


def main() -> None:
    """Print the tables that the arguments name, or all of them."""
    warnings.simplefilter("ignore")  # poor candidates say so
    parts = sys.argv[1:] or ["searches", "forecasts", "joins", "speed"]
    if "searches" in parts:
        table = regrets(range(1000, 1050), list(SEARCHES))
        header = ["model", "search", "as measured", "without noise", *KINDS, "worst"]
        print_table(header, search_rows(table))
    if "forecasts" in parts:
        print_table(["two masses", "error"], two_masses().items())
        arms = [robot(name) for name in ("robot_sines", "robot_excited")]
        print_table(["robot", "q1", "q2", "dq1", "dq2"], filter(None, arms))
    if "joins" in parts:
        print_table(["records", "count", "with a boundary"], joins())
    if "speed" in parts:
        header = ["rows", "ms", "growth", "over HAVOKModel", "a plain Pipeline", "MB"]
        print_table(header, speed())


if __name__ == "__main__":
    main()
