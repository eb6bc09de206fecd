"""One set of modes from several recordings, which may differ a little.

Real structures change from hit to hit, and a moved sensor shifts their frequencies.
Where the recordings agree, one fit serves them all. Where they don't, each keeps its
own fit, and their modes are matched and averaged with random effects.

References
----------
DerSimonian and Laird (1986). Meta-analysis in clinical trials. Controlled Clinical
Trials 7(3).
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import mode as most_common
from typing import TypeVar

import numpy as np
from scipy import special

from ..arrays import FloatArray
from .estimates import Estimate
from .linking import Reach, Sighting, link
from .noise import FALSE_ALARM

# A roving sensor shifts a frequency by about 1%. It also changes the shapes, so they
# only decide between poles that are about equally near.
_BETWEEN_TESTS = Reach(0.03, 4)

# A mode's estimate in each analysis that shows it, by the number of the analysis.
Matches = dict[int, Estimate]
_Estimate = TypeVar("_Estimate", bound=Estimate)


def gather(estimates: Sequence[Sequence[Estimate]]) -> list[Matches]:
    """Group the estimates of several analyses by mode, the strongest mode first."""
    width = max((len(each.motion) for own in estimates for each in own), default=0)
    sightings = [
        Sighting(
            np.array([each.pole for each in own]),
            np.reshape([each.motion for each in own], (len(own), width)),
        )
        for own in estimates
    ]

    def linked(reach: Reach) -> list[Matches]:
        return [
            {j: estimates[j][k] for j, k in enumerate(places) if k >= 0}
            for places in link(sightings, reach).T
        ]

    modes = linked(_BETWEEN_TESTS)
    # Many modes show how far these recordings differ, and so which can't be one.
    ranges = [np.ptp(np.log(_polar(mode)[0][:, 0])) for mode in _repeated(modes)]
    if len(ranges) > 5:
        reach = min(4 * np.quantile(ranges, 0.75), _BETWEEN_TESTS.pole)
        modes = linked(_BETWEEN_TESTS._replace(pole=reach + 1e-9))
    return sorted(modes, key=lambda mode: -sum(each.energy for each in mode.values()))


def disagree(modes: Sequence[Matches]) -> bool:
    """Tell whether many modes scatter between the fits by more than their errors."""
    verdicts = [
        _heterogeneity(*_polar(mode)).sum()
        > 2 * special.chdtri(2 * len(mode) - 2, FALSE_ALARM)
        for mode in _repeated(modes)
    ]
    return bool(verdicts) and np.mean(verdicts) >= 1 / 3


def pool(mode: Mapping[int, _Estimate]) -> _Estimate:
    """Return the mean of a mode's estimates, with errors that count their scatter."""
    own = list(mode.values())
    values, variances = _polar(mode)
    weights = 1 / variances
    total = weights.sum(axis=0)
    surplus = np.maximum(_heterogeneity(values, variances) - (len(own) - 1), 0)
    effective = np.maximum(total - np.sum(weights**2, axis=0) / total, 1e-9 * total)
    weights = 1 / (variances + surplus / effective * (len(own) > 1))
    radius, angle = np.sum(values * weights, axis=0) / weights.sum(axis=0)
    radius_std, angle_std = np.where(
        np.isnan([each.radius_std for each in own]).all(),
        np.nan,
        weights.sum(axis=0) ** -0.5,
    )
    _, sizes, shapes = np.linalg.svd([each.motion for each in own], full_matrices=False)
    return replace(
        max(own, key=lambda each: each.energy),
        pole=radius * np.exp(1j * angle),
        radius_std=radius_std,
        angle_std=angle_std,
        motion=sizes[0] * shapes[0],
        kind=most_common(each.kind for each in own),
        places={number: each.places[0] for number, each in mode.items()},
    )


def _repeated(modes: Sequence[Matches]) -> list[Matches]:
    """Return the modes that several analyses show, without the tones."""
    return [
        mode
        for mode in modes
        if len(mode) > 1 and most_common(e.kind for e in mode.values()) == "mode"
    ]


def _polar(mode: Mapping[int, Estimate]) -> tuple[FloatArray, FloatArray]:
    """Return the radius and angle of each estimate, and their variances."""
    values = np.array([(abs(e.pole), np.angle(e.pole)) for e in mode.values()])
    errors = np.array([(e.radius_std, e.angle_std) for e in mode.values()])
    return values, np.nan_to_num(errors, nan=1.0) ** 2 + 1e-30


def _heterogeneity(values: FloatArray, variances: FloatArray) -> FloatArray:
    """Return Cochran's Q for each column."""
    mean = np.average(values, axis=0, weights=1 / variances)
    return np.sum((values - mean) ** 2 / variances, axis=0)
