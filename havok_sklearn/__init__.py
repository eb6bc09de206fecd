"""Small linear models of measured time series, by time-delay embedding."""

from . import datasets, exceptions, metrics
from ._embedder import HankelEmbedder
from ._havok import HAVOKModel
from ._havok_cv import HAVOKModelCV
from ._projector import SVDProjector
from ._regressor import SparseLinearRegressor

__all__ = [
    "HAVOKModel",
    "HAVOKModelCV",
    "HankelEmbedder",
    "SVDProjector",
    "SparseLinearRegressor",
    "datasets",
    "exceptions",
    "metrics",
]
__version__ = "0.1.0"
