"""One set of modes from several recordings, which may differ a little.

Real structures change from hit to hit, and a moved sensor shifts their frequencies.
Where the recordings agree, one fit serves them all. Where they don't, each keeps its
own fit, and their modes are matched and averaged with random effects.

References
----------
DerSimonian and Laird (1986). Meta-analysis in clinical trials. Controlled Clinical
Trials 7(3).
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special
from scipy.optimize import linear_sum_assignment

from ..arrays import ComplexArray, FloatArray
from .clusters import SHIFT, likeness
from .estimates import Estimate
from .noise import FALSE_ALARM

# A mode's estimate in each fit that shows it, by the fit's number.
Matches = dict[int, Estimate]


class Pooled(NamedTuple):
    """A mode over all fits; the fields are those of `Estimate`."""

    matches: Matches
    pole: complex
    radius_std: float
    angle_std: float
    motion: ComplexArray


def match(estimates: Sequence[Sequence[Estimate]]) -> list[Matches]:
    """Group the estimates of several fits by mode, the strongest mode first."""
    modes: list[Matches] = []
    for number, own in enumerate(estimates):
        taken = _pairs([_typical(mode) for mode in modes], own)
        for k, each in enumerate(own):
            if k in taken:
                modes[taken[k]][number] = each
            else:
                modes.append({number: each})
    return sorted(modes, key=lambda mode: -sum(each.energy for each in mode.values()))


def disagree(modes: Sequence[Matches]) -> bool:
    """Tell whether many modes scatter between the fits by more than their errors."""
    verdicts = []
    for mode in modes:
        if len(mode) > 1:
            values, variances = _polar(mode)
            bar = special.chdtri(2 * len(mode) - 2, FALSE_ALARM)
            verdicts.append(_heterogeneity(values, variances).sum() > 2 * bar)
    return bool(verdicts) and np.mean(verdicts) >= 1 / 3


def pool(mode: Matches) -> Pooled:
    """Return the mean of a mode's estimates, with errors that count their scatter."""
    own = list(mode.values())
    values, variances = _polar(mode)
    variances += np.array([e.wobble / np.array([1, abs(e.pole)]) for e in own]) ** 2
    weights = 1 / variances
    total = weights.sum(axis=0)
    surplus = np.maximum(_heterogeneity(values, variances) - (len(own) - 1), 0)
    effective = np.maximum(total - np.sum(weights**2, axis=0) / total, 1e-9 * total)
    weights = 1 / (variances + surplus / effective * (len(own) > 1))
    radius, angle = np.sum(values * weights, axis=0) / weights.sum(axis=0)
    radius_std, angle_std = np.where(
        np.isnan(own[0].radius_std), np.nan, weights.sum(axis=0) ** -0.5
    )
    _, sizes, shapes = np.linalg.svd([each.motion for each in own], full_matrices=False)
    return Pooled(
        mode, radius * np.exp(1j * angle), radius_std, angle_std, sizes[0] * shapes[0]
    )


def _typical(mode: Matches) -> Estimate:
    """Return the estimate of the median frequency."""
    return sorted(mode.values(), key=lambda each: each.pole.imag)[len(mode) // 2]


def _polar(mode: Matches) -> tuple[FloatArray, FloatArray]:
    """Return the radius and angle of each estimate, and their variances."""
    values = np.array([(abs(e.pole), np.angle(e.pole)) for e in mode.values()])
    errors = np.array([(e.radius_std, e.angle_std) for e in mode.values()])
    return values, np.nan_to_num(errors, nan=1.0) ** 2 + 1e-30


def _heterogeneity(values: FloatArray, variances: FloatArray) -> FloatArray:
    """Return Cochran's Q for each column."""
    mean = np.average(values, axis=0, weights=1 / variances)
    return np.sum((values - mean) ** 2 / variances, axis=0)


def _pairs(known: Sequence[Estimate], new: Sequence[Estimate]) -> dict[int, int]:
    """Return, for each new estimate that continues a known mode, the mode's number."""
    if not known or not new:
        return {}
    old_poles, new_poles = (np.array([e.pole for e in each]) for each in (known, new))
    old_errors, new_errors = (
        np.array([e.radius_std / abs(e.pole) for e in each]) for each in (known, new)
    )
    ratio = np.log(new_poles[:, None] / old_poles)
    blur = np.hypot(new_errors[:, None], old_errors)
    blur += (
        np.minimum(
            abs(np.cos(np.angle(new_poles)))[:, None], abs(np.cos(np.angle(old_poles)))
        )
        / 4
    )
    old_shapes, new_shapes = (
        np.array([e.motion for e in each]) for each in (known, new)
    )
    unlike = 1 - likeness(new_shapes, old_shapes)
    # The first pass learns how far this recording's modes lie from the others.
    shift, scatter = 0.0, SHIFT / 4
    for _ in range(2):
        cost = abs(ratio - shift) ** 2 / (blur**2 + scatter**2) + 4 * unlike
        rows, columns = linear_sum_assignment(np.minimum(cost, 20))
        kept = cost[rows, columns] < 20
        if kept.sum() < 6:
            break
        offsets = ratio[rows, columns][kept].real
        shift = np.median(offsets)
        scatter = min(3 * np.median(abs(offsets - shift)) + abs(shift) / 2, SHIFT / 4)
    return dict(zip(rows[kept].tolist(), columns[kept].tolist(), strict=True))
