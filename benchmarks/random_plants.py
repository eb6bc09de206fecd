"""How often ``HAVOKModel()`` is wrong on random linear plants, and whether it says so.

The table reports seeds that were not seen while the defaults were developed.
"""

import sys
import time
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.signal import lfilter

from havok_sklearn import HAVOKModel
from havok_sklearn.exceptions import HavokWarning

from ._harness import print_table

DT = 0.01
# Each is mixed into a plant with this probability.
TRAITS = {
    "units": 0.3,
    "unequal noise": 0.3,
    "coloured noise": 0.3,
    "close modes": 0.3,
    "heavy damping": 0.3,
    "gaps": 0.25,
    "recordings": 0.25,
    "inputs": 0.3,
}


class Plant(NamedTuple):
    """The recordings of a plant, and the truth about it."""

    recordings: list[np.ndarray]
    controls: list[int] | None
    eigenvalues: np.ndarray
    traits: list[str]


class Outcome(NamedTuple):
    """What became of one default fit."""

    traits: list[str]
    wrong: bool
    growing: bool
    warned: bool
    seconds: float


def random_poles(rng: np.random.Generator, traits: list[str]) -> np.ndarray:
    """Return one pole of each of 1 to 6 modes, in radians per row."""
    count = rng.integers(1 + ("close modes" in traits), 7)
    omega = np.zeros(count)
    while omega[0] == 0 or (omega[1:] < 1.15 * omega[:-1]).any():
        omega = np.sort(np.exp(rng.uniform(np.log(0.05), np.log(2.0), count)))
    omega = rng.permutation(omega)
    ratio = np.exp(rng.uniform(np.log(0.003), np.log(0.08), count))
    if "close modes" in traits:
        omega[1] = omega[0] * rng.uniform(1.02, 1.06)
    if "heavy damping" in traits:
        ratio[-1] = rng.uniform(0.15, 0.5)
    return omega * (-ratio + 1j * np.sqrt(1 - ratio**2))


def random_plant(seed: int) -> Plant:
    """Return a stable plant of order 2 to 12, measured in 1 to 8 channels."""
    rng = np.random.default_rng(seed)
    traits = [name for name, share in TRAITS.items() if rng.random() < share]
    poles = random_poles(rng, traits)
    n_channels = rng.integers(1, 9)
    n_rows = rng.integers(600, 1501)
    n_inputs = rng.integers(1, 3) * ("inputs" in traits)
    n_recordings = rng.integers(2, 5) if "recordings" in traits else 1

    def phasors(*shape: int) -> np.ndarray:
        return rng.uniform(0.2, 1, shape) * np.exp(2j * np.pi * rng.random(shape))

    shapes = phasors(len(poles), n_channels)
    gains = phasors(n_inputs, len(poles)) * np.sqrt(-2 * poles.real)
    noise = np.full(n_channels, np.exp(rng.uniform(np.log(0.001), np.log(0.06))))
    if "unequal noise" in traits:
        noise = np.geomspace(0.06, 0.0006, 9)[rng.permutation(9)[:n_channels]]
    colour = rng.uniform(0.5, 0.95) * ("coloured noise" in traits)
    units = 10 ** (rng.uniform(-2, 2, n_channels) * ("units" in traits))

    recordings = []
    for _ in range(n_recordings):
        length = n_rows // n_recordings
        u = rng.standard_normal((length, n_inputs))
        pushes = np.vstack([phasors(len(poles)), u[:-1] @ gains])
        modes = [
            lfilter([1], [1, -np.exp(pole)], push)
            for pole, push in zip(poles, pushes.T, strict=True)
        ]
        y = (np.transpose(modes) @ shapes).real
        hiss = lfilter([1], [1, -colour], rng.standard_normal(y.shape), axis=0)
        y += hiss * np.sqrt(1 - colour**2) * noise * y.std(axis=0)
        X = np.c_[y * units, u]
        if "gaps" in traits:
            X[rng.random(length) < rng.uniform(0.005, 0.07)] = np.nan
        recordings.append(X)
    controls = list(range(n_channels, n_channels + n_inputs)) or None
    return Plant(recordings, controls, poles / DT, traits)


def misses(found: np.ndarray, true: np.ndarray) -> np.ndarray:
    """Return each true eigenvalue's distance to the nearest found, as a share of it."""
    distances = np.abs(np.subtract.outer(true, found)).min(axis=1, initial=np.inf)
    return distances / np.abs(true)


def outcome(seed: int) -> Outcome:
    """Fit one plant with only dt and controls given."""
    plant = random_plant(seed)
    model = HAVOKModel(dt=DT, controls=plant.controls)
    start = time.process_time()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", HavokWarning)
        found = model.fit(plant.recordings).eigenvalues_
    return Outcome(
        plant.traits,
        wrong=bool(misses(found, plant.eigenvalues).max() > 0.05),
        growing=bool((found.real > 0).any()),
        warned=bool(caught),
        seconds=time.process_time() - start,
    )


def table(outcomes: list[Outcome]) -> Iterator[list[Any]]:
    """Yield the counts of all plants, and of those with each trait."""
    for trait in ["all", *TRAITS]:
        some = [each for each in outcomes if trait in ["all", *each.traits]]
        yield [
            trait,
            len(some),
            sum(each.wrong and not each.warned for each in some),
            sum(each.growing and not each.warned for each in some),
            sum(each.warned for each in some),
            sum(each.wrong and each.warned for each in some),
            1e3 * float(np.median([each.seconds for each in some])),
        ]


def main(first: int = 40_000, count: int = 300) -> None:
    """Print the table."""
    outcomes = [outcome(seed) for seed in range(first, first + count)]
    columns = ["silently wrong", "silently growing", "warned", "wrong and warned"]
    print_table(["trait", "plants", *columns, "median ms"], table(outcomes))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
