"""Store one of each fitted estimator in the current format, with what it answers.

Run this once for each new format version. Never rewrite the file of a released one.
"""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from sklearn.kernel_ridge import KernelRidge

import havok_sklearn as hs
from havok_sklearn._core.stored import FORMAT_VERSION


def cases():
    """Yield a name, a fitted estimator and calls to it, as method and arguments."""
    rng = np.random.default_rng(0)
    u = rng.standard_normal(300)
    x = lfilter([0, 1], [1, -1.5, 0.8], u) + 0.01 * rng.standard_normal(300)
    X, new = np.c_[x, u][:280], np.c_[x, u][280:]
    clock = pd.date_range("2026-01-01", periods=280, freq="10ms", tz="Europe/Berlin")
    frame = pd.DataFrame(X, clock, ["x", "u"])
    chaos = hs.datasets.make_lorenz(140, dt=0.05).data[:, 0]
    seen, later = chaos[:120], chaos[120:]
    forecast = ("forecast", 3)

    yield "embedder", hs.HankelEmbedder(3).fit(X), [("transform", new)]
    calls = [("transform", new), ("inverse_transform", new[:, :1])]
    yield "projector", hs.SVDProjector(1).fit(X), calls
    yield (
        "regressor",
        hs.SparseLinearRegressor("auto").fit(X, X @ [2, 0]),
        [("predict", new)],
    )

    forced = hs.HAVOKModel(6, 4, dt=0.05, threshold=0.1, n_forcing=1).fit(seen)
    names = "predict", "simulate", "coordinates", "forcing", "events", "score"
    yield "havok", forced, [forecast, *((name, later) for name in names)]
    yield (
        "havok with y",
        hs.HAVOKModel(6, 4).fit(seen, 2 * chaos[1:121]),
        [("predict", later)],
    )
    yield (
        "havok with controls",
        hs.HAVOKModel(4, 2, controls=["u"]).fit(frame),
        [forecast],
    )
    closed = hs.HAVOKModel(6, 4, closure=KernelRidge(kernel="rbf")).fit(seen)
    yield "havok with a closure", closed, [forecast]
    yield (
        "search",
        hs.HAVOKModelCV([6], [3, 4], cv=2).fit(seen),
        [forecast, ("predict", later)],
    )

    calls = [
        forecast,
        ("backtest", new),
        ("partial_fit", new),
        ("update", new[0]),
        forecast,
    ]
    for window in 50, None:
        online = hs.OnlineTimeDelayDMD(2, window=window, forgetting=0.99, controls=[1])
        yield f"checkpoint, window {window}", online.fit(X), calls
    online = hs.OnlineTimeDelayDMD(2, controls=["u"], horizon=2)
    yield "online with y", online.fit(frame, frame["x"].shift(-2)), [forecast]


def main():
    stored = {}
    for name, estimator, calls in cases():
        blob, answers = pickle.dumps(estimator, protocol=5), []
        for method, argument in calls:
            answer = getattr(estimator, method)(argument)
            answers.append(np.array(answer.coef_ if answer is estimator else answer))
        stored[name] = blob, calls, answers
    with (Path(__file__).parent / f"format_{FORMAT_VERSION}.pickle").open("xb") as file:
        pickle.dump(stored, file, protocol=5)


if __name__ == "__main__":
    main()
