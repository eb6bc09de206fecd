"""One modal analysis for each of many windows or recordings."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .._core.modes import Modes
from .._core.parallel import run_tasks
from .._core.warn import held_warnings, warn
from .._numerics.arrays import IntArray
from .._numerics.modal.linking import Sighting
from ..exceptions import FitWarning
from .identify import identify_modes

# The modes of one part, or why it was refused, and its warnings.
Outcome = tuple[Modes | ValueError, list[Warning]]


def survey(
    parts: Sequence[Any],
    settings: Mapping[str, Any],
    noun: str,
    n_jobs: int | None,
    verbose: bool,
) -> list[Modes | ValueError]:
    """Return ``identify_modes(part, **settings)`` of each part, or its refusal.

    All parts are taken to have the excitation that most of them show. Each kind of
    warning is given once, with the number of parts, which `noun` names.
    """

    def run(places: Sequence[int], settings: Mapping[str, Any]) -> dict[int, Outcome]:
        tasks = [(parts[k], settings) for k in places]
        done = run_tasks(_identify, tasks, n_jobs, noun.capitalize(), show=verbose)
        return dict(zip(places, done, strict=True))

    outcomes = run(range(len(parts)), settings)
    kinds = {
        k: modes.excitation
        for k, (modes, _) in outcomes.items()
        if isinstance(modes, Modes) and len(modes)
    }
    if len(set(kinds.values())) > 1:
        usual = Counter(kinds.values()).most_common(1)[0][0]
        odd = [k for k, kind in kinds.items() if kind != usual]
        outcomes |= run(odd, {**settings, "excitation": usual})
    _sum_up(list(outcomes.values()), noun)
    return [modes for modes, _ in outcomes.values()]


def sighting(modes: Modes) -> Sighting:
    """Return what a mode is recognised by."""
    return Sighting(modes.frequency, modes.shape)


def gather(values: Sequence[Any], places: IntArray) -> Any:
    """Return ``values[j][places[j, k]]`` for all j and k, and NaN for a place of -1."""
    return np.array(
        [
            np.concatenate([each, np.full((1, *each.shape[1:]), np.nan)])[row]
            for each, row in zip(values, places, strict=True)
        ]
    )


def _identify(part: Any, settings: Mapping[str, Any]) -> Outcome:
    with held_warnings() as held:
        try:
            return identify_modes(part, **settings), held
        except ValueError as error:
            return error, []


def _sum_up(outcomes: list[Outcome], noun: str) -> None:
    """Warn of faulty input in any part, and of a poor fit in most of them."""
    firsts: dict[type[Warning], dict[int, Warning]] = {}
    for place, (_, held) in enumerate(outcomes):
        for each in held:
            firsts.setdefault(type(each), {}).setdefault(place, each)
    for category, raised in firsts.items():
        if category is not FitWarning or 2 * len(raised) > len(outcomes):
            place = min(raised)
            warn(
                f"In {len(raised)} of {len(outcomes)} {noun}, first in number "
                f"{place}: {raised[place]}",
                category,
            )
