"""What the proposals for one record share: its rows in units of noise, and limits."""

from collections.abc import Callable

import numpy as np

from .._engine.condition import Condition
from .._engine.search import Search
from .._numerics.hankel.matrix import Hankel
from .._numerics.hankel.products import FEW_CHANNELS
from .._numerics.hankel.svd import HankelSVD
from .._numerics.havok.runs import Run
from .._numerics.havok.windows import WindowLimits
from .._numerics.system import FitData
from .spec import HAVOKSpec

# Rows on which closed runs are tried: eight of the longest window.
EXCERPT = 2**15


class Choice:
    """The chosen spec, ``selection_``, and the closed run if the record confirms one.

    With controls, a free run has `missed` a share of the variance, noise aside. The
    window `is_cramped` if the error still fell at the longest that fits.
    """

    def __init__(
        self,
        spec: HAVOKSpec,
        search: Search[HAVOKSpec],
        run: Run | None = None,
        *,
        missed: float = 0.0,
        is_cramped: bool = False,
    ) -> None:
        self.spec, self.run = spec, run
        self.missed, self.is_cramped = missed, is_cramped
        # The search is not kept, which frees its decompositions for the final fit.
        self.selection = search.table(spec, ["n_delays", "rank"])


class Proposals:
    """The candidates for one record.

    `request` has "auto" for its window or its rank, and perhaps for its method.
    `new_search` makes the engine's search of some rows.
    """

    def __init__(
        self,
        request: HAVOKSpec,
        condition: Condition,
        data: FitData,
        fewest: int,
        new_search: Callable[..., Search[HAVOKSpec]],
    ) -> None:
        self.request, self.condition = request, condition
        self.given = None if request.n_delays == "auto" else request.n_delays
        self.limits = WindowLimits(request.lag, fewest, data.n_channels, request.fits)
        self.new_search = new_search
        self.is_wide = len(data.states) > FEW_CHANNELS and not data.controls
        self.budget = max(EXCERPT, 4 * request.lag * (self.given or fewest))
        self.in_units = _noise_units(
            data.excerpt(self.budget), request, condition, self.is_wide
        )
        self.data = self.in_units(data)
        # The search is for the linear model that the other parameters then refine.
        self.plain = request.settled(stable="shown")._replace(
            rank=1,
            n_forcing=0,
            baseline=None,
            weights=(1.0,) * len(self.data.states),
            threshold=0.0,
            derivative="auto",
            structured=False,
            regressor=None,
            closure=None,
        )

    def try_baselines(self, search: Search[HAVOKSpec]) -> None:
        """Add the plain forecasters to a search, if the parameters allow them."""
        request = self.request
        is_plain = (
            request.derivative == "auto" and not request.structured and request.lag == 1
        )
        is_free = request.rank == "auto" and request.n_forcing in ("auto", 0)
        if request.baseline == "auto" and is_plain and is_free and not self.is_wide:
            method = request.method if self.data.controls else "autoregression"
            spec = self.plain._replace(method=method, stable=request.stable is True)
            search.try_baselines(spec, [self.given] if self.given else None)


def _noise_units(
    sample: FitData, request: HAVOKSpec, condition: Condition, is_wide: bool
) -> Callable[[FitData], FitData]:
    """Return the map to units of noise; of many channels, to leading components."""
    weights = np.ones(sample.n_channels)
    weights[sample.states] = request.weights or condition.noise_weights
    level = sample.segments[0][0] * request.center
    if not is_wide:
        return lambda data: data.with_segments(
            [(x - level) * weights for x in data.excerpt(4 * EXCERPT, 4).segments]
        )
    svd = HankelSVD(
        Hankel(
            sample.segments,
            1,
            center=request.center,
            noise=1 / np.where(weights > 0, weights, np.inf),
        )
    )
    basis = svd.resolved(FEW_CHANNELS).vectors[:FEW_CHANNELS].T * weights[:, np.newaxis]
    columns = list(range(basis.shape[1]))
    return lambda data: FitData(
        [x @ basis - level @ basis for x in data.segments], columns, []
    )
