"""Models stored by every release still load and answer as they did."""

import io
import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import BaseEstimator

from havok_sklearn import HAVOKModel
from havok_sklearn._core import base as _base

FOLDER = Path(__file__).parents[1] / "stored"
STORED = {
    f"{version}: {name}": case
    for version in range(1, _base.FORMAT_VERSION + 1)
    for name, case in pickle.loads(
        (FOLDER / f"format_{version}.pickle").read_bytes()
    ).items()
}

pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.InconsistentVersionWarning"
)


@pytest.mark.parametrize("name", STORED)
def test_a_stored_model_answers_as_it_did(name):
    blob, calls, answers = STORED[name]
    estimator = pickle.loads(blob)
    for (method, argument), expected in zip(calls, answers, strict=True):
        answer = getattr(estimator, method)(argument)
        answer = answer.coef_ if answer is estimator else answer
        assert_allclose(np.array(answer), expected, rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize("name", STORED)
def test_the_state_is_plain_data_and_estimators(name):
    class Strict(pickle.Unpickler):
        def find_class(self, module, name):
            found = super().find_class(module, name)
            plain = module.partition(".")[0] in ("numpy", "builtins")
            assert plain or issubclass(found, BaseEstimator), found
            return found

    Strict(io.BytesIO(pickle.dumps(pickle.loads(STORED[name][0])))).load()


def test_a_newer_format_is_refused(monkeypatch):
    with monkeypatch.context() as newer:
        newer.setattr(_base, "FORMAT_VERSION", 99)
        blob = pickle.dumps(HAVOKModel())
    with pytest.raises(ValueError, match=r"newer havok_sklearn.*version 99.*Upgrade"):
        pickle.loads(blob)


def test_an_older_format_goes_through_its_migration(monkeypatch):
    blob, current = pickle.dumps(HAVOKModel(rank=3)), _base.FORMAT_VERSION
    monkeypatch.setattr(_base, "FORMAT_VERSION", current + 1)
    monkeypatch.setitem(
        _base._MIGRATIONS, current, lambda name, state: state | {"was": name}
    )
    loaded = pickle.loads(blob)
    assert (loaded.was, loaded.rank) == ("HAVOKModel", 3)
