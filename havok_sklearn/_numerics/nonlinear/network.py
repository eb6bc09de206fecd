"""A linear state-space model plus bounded units, and the sensitivities of its runs.

With the inputs ``z = [v, u, 1]`` and the features ``φ = [z, σ(a)]``::

    a = z @ inner + curvature |v|²
    x, w = outer @ φ
    v[t + 1] = w + gain @ x

This is the predictor form. Over a window of measured rows the second line reads the
measured x, which makes it an observer, and in a free run it reads the model's own.
The unit is ``σ(a) = a / √(1 + a²)``. It has the shape of tanh, and unlike tanh it
compiles to vector instructions. It bends across a plane, or with a curvature about a
centre.
"""

from typing import NamedTuple

import numpy as np

from ..arrays import ComplexArray, FloatArray, IntArray
from ..jit import compiled


class Network(NamedTuple):
    """The parameters. A row of data holds the outputs x, and then the controls u."""

    inner: FloatArray
    outer: FloatArray
    gain: FloatArray
    curvature: float = 0.0

    def flat(self) -> FloatArray:
        """Return the three matrices in one vector."""
        return np.concatenate([part.ravel() for part in self[:3]])

    def shaped(self, flat: FloatArray) -> "Network":
        """Return the network of this size whose parameters are `flat`."""
        inner, outer, gain = np.split(
            flat, np.cumsum([self.inner.size, self.outer.size])
        )
        return self._replace(
            inner=inner.reshape(self.inner.shape),
            outer=outer.reshape(self.outer.shape),
            gain=gain.reshape(self.gain.shape),
        )

    def feedback(self, *, free: bool = True) -> FloatArray:
        """Return the map from x and w to x and the next v, with x fed back if free."""
        rank, n_outputs = self.gain.shape
        return np.eye(n_outputs + rank) + free * np.pad(
            self.gain, [(n_outputs, 0), (0, rank)]
        )

    def poles(self) -> ComplexArray:
        """Return the eigenvalues of a free run's linear part."""
        square = (self.feedback() @ self.outer)[-len(self.gain) :, : len(self.gain)]
        return np.linalg.eigvals(square).astype(complex)

    def run(
        self,
        rows: FloatArray,
        n_known: int,
        bound: float = np.inf,
        *,
        traced: bool = False,
    ) -> tuple[FloatArray, FloatArray]:
        """Run from v = 0 over `rows`, of shape (runs, steps, channels).

        Only the outputs of the first `n_known` steps are read. After them, each entry
        of v stays within `bound` of 0. Return the outputs of all steps, the known ones
        as they were, and if `traced` the features.
        """
        # Copies have one layout and are writeable, so one compilation serves all.
        inner, outer, gain, rows = (
            np.array(a, float, order="C") for a in (*self[:3], rows)
        )
        features = np.empty((len(rows) * traced, rows.shape[1], outer.shape[1]))
        _run(inner, outer, gain, self.curvature, rows, n_known, bound, features)
        return rows[..., : gain.shape[1]], features

    def features(self, windows: FloatArray) -> FloatArray:
        """Return φ at the last row of each window of measured rows."""
        return self.run(windows, windows.shape[1], traced=True)[1][:, -1].copy()

    def slopes(self, features: FloatArray, *, free: bool = True) -> FloatArray:
        """Return the derivatives of x and the next v by z, at each φ."""
        direct, by_units = np.hsplit(
            self.feedback(free=free) @ self.outer, [len(self.inner)]
        )
        paths = np.einsum("ih,jh->hij", by_units, self.inner).astype(features.dtype)
        steepness = self._steepness(features)
        slopes = direct.astype(features.dtype) + np.tensordot(steepness, paths, 1)
        if self.curvature:
            v = features[..., np.newaxis, : len(self.gain)]
            by_square = (steepness @ by_units.T)[..., np.newaxis]
            slopes[..., : len(self.gain)] += 2 * self.curvature * by_square * v
        return slopes

    def jacobian(self, rows: FloatArray, n_known: int, places: IntArray) -> FloatArray:
        """Return the derivatives of `run`'s free outputs by some `places` of `flat`.

        The shape is (runs, steps, outputs, places). Single precision halves the time,
        and only shapes a step that the cost then checks.
        """
        outputs, features = self.run(rows, n_known, traced=True)
        (rank, n_outputs), (n_inputs, n_units) = self.gain.shape, self.inner.shape
        # A parameter moves x and v in a fixed direction, times the product of two
        # signals. `pairs` has their columns; the last input is the constant 1.
        signals = np.concatenate(
            [features, self._steepness(features), outputs], axis=2, dtype=np.float32
        )
        (read, unit), (row, feature), (state, output) = (
            np.indices(part.shape).reshape(2, -1) for part in self[:3]
        )
        n_features = n_inputs + n_units
        first = np.r_[n_features + unit, feature, n_features + n_units + output]
        second = np.pad(read, (0, len(first) - len(read)), constant_values=n_inputs - 1)
        pairs = np.array([first[places], second[places]], dtype=np.uint32)
        moves = np.hstack(
            [
                self.outer[:, n_inputs + unit],
                np.eye(len(self.outer))[:, np.r_[row, n_outputs + state]],
            ]
        )[:, places]
        change = np.zeros((len(rows), rank, len(places)), dtype=np.float32)
        for free, part in enumerate(np.split(signals, [n_known], axis=1)):
            # The known rows change nothing, unless the parameters reach the observer.
            if free or moves[n_outputs:].any():
                slopes = self.slopes(part[..., :n_features], free=bool(free))[
                    ..., :rank
                ]
                directions = self.feedback(free=bool(free)) @ moves
                arrays = (
                    np.ascontiguousarray(a, np.float32)
                    for a in (slopes, directions, part)
                )
                jacobian = _propagate(change, pairs, n_outputs * free, *arrays)
        return jacobian

    def _steepness(self, features: FloatArray) -> FloatArray:
        """Return σ' from the values of σ."""
        square = np.abs(1 - features[..., len(self.inner) :] ** 2)
        return square * np.sqrt(square)


