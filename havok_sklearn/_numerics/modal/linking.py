"""Which of the modes of several analyses are the same physical mode."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from ..arrays import ComplexArray, FloatArray, IntArray
from .clusters import likeness

# Modes further apart than this are never one. It allows a step of 28% in frequency,
# which is a loss of 40% of the stiffness, but no orthogonal shapes.
REACH = 0.25


class Sighting(NamedTuple):
    """The modes of one analysis: their frequencies, and a shape in each row."""

    frequency: FloatArray
    shape: ComplexArray


def distances(a: Sighting, b: Sighting) -> FloatArray:
    """Return the relative change in frequency plus half of 1 − MAC, for each pair."""
    unlike = 1 - likeness(a.shape, b.shape)
    return abs(np.log(a.frequency[:, np.newaxis] / b.frequency)) + unlike / 2


def match(known: Sighting, new: Sighting) -> IntArray:
    """Return for each known mode its place among the new ones, or -1."""
    cost = np.minimum(distances(known, new), REACH)
    rows, columns = linear_sum_assignment(cost)
    places = np.full(len(cost), -1)
    places[rows] = np.where(cost[rows, columns] < REACH, columns, -1)
    return places


def link(sightings: Sequence[Sighting]) -> IntArray:
    """Return for each analysis and each physical mode its place there, or -1.

    This is single-linkage clustering, under the constraint that two modes which were
    once seen together are never joined.
    """
    counts = [len(each.frequency) for each in sightings]
    starts = np.cumsum([0, *counts])
    owner = np.repeat(np.arange(len(sightings)), counts)
    pairs = []
    # Gaps that grow by a factor bridge any absence, without comparing all with all.
    for gap in np.unique(np.geomspace(1, len(sightings), 24).astype(int)):
        for j in range(len(sightings) - gap):
            cost = distances(sightings[j], sightings[j + gap])
            # Neighbours go first, as a mode may drift to where another one was.
            pairs += [
                (cost[a, b] + 0.01 * np.log2(gap), starts[j] + a, starts[j + gap] + b)
                for a, b in np.argwhere(cost < REACH)
            ]
    group = np.arange(len(owner))
    members = [{int(analysis): mode} for mode, analysis in enumerate(owner)]
    for _, a, b in sorted(pairs):
        small, large = sorted(group[[a, b]], key=lambda each: len(members[each]))
        if members[small].keys().isdisjoint(members[large].keys()):
            group[list(members[small].values())] = large
            members[large] |= members[small]
    places = np.full((len(sightings), len(np.unique(group))), -1)
    places[owner, np.unique(group, return_inverse=True)[1]] = (
        np.arange(len(owner)) - starts[owner]
    )
    return places
