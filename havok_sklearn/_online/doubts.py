"""The online model's warnings. A loop would repeat them, so each is given once."""

from .._core.warn import warn
from .._numerics.online.stream import Stream, n_pairs
from ..exceptions import ForecastWarning, InputWarning


class Doubts:
    """Warns of what casts doubt on a result, once for each method and cause."""

    def __init__(self) -> None:
        self._given: set[str] = set()

    @property
    def controls_reported(self) -> bool:
        """Whether `unidentified` has warned."""
        return "controls" in self._given

    def check(self, method: str, stream: Stream, diverges: bool = False) -> bool:
        """Warn of a model that is too young, or else diverges; tell if it is young."""
        count = n_pairs(stream)
        needed = stream.first if stream.one else stream.first - 1
        young = count + stream.prior_pairs < needed
        if young:
            self._once(
                f"{method} is young",
                f"{method} uses a model of only {count} pair(s) for {needed} "
                "coefficients of each target. Give it more samples, a longer window or "
                "fewer delays.",
            )
        elif diverges:
            self._once(
                f"{method} diverges",
                f"The result of {method} diverges: see spectral_radius_. Unless the "
                "plant is unstable, try another alpha, n_delays or window, or "
                "feedthrough=True for an accelerometer.",
            )
        return young

    def short_history(self, method: str, n_rows: int, n_delays: int) -> None:
        """Warn that `method` had too few rows to start from."""
        self._once(
            f"{method} lacks history",
            f"{method} starts from a short history: {n_rows} row(s) since the start or "
            f"the last gap, for n_delays={n_delays}. That is much less accurate. Wait "
            "for more rows, or fill a short gap in X.",
        )

    def unidentified(self, names: list[str]) -> None:
        """Warn a controller that the effect of some controls is not known."""
        self._once(
            "controls",
            f"The window does not identify the effect of the controls {names}: they "
            "vary too little on their own, as under feedback at a setpoint. Forecasts "
            "hold for the loop as it ran, but not for other plans. Add dither, or fit "
            "an excited record with prior_weight=0.1. If the controls act on their own "
            "row, set feedthrough=True. See controls_identified_.",
        )

    def y_in_other_units(self) -> None:
        """Warn that y is read as the next state, though it can hardly be."""
        self._once(
            "y",
            "X's rows don't follow from each other, so A_, forecast and the "
            "eigenvalues take y as the state after each row. But y lies far outside "
            "X's range, so they describe no dynamics. For a map to y, use coef_ and "
            "predict; for X's own dynamics, fit without y.",
            InputWarning,
        )

    def _once(
        self, key: str, message: str, category: type[Warning] = ForecastWarning
    ) -> None:
        if key not in self._given:
            self._given.add(key)
            warn(message, category)
