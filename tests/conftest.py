import gc
import os
from pathlib import Path

import pytest
from hypothesis import settings

os.environ.setdefault("MPLBACKEND", "Agg")
settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=30
)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """Skip the checks of scikit-learn that don't apply: a traceback is slow."""
    for item in items:
        mark = item.get_closest_marker("xfail")
        if mark and item.name.startswith("test_estimator_checks"):
            item.add_marker(pytest.mark.skip(reason=mark.kwargs["reason"]))


def pytest_collection_finish():
    """Spare the garbage collector the modules, and numba's many lasting objects."""
    gc.freeze()
    gc.set_threshold(50_000)


@pytest.fixture(scope="session")
def recording():
    """Return a function that gives the path of a real recording, or skips."""

    def path(name):
        folder = os.environ.get("HAVOK_DATA")
        if not folder:
            pytest.skip("set HAVOK_DATA to the folder of real recordings to run this")
        return Path(folder) / name

    return path
