"""Both models on a real steering mirror: simulation from the inputs alone.

The recordings are by Floren, Peri, De Maeyer, De Munter, Vandepitte and Noël (2024).
"""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.model_selection import GridSearchCV

from havok_sklearn import HAVOKModel, OnlineTimeDelayDMD
from havok_sklearn.exceptions import HavokWarning

from ._harness import print_table, recording

CONTROLS, START = [3, 4, 5], 120
SEARCHES = [
    (HAVOKModel(controls=CONTROLS), {"n_delays": [40, 80], "rank": [30, 45, 60]}),
    (OnlineTimeDelayDMD(controls=CONTROLS), {"n_delays": [40, 80, 120]}),
]


def accuracy(model: Any, records: list[np.ndarray], y: None = None) -> float:
    """Return minus the mean RMSE over standard deviation, after a starting window."""
    shares = []
    for x in records:
        outputs, inputs = np.hsplit(x[START:], 2)
        errors = model.forecast(len(outputs), x[:START], inputs) - outputs
        shares.append(np.sqrt(np.mean(errors**2, axis=0)) / outputs.std(axis=0))
    return -float(np.mean(shares))


def results(data: Any) -> Iterator[list[Any]]:
    """Choose each model's settings on two of the training recordings, then test it."""
    train, test = (
        list(np.dstack([data[f"y_{part}"], data[f"u_{part}"]]))
        for part in ("train", "test")
    )
    held_out = [(np.arange(4), np.arange(4, 6))]
    for model, grid in SEARCHES:
        search = GridSearchCV(model, grid, cv=held_out, scoring=accuracy).fit(train)
        chosen = ", ".join(f"`{k}={v}`" for k, v in search.best_params_.items())
        yield [f"`{type(model).__name__}`", chosen, f"{-search.score(test):.2%}"]


def main() -> None:
    """Print the table."""
    warnings.simplefilter("ignore", HavokWarning)  # the searches try poor settings
    if path := recording("mirror.npz"):
        print_table(["model", "chosen", "test error"], results(np.load(path)))


if __name__ == "__main__":
    main()
