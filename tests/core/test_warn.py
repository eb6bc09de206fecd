"""Where a warning points."""

import numpy as np
import pandas as pd
import pytest

from havok_sklearn import DelaySINDy, HAVOKModel
from havok_sklearn.exceptions import HavokWarning


@pytest.mark.parametrize("model", [HAVOKModel(4, 2), DelaySINDy(2, 1)], ids=repr)
def test_warnings_of_the_index_and_of_the_fit_point_at_the_caller(model):
    noise = np.random.default_rng(0).normal(size=400)
    with pytest.warns(HavokWarning) as caught:
        model.fit(pd.Series(noise, index=np.r_[:200, :200]))
    assert {each.category.__name__ for each in caught} == {"InputWarning", "FitWarning"}
    assert {each.filename for each in caught} == {__file__}
