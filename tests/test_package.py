"""The public names, the layering and what an import costs."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import havok_sklearn
from havok_sklearn import HAVOKModel, datasets, exceptions, metrics, plotting
from havok_sklearn._numerics import statespace
from havok_sklearn._numerics.hankel import warmup

PACKAGE = Path(havok_sklearn.__file__).parent

PUBLIC = {
    havok_sklearn: "HAVOKModel HAVOKModelCV HankelEmbedder Modes OnlineTimeDelayDMD "
    "SVDProjector SparseLinearRegressor identify_modes DelaySINDy ForecastPipeline "
    "LinearModel ModalFeatures ModeTracks track_modes merge_modes modes_from_frf "
    "NonlinearHAVOK "
    "datasets exceptions metrics plotting",
    datasets: "make_friction_oscillator make_lorenz make_robot make_shear_frame "
    "make_three_mass_oscillator make_two_mass_oscillator",
    exceptions: "FitWarning ForecastWarning HavokWarning InputWarning",
    metrics: "free_run_scorer mac neg_nmae_scorer nmae",
    plotting: "AttractorDisplay DelayModesDisplay EigenvaluesDisplay ForecastDisplay "
    "SingularValuesDisplay StabilisationDisplay StateSpaceDisplay SummaryDisplay "
    "ResidualsDisplay ThresholdPathDisplay ModesDisplay ModeTracksDisplay",
}


@pytest.mark.parametrize("module", PUBLIC, ids=lambda module: module.__name__)
def test_the_public_names_are_pinned_and_documented(module):
    assert sorted(module.__all__) == sorted(PUBLIC[module].split())
    assert all(getattr(module, name).__doc__ for name in module.__all__)


def imports(path):
    """Return the leading dots and the name of each module that a file imports."""
    text = path.read_text(encoding="utf-8")
    return re.findall(
        r"^ *(?:from|import) (\.*)([\w.]*)(?: import | as |$)", text, re.M
    )


def test_the_numerics_import_nothing_above_them():
    root = PACKAGE / "_numerics"
    for path in root.rglob("*.py"):
        depth = len(path.relative_to(root).parts)
        for dots, name in imports(path):
            assert len(dots) <= depth, path
            assert dots or not name.startswith(("sklearn", "havok", "pysindy")), path


@pytest.mark.parametrize(
    "family", ["_havok", "_online", "_modes", "_sindy", "_nonlinear"]
)
def test_a_family_imports_no_helper_of_another(family):
    others = {"_havok", "_online", "_modes", "_sindy", "_nonlinear"} - {family}
    for path in (PACKAGE / family).glob("*.py"):
        for dots, name in imports(path):
            package, _, helper = name.partition(".")
            assert not (dots == ".." and package in others and helper), path


def test_a_fitted_havok_model_compiles_nothing_more():
    x = np.sin(np.arange(300.0)) + np.sin(0.3 * np.arange(300))
    model = HAVOKModel(10, 4).fit(x)
    loops = statespace.recur, warmup._sweep
    assert [len(loop.signatures) for loop in loops] == [1, 1]
    for held in x, np.broadcast_to(x, x.shape)[::-1], x[:10].astype(np.float32):
        model.predict(held), model.simulate(held), model.forecast(3, held)
    assert [len(loop.signatures) for loop in loops] == [1, 1]


FIRST_USE = """
import sys
from numba.core import event
with event.install_recorder("numba:compile") as compiled:
    import havok_sklearn
slow = {"matplotlib", "control", "dask", "pysindy"}
print(len(compiled.buffer), slow & set(sys.modules))
model = havok_sklearn.HAVOKModel(1, 1).fit([1, 2, 4, 8])
print(havok_sklearn.__path__[0], model.forecast(1).round(6))
"""


@pytest.fixture(scope="module")
def first_use(tmp_path_factory):
    """A folder with a read-only install, and what a new process prints from it."""
    folder = tmp_path_factory.mktemp("install")
    copy = folder / "havok_sklearn"
    shutil.copytree(PACKAGE, copy, ignore=shutil.ignore_patterns("__pycache__"))
    # A file in the place of a cache folder stops even root from writing there.
    for marker in list(copy.rglob("__init__.py")):
        (marker.parent / "__pycache__").touch()
    environment = {k: v for k, v in os.environ.items() if k != "NUMBA_CACHE_DIR"}
    environment |= {"HOME": str(folder), "XDG_CACHE_HOME": str(folder / "cache")}
    done = subprocess.run(
        [sys.executable, "-c", FIRST_USE],
        capture_output=True,
        text=True,
        cwd=folder,
        env=environment,
    )
    assert done.returncode == 0, done.stderr
    return folder, done.stdout.splitlines()


def test_importing_compiles_nothing_and_loads_no_extra(first_use):
    assert first_use[1][0] == "0 set()"


def test_a_read_only_install_works_and_caches_in_the_users_folder(first_use):
    folder, lines = first_use
    assert lines[1] == f"{folder / 'havok_sklearn'} [16.]"
    assert list(folder.rglob("*.nbc")) or sys.platform == "win32"


def test_a_missing_extra_is_named(monkeypatch):
    model = HAVOKModel(10, 2).fit(np.sin(np.arange(100)))
    for name in "control", "matplotlib.pyplot":
        monkeypatch.setitem(sys.modules, name, None)
    with pytest.raises(ImportError, match=r"to_control needs control.*\[control\]"):
        model.to_control()
    with pytest.raises(ImportError, match=r"needs matplotlib.*\[plot\]"):
        plotting.EigenvaluesDisplay.from_estimator(model)
