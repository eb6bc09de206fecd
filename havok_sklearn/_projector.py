"""The truncated SVD as a transformer."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.base import TransformerMixin
from sklearn.utils.validation import check_is_fitted

from ._core.params import Rank, check_flag, check_rank
from ._core.warn import warn
from ._engine.base import Estimator, all_or_nothing, check_columns, input_names
from ._input import read_table
from ._numerics.arrays import FloatArray
from ._numerics.hankel.rank import apply_rule, exact_rank, plateau_rank, rounding_level
from ._numerics.hankel.svd import Spectrum, dense_spectrum
from ._numerics.havok.decomposition import Coordinates, Decomposition
from ._numerics.havok.order import order_of
from ._numerics.havok.windows import MOST_RANK
from ._numerics.linalg import power_of_two, triangular_factor
from .exceptions import FitWarning

_BLOCK = 2048


class SVDProjector(TransformerMixin, Estimator):
    """Project rows onto their leading singular vectors.

    After a :class:`HankelEmbedder`, this gives the coordinates V of HAVOK. Unlike an
    eigendecomposition of the covariance, it resolves singular values down to rounding
    error, where the modes of finely sampled records lie.

    Parameters
    ----------
    rank : int, float or {"auto", "elbow", "gavish-donoho"}, default="auto"
        The coordinates to keep: their number, the share of the energy that they hold,
        or a rule. "auto" keeps what stands out from the noise of a Hankel matrix;
        "elbow" stops at the kink of the logarithmic singular values; "gavish-donoho"
        is the hard threshold that assumes independent noise.
    center : bool, default=True
        Whether to subtract each column's mean first.
    whiten : bool, default=True
        Whether to scale the coordinates to unit variance.

    Attributes
    ----------
    components_ : ndarray of shape (rank, n_features)
        The singular vectors, signed so that the last large entry of each is positive.
    singular_values_ : ndarray
        All singular values, falling; the first `rank_` are kept.
    rank_ : int
        The number of coordinates.
    mean_ : ndarray of shape (n_features,)
        What is subtracted from each row; zero unless `center`.
    n_features_in_ : int
        Columns seen in `fit`.
    feature_names_in_ : ndarray of str
        Their names, if X had any.

    Examples
    --------
    Two tones have rank 4.

    >>> import numpy as np
    >>> from havok_sklearn import HankelEmbedder, SVDProjector
    >>> t = np.arange(500)
    >>> x = np.sin(0.2 * t) + np.sin(0.7 * t)
    >>> SVDProjector().fit(HankelEmbedder(30, padding="drop").fit_transform(x)).rank_
    4
    """

    def __init__(
        self,
        rank: Rank = "auto",
        *,
        center: bool = True,
        whiten: bool = True,
    ) -> None:
        self.rank = rank
        self.center = center
        self.whiten = whiten

    @all_or_nothing
    def fit(self, X: Any, y: Any = None) -> Self:
        """Compute the SVD of the rows that have no NaN.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows, usually delay vectors.
        y : None
            Ignored.

        Returns
        -------
        self
            The fitted projector.
        """
        center = check_flag("center", self.center)
        whiten = check_flag("whiten", self.whiten)
        if isinstance(X, Decomposition):
            return self._fit_operator(X, whiten)
        rank = check_rank(self.rank)
        table = read_table(X)
        gaps = np.isnan(table).any(axis=1)
        rows = table[~gaps] if gaps.any() else table
        _check_size(rank, len(rows), rows.shape[1], center)
        check_columns(self, X, table, reset=True)

        spectrum, mean, scale = _decompose(rows, center)
        peak = max(rows.max(), -rows.min()) / scale
        rounding = rounding_level(rows, slice(None), peak, rows.size)
        rank = _choose_rank(
            rank, spectrum, rounding, lambda: float(np.median(spectrum.values))
        )

        vectors, values = spectrum.vectors[:rank], spectrum.values * scale
        spreads = values[:rank] / np.sqrt(len(rows)) if whiten else np.ones(rank)
        # A direction without any variance can't be whitened, and maps to zero.
        null = whiten & (spectrum.values[:rank] <= 1e-16 * spectrum.values[0])
        self._encoder = vectors.T / np.where(null, np.inf, spreads)
        self._decoder = vectors * spreads[:, np.newaxis]
        self.singular_values_, self.mean_, self.rank_ = values, mean, rank
        self.components_ = vectors.copy()
        return self

    def transform(self, X: Any) -> FloatArray:
        """Return the coordinates of each row; a row with NaN gives NaN.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples, rank)
            The coordinates.
        """
        check_is_fitted(self)
        table = read_table(X)
        check_columns(self, X, table, reset=False)
        parts = np.array_split(table, -(-len(table) // _BLOCK))
        return np.vstack([(part - self.mean_) @ self._encoder for part in parts])

    def inverse_transform(self, X: Any) -> FloatArray:
        """Return the rows that have the given coordinates.

        Parameters
        ----------
        X : array-like of shape (n_samples, rank)
            The coordinates.

        Returns
        -------
        ndarray of shape (n_samples, n_features)
            The rows, in their original units.
        """
        check_is_fitted(self)
        coordinates = read_table(X)
        if coordinates.shape[1] != self.rank_:
            raise ValueError(
                f"X has {coordinates.shape[1]} features, but the projector has "
                f"{self.rank_} coordinates."
            )
        return coordinates @ self._decoder + self.mean_

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        """Return the names of the coordinates: ``v1``, ``v2`` and so on.

        Parameters
        ----------
        input_features : array-like of str, optional
            Only checked against the names seen in `fit`.

        Returns
        -------
        ndarray of str
            One name for each coordinate.
        """
        check_is_fitted(self)
        input_names(self, input_features)
        return np.array(coordinate_names(range(self.rank_)), dtype=object)

    def _coordinates(self, matrix: Decomposition) -> Coordinates:
        """Return `transform` of the fitted operator, whitened, as an operator."""
        rank = self.rank_
        return matrix.coordinates(
            matrix.leading(rank), rank, order_of(matrix, rank).n_alive
        )

    def _fit_operator(self, matrix: Decomposition, whiten: bool) -> Self:
        """Do `fit` for a Hankel matrix that is not formed, and is centred already."""
        hankel = matrix.hankel
        # A model of a constant has no coordinates.
        rank = self.rank and check_rank(self.rank)
        if not isinstance(rank, int):
            rank = _choose_rank(
                rank, matrix.leading(MOST_RANK), matrix.rounding, matrix.median
            )
        if rank > matrix.leading(rank).size:
            _check_size(rank, hankel.n_rows, hankel.width, hankel.center)
        self.rank_ = rank
        spectrum, found = matrix.leading(rank), self._coordinates(matrix)
        offset, scale = np.tile([hankel.offset, hankel.scale], hankel.n_delays)
        self.n_features_in_, self.mean_ = hankel.width, offset + scale * hankel.mean
        self.singular_values_ = spectrum.values * hankel.scale[matrix.states].max()
        lengths = np.linalg.norm(found.decoder, axis=1, keepdims=True)
        self.components_ = found.decoder / np.where(lengths > 0, lengths, 1.0)
        spreads = self.singular_values_[: self.rank_] / np.sqrt(hankel.n_rows)
        sizes = np.ones(self.rank_) if whiten else np.maximum(spreads, 1e-300)
        self._encoder = found.encoder / scale[:, np.newaxis] * sizes
        self._decoder = found.decoder * scale / sizes[:, np.newaxis]
        return self


def coordinate_names(places: range) -> list[str]:
    """Return the names of some coordinates, which the papers count from 1."""
    return [f"v{place + 1}" for place in places]


def _check_size(rank: Rank, n_rows: int, width: int, center: bool) -> None:
    count = rank if isinstance(rank, int) else 1
    if count > width:
        raise ValueError(
            f"rank={rank} exceeds the {width} feature(s) of X (after a HankelEmbedder, "
            "n_delays × channels)."
        )
    if n_rows < count + center:
        raise ValueError(
            f"X is too short: it has {n_rows} sample(s) without NaN, but rank={rank!r} "
            f"needs at least {count + center} samples."
        )


def _decompose(rows: FloatArray, center: bool) -> tuple[Spectrum, FloatArray, float]:
    """Return the spectrum of ``(rows - mean) / scale``, the mean and the scale."""
    n_rows, width = rows.shape
    parts = np.array_split(rows, -(-n_rows // _BLOCK))
    mean = np.zeros(width)
    # The second round recovers what a large offset cost the first.
    for _ in range(2 * center):
        mean = mean + sum((part - mean).sum(axis=0) for part in parts) / n_rows
    scale = float(power_of_two(max(np.abs(part - mean).max() for part in parts)))
    blocks = ((part - mean) / scale for part in parts)
    root = triangular_factor(blocks, width) if n_rows > width else np.vstack([*blocks])
    return dense_spectrum(root, n_rows, min(n_rows - center, width)), mean, scale


def _choose_rank(
    rank: Rank, spectrum: Spectrum, rounding: float, median: Callable[[], float]
) -> int:
    if isinstance(rank, int):
        exact = exact_rank(spectrum, rounding)
        if exact is not None and exact < rank:
            warn(
                f"rank={rank} is above the rank of X, which is {exact}: the other "
                "coordinates are rounding error.",
                FitWarning,
            )
        return rank
    if rank == "auto":
        found = plateau_rank(spectrum, rounding)
    else:
        found = apply_rule(rank, lambda count: spectrum, median)
    if not found and (spectrum.size > 1 or not spectrum.energy):
        warn(
            f"There are no dynamics to find: by rank={rank!r}, X is constant or white "
            "noise. One coordinate is kept; give an integer rank for more.",
            FitWarning,
        )
    return max(found, 1)
