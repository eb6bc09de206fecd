"""Which of the modes of several analyses are the same physical mode."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from ..arrays import ComplexArray, FloatArray, IntArray


class Sighting(NamedTuple):
    """The modes of one analysis: their frequencies or poles, and their shapes."""

    pole: FloatArray | ComplexArray
    shape: ComplexArray


class Reach(NamedTuple):
    """The relative change of a pole, and the loss of MAC, that each make two modes."""

    pole: float
    mac: float


# A monitored structure may lose 40% of its stiffness, a step of 28% in frequency.
OVER_TIME = Reach(0.25, 0.5)
SAME_SHAPE = 0.9  # the modal assurance criterion's usual bar


def mac(first: ComplexArray, second: ComplexArray) -> FloatArray:
    """Return the modal assurance criterion of each row with each other row."""
    powers = [np.sum(abs(each) ** 2, axis=1) + 1e-300 for each in (first, second)]
    return abs(first @ second.conj().T) ** 2 / powers[0][:, None] / powers[1]


def match(
    known: Sighting,
    new: Sighting,
    reach: Reach = OVER_TIME,
    handicap: FloatArray | float = 0.0,
) -> IntArray:
    """Return for each known mode its place among the new ones, or -1.

    Modes at a distance of 1 or more are never one. A damped pole may move by its half
    width, besides its `reach`. The sum of the squared distances is least, so modes that
    have all shifted one way keep their order. `handicap` decides between known modes.
    """
    damping = [abs(np.sin(2 * np.angle(each.pole))) / 2 for each in (known, new)]
    change = abs(np.log(known.pole[:, np.newaxis] / new.pole))
    distance = change / (reach.pole + np.maximum.outer(*damping))
    distance += (1 - mac(known.shape, new.shape)) / reach.mac
    cost = np.where(distance < 1, distance + np.reshape(handicap, (-1, 1)), 1) ** 2
    rows, columns = linear_sum_assignment(cost)
    places = np.full(len(cost), -1)
    places[rows] = np.where(distance[rows, columns] < 1, columns, -1)
    return places


def link(sightings: Sequence[Sighting], reach: Reach = OVER_TIME) -> IntArray:
    """Return for each analysis and each physical mode its place there, or -1.

    Each analysis is matched with all modes as they were last seen. Those seen of late
    go first, as a mode may drift to where another one was.
    """
    poles, shapes = map(np.concatenate, zip(*sightings, strict=True))
    owners = np.repeat(np.arange(len(sightings)), [len(e.pole) for e in sightings])
    latest = np.empty(0, dtype=np.intp)
    rows = []
    for number, new in enumerate(sightings):
        known = Sighting(poles[latest], shapes[latest])
        places = match(known, new, reach, 0.04 * np.log2(number - owners[latest]))
        rows.append(np.append(places, np.setdiff1d(np.arange(len(new.pole)), places)))
        latest = np.resize(latest, len(rows[-1]))
        latest = np.where(rows[-1] < 0, latest, np.sum(owners < number) + rows[-1])
    return np.array(
        [np.append(row, np.full(len(latest) - len(row), -1)) for row in rows]
    )
