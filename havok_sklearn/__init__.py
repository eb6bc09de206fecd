"""Small linear models of measured time series, by time-delay embedding."""

from . import datasets, exceptions, metrics, plotting
from ._embedder import HankelEmbedder
from ._havok import HAVOKModel, HAVOKModelCV
from ._modes import Modes, identify_modes
from ._online import OnlineTimeDelayDMD
from ._projector import SVDProjector
from ._regressor import SparseLinearRegressor

__all__ = [
    "HAVOKModel",
    "HAVOKModelCV",
    "HankelEmbedder",
    "Modes",
    "OnlineTimeDelayDMD",
    "SVDProjector",
    "SparseLinearRegressor",
    "datasets",
    "exceptions",
    "identify_modes",
    "metrics",
    "plotting",
]
__version__ = "0.1.0"

_LATE = {
    "DelaySINDy": "._sindy",
    "ForecastPipeline": "._pipeline",
    "LinearModel": "._core.linear",
    "ModalFeatures": "._modes.features",
    "ModeTracks": "._modes.tracks",
    "track_modes": "._modes.tracks",
}


def __getattr__(name: str) -> object:
    if name not in _LATE:
        raise AttributeError(name)
    return getattr(__import__("importlib").import_module(_LATE[name], __name__), name)
