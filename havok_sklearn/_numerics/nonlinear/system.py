"""A fitted network in measurement units: its runs, its features and its tangents."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import optimize

from ..arrays import FloatArray
from ..baselines import ARX
from ..system import AffineSystem, System
from .network import Network


@dataclass(frozen=True)
class NetworkSystem(System):
    """The `arrays` of a network that reads ``(row - origin) / scale``.

    Its observer finds v over `span` rows. See `Network.run` for the `bound`.
    """

    states: list[int]
    controls: list[int]
    arrays: tuple[Any, ...]
    origin: FloatArray
    scale: FloatArray
    bound: float
    span: int = 1

    @classmethod
    def of(cls, model: ARX) -> Self:
        """Return a plain forecaster as a network whose v is its whole window."""
        taps, width = model.coef.reshape(len(model.coef), -1), model.coef.shape[2]
        newest = np.eye(taps.shape[1], width, width - taps.shape[1])
        outer = np.r_[
            np.c_[taps, model.direct, model.intercept],
            np.c_[
                np.eye(len(newest), k=width),
                newest[:, model.controls],
                np.zeros(len(newest)),
            ],
        ]
        arrays = outer.T[:, :0], outer, newest[:, model.states]
        return cls(
            model.states,
            model.controls,
            arrays,
            np.zeros(width),
            np.ones(width),
            np.inf,
            model.span,
        )

    @property
    def network(self) -> Network:
        """The model in standard deviations."""
        return Network(*self.arrays)

    def run(self, windows: FloatArray, plans: FloatArray) -> FloatArray:
        """Return the states after each window, under the planned controls."""
        rows = np.pad(windows, [(0, 0), (0, plans.shape[1]), (0, 0)])
        rows[:, self.span :, self.controls] = plans
        outputs = self.network.run(self.read(rows), self.span, self.bound)[0]
        return (
            self.origin[self.states] + self.scale[self.states] * outputs[:, self.span :]
        )

    def features(self, x: FloatArray) -> FloatArray:
        """Return φ at each row of a segment, with v from the window before that row."""
        padded = self.read(np.pad(x, [(self.span, 0), (0, 0)], mode="edge"))
        windows = sliding_window_view(padded, self.span + 1, axis=0).swapaxes(1, 2)
        batches = np.array_split(windows, len(x) * self.span // 2**16 + 1)
        return np.vstack([self.network.features(batch) for batch in batches])

    def after(self, history: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return φ at the row after a history, whose last controls are held.

        The second array is the derivative of that row's v by those controls.
        """
        rows = self.read(
            history.take(np.arange(-self.span, 1) + len(history), 0, mode="clip")
        )
        *_, last, following = self.network.run(
            rows[np.newaxis], self.span, traced=True
        )[1][0]
        slopes = self.network.slopes(last, free=False)[
            len(self.states) :, len(self.network.gain) : -1
        ]
        return following, slopes / self.scale[self.controls]

    def at_rest(self, start: FloatArray, row: FloatArray) -> tuple[FloatArray, float]:
        """Return φ at an equilibrium under a row's controls, and how far v still moves.

        It is sought from the coordinates `start`.
        """
        step = (self.network.feedback() @ self.network.outer)[len(self.states) :]

        def features(v: FloatArray) -> FloatArray:
            inputs = np.r_[v, self.read(row)[len(self.states) :], 1]
            a = inputs @ self.network.inner + self.network.curvature * v @ v
            return np.r_[inputs, a / np.hypot(1, a)]

        found = optimize.least_squares(lambda v: step @ features(v) - v, start)
        return features(found.x), np.abs(found.fun).max()

    def tangent(self, features: FloatArray) -> AffineSystem:
        """Return the affine system that touches the model at one φ."""
        network, rank = self.network, len(self.network.gain)
        slopes = network.slopes(features)[:, :-1]
        offsets = (
            network.feedback() @ network.outer @ features
            - slopes @ features[: slopes.shape[1]]
        )
        gains = slopes[:, rank:] / self.scale[self.controls]
        whole = np.c_[
            slopes[:, :rank], gains, offsets - gains @ self.origin[self.controls]
        ]
        x, v = whole[:-rank] * self.scale[self.states, np.newaxis], whole[-rank:]
        return AffineSystem(
            v[:, :rank],
            v[:, rank:-1],
            x[:, :rank],
            x[:, rank:-1],
            v[:, -1],
            x[:, -1] + self.origin[self.states],
        )

    def read(self, rows: FloatArray) -> FloatArray:
        """Return rows as the network reads them: scaled, with the states first."""
        return ((rows - self.origin) / self.scale)[..., self.states + self.controls]