@compiled(fastmath={"contract", "reassoc"})
def _run(
    inner: FloatArray,
    outer: FloatArray,
    gain: FloatArray,
    curvature: float,
    rows: FloatArray,
    n_known: int,
    bound: float,
    features: FloatArray,
) -> None:
    """Overwrite the outputs in `rows` after the known steps."""
    rank, n_outputs = gain.shape
    result = np.empty(len(outer))
    for run in range(len(rows)):
        phi = np.zeros(outer.shape[1])
        inputs, units = phi[: len(inner)], phi[len(inner) :]
        inputs[-1], square = 1, 0.0
        for t in range(rows.shape[1]):
            for j in range(rows.shape[2] - n_outputs):
                inputs[rank + j] = rows[run, t, n_outputs + j]
            for k in range(len(units)):
                units[k] = inner[-1, k] + curvature * square
            for j in range(len(inputs) - 1):
                value = inputs[j]
                for k in range(len(units)):
                    units[k] += value * inner[j, k]
            for k in range(len(units)):
                units[k] /= np.sqrt(1 + units[k] * units[k])
            for i in range(len(outer)):
                total = 0.0
                for k in range(len(phi)):
                    total += outer[i, k] * phi[k]
                result[i] = total
            for k in range(len(phi) if len(features) else 0):
                features[run, t, k] = phi[k]
            for j in range(n_outputs if t >= n_known else 0):
                rows[run, t, j] = result[j]
            square = 0.0
            for i in range(rank):
                v = result[n_outputs + i]
                for j in range(n_outputs):
                    v += gain[i, j] * rows[run, t, j]
                inputs[i] = (
                    np.copysign(bound, v) if abs(v) > bound and t >= n_known else v
                )
                square += inputs[i] ** 2


@compiled(fastmath={"contract"})
def _propagate(
    change: FloatArray,
    pairs: IntArray,
    n_outputs: int,
    slopes: FloatArray,
    directions: FloatArray,
    signals: FloatArray,
) -> FloatArray:
    """Carry `change`, the derivative of v, along each run, and return that of x."""
    n_runs, rank, size = change.shape
    jacobian = np.empty((n_runs, signals.shape[1], n_outputs, size), change.dtype)
    carried = np.empty(directions.shape, change.dtype)
    product = np.empty(size, change.dtype)
    for run in range(n_runs):
        state = change[run]
        for t in range(signals.shape[1]):
            for k in range(size):
                product[k] = signals[run, t, pairs[0, k]] * signals[run, t, pairs[1, k]]
            np.dot(slopes[run, t], state, carried)
            # The last `rank` lines are those of v, and the first ones those of x.
            for i in range(-rank, n_outputs):
                line = state[i] if i < 0 else jacobian[run, t, i]
                for k in range(size):
                    line[k] = carried[i, k] + directions[i, k] * product[k]
    return jacobian
