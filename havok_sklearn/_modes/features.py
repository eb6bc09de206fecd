"""Modes as the features of whole recordings."""

from typing import Any, Literal, Self

import numpy as np
from sklearn.base import TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._core.extras import import_extra
from .._core.modes import Excitation, Modes
from .._core.params import Auto, check_n_modes
from .._core.warn import held_warnings, warn
from .._engine.base import Estimator, all_or_nothing, check_channels, input_names
from .._input import read_record
from .._numerics.arrays import IntArray
from .._numerics.modal.linking import Sighting, link, match
from ..exceptions import FitWarning
from .survey import by_frequency, gather, sighting, survey

_FIGURES = "frequency", "damping_ratio", "amplitude"


class ModalFeatures(TransformerMixin, Estimator):
    """Turn each recording into one row: its modes' frequency, damping and amplitude.

    `fit` finds the modes that at least half of the recordings show. `transform` runs
    :func:`identify_modes` on each recording, and recognises those modes by frequency
    and shape. Any classifier or outlier detector can follow.

    Parameters
    ----------
    n_modes : int or "auto", default="auto"
        "auto" keeps all of those modes, and a number keeps the strongest.
    dt, controls, band, excitation
        As for :func:`identify_modes`.
    n_jobs : int, default=None
        Recordings to analyse at once.
    verbose : bool, default=False
        Whether to show a progress bar.

    Attributes
    ----------
    n_modes_ : int
        The number of modes. A row has three times as many features.
    frequency_, damping_ratio_, amplitude_ : ndarray of shape (n_modes,)
        Each mode's medians over the recordings of `fit`, by rising frequency.
    shape_ : complex ndarray of shape (n_modes, n_channels)
        Its shape in the recording where its frequency is the median.
    support_ : ndarray of shape (n_modes,)
        The share of the recordings that show it.
    excitation_ : {"free", "measured", "ambient"}
        How the recordings are analysed.
    n_features_in_ : int
        Channels seen in `fit`.
    feature_names_in_ : ndarray of str
        Their names, if the recordings had any.

    Notes
    -----
    A mode that a recording doesn't show gets the amplitude 0, and the frequency and
    damping of `fit`, since few classifiers take NaN.

    Examples
    --------
    >>> from havok_sklearn import ModalFeatures
    >>> from havok_sklearn.datasets import make_shear_frame
    >>> recordings = [
    ...     make_shear_frame(5000, n_storeys=2, stiffness=k, random_state=k).data
    ...     for k in (2000, 1950, 1700)
    ... ]
    >>> features = ModalFeatures(dt=0.02, excitation="ambient")
    >>> features.fit_transform(recordings)[:, :2].round(1)
    array([[ 4.4, 11.5],
           [ 4.3, 11.4],
           [ 4.1, 10.6]])
    """

    def __init__(
        self,
        n_modes: int | Auto = "auto",
        *,
        dt: float | None = None,
        controls: Any = None,
        band: tuple[float, float] | None = None,
        excitation: Excitation | Literal["auto"] = "auto",
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_modes = n_modes
        self.dt = dt
        self.controls = controls
        self.band = band
        self.excitation = excitation
        self.n_jobs = n_jobs
        self.verbose = verbose

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.three_d_array = True
        return tags

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the modes that the recordings share.

        Parameters
        ----------
        X : list of array-like, or array of shape (n_recordings, n_samples, n_channels)
            The recordings, in each of which rows are time. Their lengths may differ. A
            pandas panel, with a MultiIndex, gives a frame with a row for each key.
        y : None
            Ignored.

        Returns
        -------
        self
            The fitted transformer.
        """
        self._fit(X)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Do `fit` and `transform`, with one analysis of each recording.

        Parameters
        ----------
        X : list of array-like, or array of shape (n_recordings, n_samples, n_channels)
            The recordings.
        y : None
            Ignored.

        Returns
        -------
        ndarray of shape (n_recordings, 3 * n_modes)
            As from `transform`.
        """
        return self._features(X, self._fit(X))

    def transform(self, X: Any) -> Any:
        """Return a row of features for each recording.

        Parameters
        ----------
        X : list of array-like, or array of shape (n_recordings, n_samples, n_channels)
            The recordings.

        Returns
        -------
        ndarray of shape (n_recordings, 3 * n_modes)
            The modes' frequencies, then their damping ratios, then their amplitudes.

        Warns
        -----
        FitWarning
            If a recording lacks a mode that all those of `fit` had.
        """
        check_is_fitted(self)
        return self._features(X, self._identify(X, self.excitation_, reset=False))

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        """Return the names of the features: ``frequency_0`` and so on.

        Parameters
        ----------
        input_features : array-like of str, optional
            Only checked against the channels of `fit`.

        Returns
        -------
        ndarray of str
            One name for each column of `transform`.
        """
        check_is_fitted(self)
        input_names(self, input_features)
        names = [f"{name}_{k}" for name in _FIGURES for k in range(self.n_modes_)]
        return np.array(names, dtype=object)

    @all_or_nothing
    def _fit(self, X: Any) -> list[Modes]:
        """Learn the shared modes, and return those of each recording."""
        n_modes = check_n_modes(self.n_modes)
        results = self._identify(X, self.excitation, reset=True)
        places = link([sighting(each) for each in results])
        places = places[:, np.mean(places >= 0, axis=0) >= 0.5]
        if not places.size:
            raise ValueError(
                f"No mode shows in half of the {len(results)} recordings, so there are "
                "no features. Look at one of them with identify_modes."
            )
        amplitude = np.nanmedian(gather(results, places, "amplitude"), axis=0)
        kept = np.argsort(-amplitude)[: None if n_modes == "auto" else n_modes]
        if n_modes != "auto" and len(kept) < n_modes:
            warn(
                f"n_modes={n_modes}, but only {len(kept)} show in half of the "
                "recordings. The features are those of these.",
                FitWarning,
            )
        places = by_frequency(results, places[:, kept])
        figures = [gather(results, places, name) for name in _FIGURES]
        self.n_modes_ = len(kept)
        self.frequency_, self.damping_ratio_, self.amplitude_ = np.nanmedian(figures, 1)
        central = np.nanargmin(abs(figures[0] - self.frequency_), axis=0)
        self.shape_ = gather(results, places, "shape")[central, range(len(kept))]
        self.support_ = np.mean(self._places(results) >= 0, axis=0)
        self.excitation_ = max(results, key=len).excitation
        return results

    def _identify(self, X: Any, excitation: str | None, *, reset: bool) -> list[Modes]:
        """Check the recordings, and return the modes of each."""
        recordings = _as_recordings(X)
        for number, recording in enumerate(recordings):
            record = read_record(recording, name=f"X[{number}]", timed=False)
            check_channels(self, record, reset=reset and not number)
        results, refusals = survey(
            recordings,
            "recordings",
            self.n_jobs,
            self.verbose,
            dt=self.dt,
            controls=self.controls,
            band=self.band,
            excitation=excitation,
        )
        if refusals:
            number, error = min(refusals.items())
            raise type(error)(f"In recording {number}: {error}") from error
        return results

    def _places(self, results: list[Modes]) -> IntArray:
        """Return where each fitted mode is among those of each recording, or -1."""
        known = Sighting(self.frequency_, self.shape_)
        return np.array([match(known, sighting(each)) for each in results])

    def _features(self, X: Any, results: list[Modes]) -> Any:
        """Return a row for the modes of each recording of X."""
        places = self._places(results)
        lacking, modes = np.nonzero((places < 0) & (self.support_ == 1))
        if len(lacking):
            warn(
                f"{len(set(lacking))} recording(s) lack a mode that all those of fit "
                f"had: first number {lacking[0]}, at {self.frequency_[modes[0]]:.4g} "
                "Hz. It gets the amplitude 0, and the frequency and damping of fit.",
                FitWarning,
            )
        usual = self.frequency_, self.damping_ratio_, 0.0
        rows = np.hstack(
            [
                np.where(places < 0, default, gather(results, places, name))
                for name, default in zip(_FIGURES, usual, strict=True)
            ]
        )
        if not _is_panel(X):
            return rows
        # A panel gets a frame with its keys: ``set_output`` would use all its rows.
        pandas = import_extra("pandas", "ModalFeatures")
        keys = X.index.droplevel(-1).unique()
        return pandas.DataFrame(rows, keys, self.get_feature_names_out())


def _is_panel(X: Any) -> bool:
    """Tell a pandas object whose index numbers the recordings as well as their rows."""
    return bool(getattr(getattr(X, "index", None), "nlevels", 1) > 1)


def _as_recordings(X: Any) -> list[Any]:
    """Return the recordings of a list, or those along the first axis of an array."""
    if _is_panel(X):
        with held_warnings():  # each recording is read again
            return read_record(X).sources
    shape: tuple[int, ...] = getattr(X, "shape", ())
    # A table is recordings × time only where it can't be time × channels.
    if len(shape) == 2 and shape[1] > max(shape[0], 16):
        return list(np.asarray(X))
    listed = list(X) if np.iterable(X) and len(shape) != 2 else []
    if not listed or not np.ndim(listed[0]):
        given = f"the shape {shape}" if shape else f"{X!r:.40}"
        raise ValueError(
            f"ModalFeatures needs a list of recordings, got {given}. Pass [X] for one "
            "recording, or cut a long one into parts."
        )
    return listed
