"""Independent tasks on any joblib backend, with their warnings and a progress bar."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from joblib import Parallel, delayed, effective_n_jobs
from sklearn import config_context, get_config
from sklearn.utils import gen_batches

from .progress import progress
from .warn import held_warnings, release

_Result = TypeVar("_Result")


def run_tasks(
    function: Callable[..., _Result],
    tasks: Sequence[Sequence[Any]],
    n_jobs: int | None,
    label: str,
    *,
    show: bool,
) -> list[_Result]:
    """Return ``function(*task)`` for each task, and if `show`, draw the progress.

    Each different warning of the tasks is raised once, here. scikit-learn's own
    ``Parallel`` would reset the process's warning filters in each thread.
    """
    calls = [delayed(_run)(function, task, get_config()) for task in tasks]
    outcomes = _one_by_one(calls, n_jobs) if show else Parallel(n_jobs)(calls)
    done = list(progress(outcomes, len(calls), label, show=show))
    release({(str(w), type(w)): w for _, held in done for w in held}.values())
    return [result for result, _ in done]


def _run(
    function: Callable[..., _Result], task: Sequence[Any], config: dict[str, Any]
) -> tuple[_Result, list[Warning]]:
    with config_context(**config), held_warnings() as held:
        return function(*task), held


def _one_by_one(calls: list[Any], n_jobs: int | None) -> Iterator[Any]:
    # Some backends return only whole lists, so each round has a task for each worker.
    with Parallel(n_jobs) as parallel:
        for part in gen_batches(len(calls), effective_n_jobs(n_jobs)):
            yield from parallel(calls[part])
