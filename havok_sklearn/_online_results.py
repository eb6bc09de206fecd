"""What can be read off the online model, each worked out when it is asked for."""

from abc import ABCMeta

import numpy as np
from sklearn.utils.validation import check_is_fitted

from ._model import DynamicalModel, StateSpace
from ._numerics.arrays import ComplexArray, FloatArray
from ._numerics.online.companion import (
    coefficients,
    companion,
    multipliers,
    recent_error,
    state_space,
)
from ._numerics.online.stream import SAMPLES, Fields, Stream
from ._online_stream import y_is_next_state


class OnlineResults(DynamicalModel, metaclass=ABCMeta):
    """The fitted attributes of a stream of X's own pairs, and perhaps of one with y."""

    _own: Fields
    _direct: Fields | None

    @property
    def coef_(self) -> FloatArray:
        """The map from a delay vector, oldest sample first, to the next state or y.

        Its shape is (n_states or n_targets, n_delays * n_channels).
        """
        stream = self._predictor
        slopes = coefficients(stream)[0]
        order = np.argsort(stream.columns[: stream.n_channels])
        return slopes[:, :, order].reshape(len(slopes), -1)

    @property
    def intercept_(self) -> FloatArray:
        """The constant term of each row of `coef_`."""
        return coefficients(self._predictor)[1]

    @property
    def A_(self) -> FloatArray:
        """The companion matrix, which advances the states' delay vector by a row."""
        return companion(coefficients(self._dynamics)[0])[0]

    @property
    def B_(self) -> FloatArray:
        """What the controls' delay vector adds to the step of `A_`."""
        return companion(coefficients(self._dynamics)[0])[1]

    @property
    def eigenvalues_(self) -> ComplexArray:
        """The eigenvalues of `A_` in continuous time (1/s), the least stable first."""
        values = multipliers(coefficients(self._dynamics)[0])
        with np.errstate(divide="ignore"):
            decay = np.log(np.abs(values)) / self.dt_
        return (decay + 1j * (np.angle(values) / self.dt_)).astype(np.complex128)

    @property
    def spectral_radius_(self) -> float:
        """The largest magnitude among the eigenvalues of `A_`; above 1 is unstable."""
        return float(abs(multipliers(coefficients(self._dynamics)[0])[0]))

    @property
    def one_step_error_(self) -> FloatArray:
        """The RMS residual of each row of `coef_` on the newest 64 pairs, in its units.

        It is NaN before the first pair.
        """
        return recent_error(self._predictor)

    @property
    def n_samples_seen_(self) -> int:
        """Rows in the stream so far, gaps included."""
        return int(self._predictor.counts[SAMPLES])

    @property
    def _predictor(self) -> Stream:
        """The stream whose targets `predict` estimates."""
        if "_own" not in self.__dict__:
            check_is_fitted(self)
        return Stream._make(self._direct or self._own)

    @property
    def _dynamics(self) -> Stream:
        """The stream whose targets are the next states."""
        stream = self._predictor
        if not self._direct:
            return stream
        own = Stream._make(self._own)
        return stream if self._horizon == 1 and y_is_next_state(own, stream) else own

    def _state_space(self) -> StateSpace:
        return *state_space(*coefficients(self._dynamics)), self.dt_
