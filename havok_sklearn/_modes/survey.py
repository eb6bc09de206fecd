"""One modal analysis for each of many windows or recordings."""

from collections.abc import Mapping, Sequence
from statistics import mode as most_common
from typing import Any

import numpy as np

from .._core.modes import Modes
from .._core.parallel import run_tasks
from .._core.params import check_flag
from .._core.warn import held_warnings, warn
from .._numerics.arrays import IntArray
from .._numerics.modal.linking import Sighting
from ..exceptions import FitWarning
from .identify import identify_modes

# The modes of one part, or why it was refused, and its warnings.
Outcome = tuple[Modes | ValueError, list[Warning]]


def survey(
    parts: Sequence[Any], noun: str, n_jobs: int | None, verbose: bool, **settings: Any
) -> tuple[list[Modes], dict[int, ValueError]]:
    """Return ``identify_modes(part, **settings)`` of the parts, and refusals by number.

    All parts are taken to have the excitation that most of them show. Each kind of
    warning is given once, with the number of parts, which `noun` names.
    """
    show = check_flag("verbose", verbose)

    def run(places: Sequence[int], settings: Mapping[str, Any]) -> list[Outcome]:
        tasks = [(parts[k], settings) for k in places]
        return run_tasks(_identify, tasks, n_jobs, noun.capitalize(), show=show)

    outcomes = dict(enumerate(run(range(len(parts)), settings)))
    kinds = {
        k: modes.excitation
        for k, (modes, _) in outcomes.items()
        if isinstance(modes, Modes) and len(modes)
    }
    if len(set(kinds.values())) > 1:
        usual = most_common(kinds.values())
        odd = [k for k, kind in kinds.items() if kind != usual]
        outcomes |= zip(odd, run(odd, settings | {"excitation": usual}), strict=True)
    _sum_up([held for _, held in outcomes.values()], noun)
    return (
        [each for each, _ in outcomes.values() if isinstance(each, Modes)],
        {k: each for k, (each, _) in outcomes.items() if isinstance(each, ValueError)},
    )


def sighting(modes: Modes) -> Sighting:
    """Return what a mode is recognised by."""
    return Sighting(modes.frequency, modes.shape)


def gather(results: Sequence[Modes], places: IntArray, name: str) -> Any:
    """Return a figure of mode ``places[j, k]`` of each result j, and NaN for -1."""
    return np.array(
        [
            np.insert(getattr(modes, name), len(modes), np.nan, axis=0)[row]
            for modes, row in zip(results, places, strict=True)
        ]
    )


def by_frequency(results: Sequence[Modes], places: IntArray) -> IntArray:
    """Put the columns of `places` in the order of their modes' median frequencies."""
    frequency = gather(results, places, "frequency")
    return places[:, np.argsort([np.nanmedian(track) for track in frequency.T])]


def _identify(part: Any, settings: Mapping[str, Any]) -> Outcome:
    with held_warnings() as held:
        try:
            return identify_modes(part, **settings), held
        except ValueError as error:
            return error, []


def _sum_up(warnings: list[list[Warning]], noun: str) -> None:
    """Warn of faulty input in any part, and of a poor fit in most of them."""
    for category in dict.fromkeys(type(each) for held in warnings for each in held):
        raised = [[w for w in held if type(w) is category] for held in warnings]
        places = [place for place, held in enumerate(raised) if held]
        if category is not FitWarning or 2 * len(places) > len(warnings):
            warn(
                f"In {len(places)} of {len(warnings)} {noun}, first in number "
                f"{places[0]}: {raised[places[0]][0]}",
                category,
            )
