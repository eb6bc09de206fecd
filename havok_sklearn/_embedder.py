"""Time-delay embedding as a transformer."""

from typing import Any, Literal, Self, TypeAlias, get_args

import numpy as np
from sklearn.base import TransformerMixin, clone
from sklearn.utils.validation import check_is_fitted

from ._core.params import check_integer, check_option
from ._core.warn import warn
from ._engine.base import Estimator, all_or_nothing, check_channels, input_names
from ._input import check_plausible, read_record, read_table, require_length
from ._input.frames import frame_like, library_of
from ._numerics.arrays import FloatArray
from ._numerics.hankel.matrix import Hankel, check_width
from ._numerics.hankel.products import window_span, windows
from ._numerics.hankel.svd import HankelSVD
from ._numerics.hankel.warmup import factor_scores, window_factors
from ._numerics.havok.decomposition import Decomposition, ScaledRecord
from ._numerics.linalg import check_memory, one_blas_thread
from .exceptions import InputWarning

Padding: TypeAlias = Literal["estimate", "edge", "nan", "drop"]

# Delay vectors up to this long are completed from their whole covariance.
_FACTORS = 256
# Factors kept beyond those that the covariance resolves.
_UNRESOLVED = 48


class HankelEmbedder(TransformerMixin, Estimator):
    """Replace each row of a time series with its delay vector.

    A delay vector lists the samples of a window oldest first, with the channels side
    by side inside each sample. Row t holds the window that ends at row t.

    Parameters
    ----------
    n_delays : int, default=10
        Samples in a window, the newest included. 1 leaves X as it is.
    lag : int, default=1
        Rows between two samples of a window.
    padding : {"estimate", "edge", "nan", "drop"}, default="estimate"
        What stands for the history that the first rows of a recording, and those after
        a gap, lack. "estimate" is its best linear estimate from the history that they
        have, "edge" repeats the first sample, and "nan" leaves it open. "drop" omits
        those rows and the gaps, which gives the transposed Hankel matrix; it has fewer
        rows than y, so it suits no supervised Pipeline.

    Attributes
    ----------
    n_features_in_ : int
        Channels seen in `fit`.
    feature_names_in_ : ndarray of str
        Their names, if X had any.

    Notes
    -----
    A row with NaN is a gap, and comes out as NaN. A list of recordings comes out as
    one array, recording after recording, so that any estimator can follow.

    Examples
    --------
    >>> from havok_sklearn import HankelEmbedder
    >>> HankelEmbedder(3, padding="edge").fit_transform([1.0, 2.0, 4.0, 8.0])
    array([[1., 1., 1.],
           [1., 1., 2.],
           [1., 2., 4.],
           [2., 4., 8.]])
    """

    def __init__(
        self, n_delays: int = 10, *, lag: int = 1, padding: Padding = "estimate"
    ) -> None:
        self.n_delays = n_delays
        self.lag = lag
        self.padding = padding

    @all_or_nothing
    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the mean and covariance of the windows, which "estimate" needs.

        Parameters
        ----------
        X : array-like of shape (n_samples,) or (n_samples, n_channels), or list
            One recording, or a list of them.
        y : None
            Ignored.

        Returns
        -------
        self
            The fitted embedder.
        """
        self._n_delays = n_delays = check_integer("n_delays", self.n_delays)
        self._lag = check_integer("lag", self.lag)
        self._padding = check_option("padding", self.padding, get_args(Padding))
        # The model that completes short windows; empty where none is needed.
        self._warm_up: dict[str, Any] = {}
        if isinstance(X, ScaledRecord):
            # A model's record, whose SVD the next step needs as well.
            matrix = self._operator(X)
            hankel, self.n_features_in_ = matrix.hankel, X.data.n_channels
            factors, noise = matrix.warm_up_model(matrix.leading(X.n_values))
        else:
            segments = self._segments_to_learn(X)
            if not segments:
                return self
            with one_blas_thread():
                hankel = Hankel(segments, n_delays, self._lag, by_channel=True)
                count = _FACTORS if hankel.width <= 4 * _FACTORS else _FACTORS // 4
                svd = HankelSVD(hankel)
                count = min(count, len(svd.resolved(count).values) + _UNRESOLVED)
                spectrum = svd.leading(count).leading(count)
            # The next step may whiten directions that hold next to nothing, so the
            # padding has to be as smooth as the record.
            factors, noise = window_factors(spectrum, hankel.n_rows, floor=1e-13)
        self._warm_up = {
            "offset": hankel.offset,
            "scale": hankel.scale,
            "mean": hankel.mean,
            "factors": factors,
            "noise": noise,
        }
        return self

    def transform(self, X: Any) -> FloatArray:
        """Return the delay vector of each row.

        Parameters
        ----------
        X : array-like of shape (n_samples,) or (n_samples, n_channels), or list
            One recording, or a list of them.

        Returns
        -------
        ndarray of shape (n_samples, n_delays * n_channels)
            With ``padding="drop"``, only the rows that have a complete window.
        """
        check_is_fitted(self)
        record = read_record(X)
        check_channels(self, record, reset=False)
        width = self._n_delays * record.n_channels
        check_memory(record.n_rows, width)
        if self._padding != "drop":
            return record.as_given(record.map(self._embed, width))
        span = window_span(self._n_delays, self._lag)
        require_length(record, span, f"padding='drop' with n_delays={self._n_delays}")
        complete = [x for x in record.segments if len(x) >= span]
        views = [windows(x, self._n_delays, self._lag) for x in complete]
        vectors = np.concatenate(views).reshape(-1, width)
        if library_of(X) != "pandas" or not self._gives_pandas():
            return vectors
        # set_output would put all of X's index on these fewer rows.
        kept = np.concatenate(
            [np.arange(s.start + span - 1, s.stop) for s in record.spans]
        )
        rows = record.select(np.arange(record.n_given))[kept]
        return frame_like(vectors, X.iloc[rows], None)

    def inverse_transform(self, X: Any) -> FloatArray:
        """Return the series that delay vectors came from.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_delays * n_channels)
            Delay vectors.

        Returns
        -------
        ndarray of shape (n_samples, n_channels)
            The newest sample of each row. With ``padding="drop"``, X is taken as the
            Hankel matrix of one recording, and each sample is the mean of its copies:
            the whole recording, with its dropped rows.
        """
        check_is_fitted(self)
        vectors = read_table(X)
        n_delays, n_channels = self._n_delays, self.n_features_in_
        if vectors.shape[1] != n_delays * n_channels:
            raise ValueError(
                f"X has {vectors.shape[1]} features, but delay vectors of {n_delays} "
                f"samples and {n_channels} channel(s) have {n_delays * n_channels}."
            )
        samples = vectors.reshape(len(vectors), n_delays, n_channels)
        if self._padding != "drop":
            return samples[:, -1].copy()
        total = np.zeros((len(vectors) + (n_delays - 1) * self._lag, n_channels))
        copies = np.zeros((len(total), 1))
        for delay in range(n_delays):
            rows = slice(delay * self._lag, delay * self._lag + len(vectors))
            total[rows] += samples[:, delay]
            copies[rows] += 1
        return total / np.where(copies > 0, copies, np.nan)

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        """Return the names of the output columns, such as ``x0[t-2]`` and ``x0[t]``.

        Parameters
        ----------
        input_features : array-like of str, optional
            The channels' names. By default, those seen in `fit`.

        Returns
        -------
        ndarray of str
            One name for each entry of a delay vector.
        """
        check_is_fitted(self)
        channels = input_names(self, input_features)
        ages = range((self._n_delays - 1) * self._lag, -1, -self._lag)
        names = [
            f"{c}[t-{age}]" if age else f"{c}[t]" for age in ages for c in channels
        ]
        return np.array(names, dtype=object)

    def _operator(self, record: ScaledRecord) -> Decomposition:
        """Return `transform` of the complete windows, without forming the matrix."""
        return record.embedded(self._n_delays, self._lag)

    def _segments_to_learn(self, X: Any) -> list[FloatArray]:
        """Check X, and return its segments if the padding is estimated from them."""
        n_delays, lag = self._n_delays, self._lag
        record = read_record(X)
        check_plausible(record)
        check_width(n_delays, record.n_channels)
        check_channels(self, record, reset=True)
        span = window_span(n_delays, lag)
        needed_by = f"a window with n_delays={n_delays} and lag={lag}"
        longest = max(map(len, record.segments), default=0)
        cut_by_gaps = 1 < longest < span <= max(map(len, record.recordings))
        if self.padding == "estimate" and cut_by_gaps:
            warn(
                f"The gaps of X leave at most {longest} samples in a row, and "
                f"{needed_by} needs {span}. With no complete window to learn "
                "from, the padding repeats the edge.",
                InputWarning,
            )
            return []
        if self.padding in ("estimate", "drop"):
            require_length(record, span, needed_by)
        return record.segments if self.padding == "estimate" and n_delays > 1 else []

    def _gives_pandas(self) -> bool:
        """Tell whether pandas output is set, which scikit-learn has no getter for."""
        probe = clone(self).set_params(n_delays=1, padding="edge")
        return library_of(probe.fit_transform([0.0])) == "pandas"

    def _embed(self, x: FloatArray) -> FloatArray:
        n_delays, lag = self._n_delays, self._lag
        missing = (n_delays - 1) * lag
        left_open = self._padding == "nan" or self._warm_up
        filler = np.full(x.shape[1], np.nan) if left_open else x[0]
        padded = np.vstack([np.tile(filler, (missing, 1)), x])
        vectors = np.array(windows(padded, n_delays, lag), order="C")
        if self._warm_up:
            head = vectors[:missing]
            np.copyto(head, self._estimate(x[:missing]), where=np.isnan(head))
        return vectors.reshape(len(x), -1)

    def _estimate(self, head: FloatArray) -> FloatArray:
        """Return the expected window of each warm-up row."""
        model = self._warm_up
        normalised = (head - model["offset"]) / model["scale"]
        scores = factor_scores(
            normalised, model["mean"], model["factors"], model["noise"], self._lag
        )
        expected = model["mean"] + scores @ model["factors"]
        shape = len(head), self._n_delays, head.shape[1]
        return expected.reshape(shape) * model["scale"] + model["offset"]
