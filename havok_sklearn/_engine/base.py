"""What all estimators share: all-or-nothing fits and column checks."""

import functools
import inspect
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, cast

from sklearn.base import BaseEstimator, OneToOneFeatureMixin, RegressorMixin
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags
from sklearn.utils.validation import validate_data

from .._core.stored import State, Stored
from .._input import Record
from .._input.frames import column_labels, library_of
from .._numerics.memo import Function


class Estimator(Stored, BaseEstimator):
    """An estimator that takes NaN as a gap, and pickles with a format version."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    @classmethod
    def _migrate(cls, state: State, version: int) -> State:
        """Give the parameters that an older format lacks their defaults."""
        parameters = inspect.signature(cls).parameters
        return {name: each.default for name, each in parameters.items()} | state


def all_or_nothing(fit: Function) -> Function:
    """Make `fit` start from a clean slate, and leave no trace if it raises.

    `fit` must bind new objects to its attributes, not write into the old ones.
    """

    @functools.wraps(fit)
    def guarded(self: Any, *args: Any, **kwargs: Any) -> Any:
        if isinstance(self, RegressorMixin):
            _check_scorer_has_target()
        with restored_on_failure([self]):
            for name in list(vars(self)):
                if name.endswith("_") and not name.startswith("_"):
                    del self.__dict__[name]
            return fit(self, *args, **kwargs)

    return cast(Function, guarded)


@contextmanager
def restored_on_failure(
    objects: Iterable[Any], copy: Callable[[State], State] = dict
) -> Iterator[None]:
    """Give some objects a `copy` of their attributes back, if an exception follows."""
    before = [(vars(each), copy(vars(each))) for each in objects]
    try:
        yield
    except BaseException:
        for attributes, saved in before:
            attributes.clear()
            attributes.update(saved)
        raise


def _check_scorer_has_target() -> None:
    """Refuse a fit by a search that has no y for a scorer that needs one.

    The search would score each candidate NaN, and return the first. It calls the scorer
    without asking the estimator, so only the call stack shows this.
    """
    frames = (frame for frame, _ in traceback.walk_stack(inspect.currentframe()))
    search = next(
        (f.f_locals for f in frames if f.f_code.co_name == "_fit_and_score"), {}
    )
    if "scorer" not in search or search.get("y") is not None:
        return
    scorers = getattr(search["scorer"], "_scorers", {"": search["scorer"]}).values()
    if all(map(_needs_target, scorers)):
        raise ValueError(
            f"The scorer {search['scorer']!r} needs y, but the search was given none. "
            "Leave scoring out, take free_run_scorer or neg_nmae_scorer from "
            "havok_sklearn.metrics, or call fit(X[:-h], X[h:]) for horizon=h."
        )


def _needs_target(scorer: Any) -> bool:
    """Tell whether a scorer has a third argument without a default."""
    third = list(inspect.signature(scorer).parameters.values())[2:3]
    return any(
        p.kind == p.POSITIONAL_OR_KEYWORD and p.default is p.empty for p in third
    )


def check_columns(estimator: Any, data: Any, values: Any, *, reset: bool) -> None:
    """Record or compare ``n_features_in_`` and ``feature_names_in_``.

    `data` is the input as it was given, and `values` the same as a 2-D array.
    """
    is_frame = library_of(data) is not None and len(data.shape) == 2
    fitted = getattr(estimator, "feature_names_in_", None)
    # Without names there is only a number to keep, and scikit-learn takes its time.
    if not is_frame and fitted is None:
        if reset:
            estimator.n_features_in_ = values.shape[1]
        if getattr(estimator, "n_features_in_", None) == values.shape[1]:
            return
    try:
        validate_data(
            estimator, data if is_frame else values, reset=reset, skip_check_array=True
        )
    except ValueError as error:
        if not is_frame or fitted is None:
            raise
        raise ValueError(
            f"{error}\nX has the columns {column_labels(data)}; select those of fit "
            f"with X[{fitted.tolist()}]."
        ) from None


def check_channels(estimator: Any, record: Record, *, reset: bool) -> None:
    """Do `check_columns` for a record, in which a 1-D input is one channel."""
    expected = getattr(estimator, "n_features_in_", 1)
    if record.layout["flat"] and not reset:
        if expected == 1:
            return
        raise ValueError(
            f"X is 1-D, which is one channel, but {type(estimator).__name__} is "
            f"expecting {expected} features. Reshape your data with X.reshape(1, -1) "
            "if it is a single row."
        )
    check_columns(estimator, record.sources[0], record.recordings[0], reset=reset)


def final_step(
    estimator: Any, X: Any = None, *, until: tuple[type, ...] = ()
) -> tuple[Any, Any]:
    """Return the estimator inside searches and Pipelines, and X as it reaches it.

    It goes no deeper than an estimator of one of the types `until`.
    """
    while not isinstance(estimator, until):
        if hasattr(estimator, "best_estimator_"):
            estimator = estimator.best_estimator_
        elif isinstance(estimator, Pipeline):
            if X is not None and len(estimator) > 1:
                # A ForecastPipeline keeps the index, and takes lists of recordings.
                X = getattr(estimator, "_to_last_step", estimator[:-1].transform)(X)
            estimator = estimator[-1]
        else:
            break
    return estimator, X


def input_names(estimator: Any, given: Any) -> Any:
    """Return the input names for ``get_feature_names_out``: given, fitted or made."""
    return OneToOneFeatureMixin.get_feature_names_out(estimator, given)
