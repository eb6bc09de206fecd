"""Store streams in format 1, at awkward moments, with what they answer from there on.

This ran once, against release 0.1.0. Never rewrite its file.
"""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from havok_sklearn import OnlineTimeDelayDMD


def cases():
    """Yield a name, the parameters, X and y, and the rows that were seen."""
    rng = np.random.default_rng(0)
    u = rng.standard_normal(170)
    x = lfilter([0, 1], [1, -1.5, 0.8], u) + 0.01 * rng.standard_normal(170)
    X = np.c_[u, 100 + x]
    gaps = X.copy()
    gaps[[60, 129, 140]] = np.nan
    clock = pd.date_range("2026-01-01", periods=170, freq="10ms", tz="Europe/Berlin")
    frame = pd.DataFrame(X, clock, ["u", "x"])
    plain = {"n_delays": 2, "controls": [0], "alpha": 0}
    ridge = plain | {"alpha": 1e-3, "forgetting": 0.98}

    yield "one sample", ridge, X, None, 1
    yield "young", ridge | {"window": 20}, X, None, 7
    yield "no window", ridge, X, None, 131
    yield "no intercept", plain | {"fit_intercept": False}, X, None, 130
    yield "a short window", plain | {"window": 9}, X, None, 130
    yield "a full window", plain | {"window": 80}, X, None, 130
    yield "in a gap", plain | {"window": 80}, gaps, None, 130
    yield "after a gap", ridge | {"n_delays": 3}, gaps, None, 131
    yield "the next state as y", ridge | {"window": 30}, X, np.roll(X[:, 1], -1), 130
    yield "another y", ridge | {"horizon": 2}, X, np.roll(X, -2, axis=0) ** 2, 130
    yield "a frame", plain | {"controls": "u", "window": 30}, frame, None, 130
    yield "automatic", plain | {"alpha": "auto", "window": 80}, X, None, 130


def main():
    stored = {"unfitted": pickle.dumps(OnlineTimeDelayDMD(3, window=9), protocol=5)}
    for name, params, X, y, seen in cases():
        model = OnlineTimeDelayDMD(**params)
        model.partial_fit(X[:seen], None if y is None else y[:seen])
        blob, before = pickle.dumps(model, protocol=5), model.coef_
        later = np.asarray(X[seen:]), None if y is None else y[seen:]
        model.partial_fit(X[seen:], later[1])
        after = model.coef_, model.intercept_, model.one_step_error_, model.A_
        stored[name] = blob, before, later, (*after, np.asarray(model.forecast(3)))
    with (Path(__file__).parent / "online_format_1.pickle").open("xb") as file:
        pickle.dump(stored, file, protocol=5)


if __name__ == "__main__":
    main()
