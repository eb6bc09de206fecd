"""An embedder and the steps after it, as a system that the engine can run."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.multioutput import MultiOutputRegressor
from sklearn.utils import get_tags

from .._core.filters import kept_filters
from .._core.stored import Stored
from .._core.warn import held_warnings
from .._embedder import HankelEmbedder
from .._engine.base import final_step
from .._engine.model import DynamicalModel
from .._numerics.arrays import FloatArray
from .._numerics.baselines import ARX
from .._numerics.hankel.matrix import Hankel
from .._numerics.hankel.products import windows
from .._numerics.havok.decomposition import Decomposition, ScaledRecord
from .._numerics.linalg import check_memory
from .._numerics.system import FitData, System
from .._projector import SVDProjector
from .affine import affine_map
from .transforms import N_PROBES, as_columns, undo

# A run ends at this many times the data's size, before a step refuses an overflow.
_DIVERGED = 1e12
# A Hankel matrix of more values reaches an SVDProjector as an operator.
_FORMED = 2**17
_PADDING_BLOCK = 2**10
# Linear steps of more coefficients run faster as they are than as one system.
_MOST_COEFFICIENTS = 2**22


@dataclass(eq=False)
class Chain(Stored, System):
    """The embedder of the columns `embedded`, the transformers, and the `last` step."""

    states: list[int]
    controls: list[int]
    embedded: list[int]
    embedder: HankelEmbedder
    transformers: list[Any]
    last: Any
    window: int  # the rows from the first sample of a delay vector to its last

    @property
    def span(self) -> int:
        """The rows of a full history."""
        return self.window

    def warm_up(self, head: FloatArray) -> FloatArray:
        """Return windows whose missing rows are the embedder's estimate of them."""
        padded = super().warm_up(head).copy()
        if len(head) and self.embedder._padding == "estimate":
            vectors = np.asarray(self.embedder.transform(head[:, self.embedded]))
            samples = vectors.reshape(len(head), -1, len(self.embedded))
            rows, places = np.nonzero(
                ~np.tri(len(head), self.span, dtype=bool)[:, ::-1]
            )
            # With a lag, the rows between a window's samples are in earlier windows.
            age, phase = np.divmod(self.span - 1 - places, self.embedder._lag)
            padded[rows[:, np.newaxis], places[:, np.newaxis], self.embedded] = samples[
                np.clip(rows - phase, 0, self.window - 1),
                np.maximum(samples.shape[1] - 1 - age, 0),
            ]
        return padded

    @kept_filters()
    def features(self, rows: Any) -> Any:
        """Return what the transformers make of some delay vectors."""
        for step in self.transformers:
            rows = step.transform(rows)
        return rows

    def fit_features(self, segments: list[FloatArray], y: FloatArray | None) -> Any:
        """Fit all but the last step, and return the complete windows' features."""
        embedder, steps = self.embedder, self.transformers
        data = FitData(segments, list(range(len(self.embedded))), [])
        # Four blocks of rows serve the padding, and the record has had its warnings.
        excerpt = data.excerpt(4 * (_PADDING_BLOCK + 4 * self.window), n_blocks=4)
        with held_warnings():
            embedder.fit(excerpt.segments)
        n_rows = data.n_windows(self.window)
        width = embedder._n_delays * data.n_channels
        if steps and type(steps[0]) is SVDProjector and n_rows * width > _FORMED:
            matrix = embedder._operator(ScaledRecord(data, steps[0].center))
            rows, steps = _project(matrix, steps[0]), steps[1:]
        else:
            check_memory(n_rows, width)
            views = [windows(x, embedder._n_delays, embedder._lag) for x in segments]
            rows = np.concatenate(views).reshape(-1, width)
        for step in steps:
            rows = step.fit(rows, y).transform(rows)
        return rows

    def _vectors(self, stretches: FloatArray) -> FloatArray:
        """Return the delay vector of each window of rows, as a new table."""
        samples = np.array(stretches[..., :: self.embedder._lag, :], order="C")
        return samples.reshape(-1, self.embedder._n_delays * len(self.embedded))


def _project(matrix: Decomposition, projector: SVDProjector) -> Any:
    """Fit a projector to a Hankel matrix that is not formed, and return its rows."""
    hankel = matrix.hankel
    scale = np.tile(hankel.scale, hankel.n_delays)[:, np.newaxis]
    product = hankel.filter(scale * projector.fit(matrix)._encoder)
    # The next step has to be fitted to a frame if that is what it will be given.
    names = getattr(projector.transform([projector.mean_]), "columns", None)
    return as_columns(np.vstack([*hankel.each_block(product)]), names)


