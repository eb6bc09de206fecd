"""Tune both models on a noisy two-mass oscillator, and compare them with the truth."""

import warnings

import matplotlib.pyplot as plt
import numpy as np
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit

from havok_sklearn import HAVOKModel, OnlineTimeDelayDMD, datasets, plotting
from havok_sklearn.exceptions import HavokWarning

# The first of two masses, shaken by a measured random force and seen with 1% noise.
force = np.random.default_rng(0).standard_normal(2000)
plant = datasets.make_two_mass_oscillator(
    len(force), dt=0.25, damping_ratio=0.1, force=force, noise=0.01, random_state=1
)
X = np.column_stack([plant.data[:, 0], force])

shared = {"dt": plant.dt, "controls": [1], "horizon": 10}
grids = {
    HAVOKModel: {"n_delays": [10, 30], "rank": [2, 4], "threshold": [0.0, 0.1]},
    OnlineTimeDelayDMD: {"n_delays": [2, 6, 16], "forgetting": [0.99, 1.0]},
}

true = plant.eigenvalues[plant.eigenvalues.imag > 0]
print(f"{'true':20} {np.round(np.abs(true) / (2 * np.pi), 4)} Hz")
figure, axes = plt.subplots(
    2, 2, figsize=(11, 6), layout="constrained", width_ratios=[1, 2]
)

for (kind, grid), (left, right) in zip(grids.items(), axes, strict=True):
    search = GridSearchCV(kind(**shared), grid, cv=TimeSeriesSplit(3))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", HavokWarning)  # the poor candidates say so
        model = search.fit(X).best_estimator_

    # The online model spends its spare delays on heavily damped modes of the noise.
    modes = model.eigenvalues_[model.eigenvalues_.imag > 0]
    strongest = modes[np.argsort(-modes.real)[:2]]
    hertz = np.round(np.sort(np.abs(strongest)) / (2 * np.pi), 4)
    print(f"{kind.__name__:20} {hertz} Hz  R² {search.best_score_:.3f}")
    print(f"{'':20} with {search.best_params_}")

    plotting.EigenvaluesDisplay.from_estimator(
        model, reference=plant.eigenvalues, ax=left
    )
    plotting.ForecastDisplay.from_estimator(model, X, unit="m", ax=right)
    left.set_title(kind.__name__)
    right.set_xlim(400, 500)

figure.savefig("quickstart.png", dpi=100)
print("Saved quickstart.png")
