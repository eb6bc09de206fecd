import os
from pathlib import Path

import pytest
from hypothesis import settings

os.environ.setdefault("MPLBACKEND", "Agg")
settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=30
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def recording():
    """Return a function that gives the path of a real recording, or skips."""

    def path(name):
        folder = os.environ.get("HAVOK_DATA")
        if not folder:
            pytest.skip("set HAVOK_DATA to the folder of real recordings to run this")
        return Path(folder) / name

    return path