@dataclass(eq=False)
class RegressorChain(Chain):
    """A regressor gives the next states, which are fed back into the window."""

    # Some fitted windows, and the arrays of the `ARX` that linear steps amount to.
    probes: FloatArray = field(init=False)
    linear: dict[str, FloatArray] | None = None

    def fit(self, data: FitData) -> None:
        """Fit the steps to the complete windows, and the states after each."""
        span = self.window
        segments = [x for x in data.segments if len(x) > span]
        y = np.concatenate([x[span:, self.states] for x in segments])
        tags = get_tags(self.last).target_tags
        if len(self.states) == 1 and tags.single_output:
            y = y[:, 0]
        elif not tags.multi_output:
            self.last = MultiOutputRegressor(self.last)
        self.last.fit(self.fit_features([x[:-1] for x in segments], y), y)

        hankel = Hankel(segments, span, center=False)
        picked = hankel.rows(hankel.spread(N_PROBES))
        self.probes = picked.reshape(len(picked), span, -1) * hankel.scale
        small = hankel.width * len(self.states) <= _MOST_COEFFICIENTS
        if small and (found := affine_map(self._next, self._vectors(self.probes))):
            coef = np.zeros((len(self.states), span, data.n_channels))
            samples = coef[:, :: self.embedder._lag]
            samples[:] = found[0].T.reshape(samples.shape)
            direct = np.zeros((len(coef), len(self.controls)))
            self.linear = {"coef": coef, "direct": direct, "intercept": found[1]}

    @property
    def arx(self) -> ARX | None:
        """The model that the steps amount to, if they are linear."""
        return ARX(self.states, self.controls, **self.linear) if self.linear else None

    def run(self, windows: FloatArray, plans: FloatArray) -> FloatArray:
        """Return the states after each window; the steps see all runs at once."""
        if self.arx:
            return self.arx.run(windows, plans)
        n_runs, span, n_channels = windows.shape
        paths = np.full((n_runs, span + plans.shape[1], n_channels), np.nan)
        paths[:, :span], paths[:, span:, self.controls] = windows, plans
        bound = _DIVERGED * max(np.abs(self.probes).max(), np.abs(windows).max())
        for row in range(plans.shape[1]):
            vectors = self._vectors(paths[:, row : row + span])
            alive = np.flatnonzero(np.abs(vectors).max(axis=1) <= bound)
            if len(alive):
                states = self._next(vectors[alive])
                paths[alive[:, np.newaxis], span + row, self.states] = states
        return paths[:, span:, self.states]

    def ignores(self, column: int, near: float, far: float) -> bool:
        """Tell whether the steps answer alike to two levels of a channel."""
        is_column = np.arange(self.probes.shape[2]) == column
        first, second = (
            self._next(self._vectors(np.where(is_column, level, self.probes)))
            for level in (near, far)
        )
        return np.array_equal(first, second)

    @kept_filters()
    def _next(self, vectors: FloatArray) -> FloatArray:
        states = self.last.predict(self.features(vectors))
        return np.asarray(states, dtype=np.float64).reshape(len(vectors), -1)


class ModelChain(Chain):
    """A dynamical model runs on the features, and the steps' inverses give the states.

    Only the states are embedded. The controls join the features as their last columns.
    """

    def fit(self, data: FitData) -> None:
        """Fit the steps to the complete windows."""
        segments = [x for x in data.segments if len(x) >= self.window]
        features = self.fit_features([x[:, self.states] for x in segments], None)
        controls = [x[self.window - 1 :, self.controls] for x in segments]
        if self.controls:
            self.last.set_params(controls=list(range(-len(self.controls), 0)))
        rows = np.hstack([features, np.vstack(controls)])
        self.last.fit(np.split(rows, np.cumsum([len(u) for u in controls])[:-1]))

    @property
    def span(self) -> int:
        """The rows that give the model a full history of features."""
        return self.window + self._inner.span - 1

    def run(self, windows: FloatArray, plans: FloatArray) -> FloatArray:
        """Return the states after each window, from the model's own run."""
        return self._decode(self._inner.run(self._encode(windows), plans))

    def predict(self, x: FloatArray, horizon: int) -> FloatArray:
        """Return for each row the states `horizon` rows later."""
        rows = self._encode(self.warm_up(x[: self.window])[:, -self.window :])[:, 0]
        if len(x) > self.window:
            rows = np.vstack([rows, self._encode(x[np.newaxis, 1:])[0]])
        return self._decode(self._inner.predict(rows, horizon))

    @property
    def _inner(self) -> System:
        return final_step(self.last, until=(DynamicalModel,))[0]._system

    def _encode(self, stretches: FloatArray) -> FloatArray:
        """Return the model's rows for the complete windows of some stretches."""
        views = sliding_window_view(stretches[..., self.states], self.window, axis=1)
        features = np.asarray(self.features(self._vectors(views.mT)))
        controls = stretches[:, self.window - 1 :, self.controls]
        return np.dstack([features.reshape(*controls.shape[:2], -1), controls])

    def _decode(self, features: FloatArray) -> FloatArray:
        """Return the newest sample of the windows that have some features."""
        return undo(self.transformers, features, len(self.states))
