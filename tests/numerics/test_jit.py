"""The cache of compiled code is used, and never runs old or damaged code."""

import importlib
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import numba
import pytest

from havok_sklearn._numerics import jit, memo

pytestmark = pytest.mark.skipif(numba.config.DISABLE_JIT, reason="nothing is compiled")

CALLER = """
from .callee import step
from .jit import compiled

@compiled()
def twice(x):
    return step(step(x))
"""
CALLEE = """
from .jit import compiled

@compiled()
def step(x):
    return x + {}
"""


def sources(increment):
    """A package that is as small as can be around our jit module."""
    return {
        "toy/__init__.py": "",
        "toy/_numerics/__init__.py": "",
        "toy/_numerics/jit.py": Path(jit.__file__).read_text("utf-8"),
        "toy/_numerics/memo.py": Path(memo.__file__).read_text("utf-8"),
        "toy/_numerics/caller.py": CALLER,
        "toy/_numerics/callee.py": CALLEE.format(increment),
    }


def cache_files(folder):
    return sorted(folder.rglob("*.nb[ic]"))


def call():
    """Import the package anew, and return its result and whether that was cached."""
    try:
        twice = importlib.import_module("toy._numerics.caller").twice
        return twice(0), bool(twice.stats.cache_hits)
    finally:
        for name in [name for name in sys.modules if name.split(".")[0] == "toy"]:
            del sys.modules[name]


@pytest.fixture
def site(tmp_path, monkeypatch):
    """Where pip installs under the prefix `tmp_path`, with the package in it."""
    scheme = sysconfig.get_preferred_scheme("prefix")
    folder = Path(sysconfig.get_path("purelib", scheme, {"base": tmp_path}))
    for name, text in sources(1).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, "utf-8")
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    assert call() == (2, False)
    return folder


def test_a_changed_callee_runs_and_leaves_no_stale_files(site):
    assert call() == (2, True)
    before = cache_files(site)
    before[0].with_name("callee.step-3.py311.nbi").touch()  # as release 0.1.0 left it
    (site / "toy/_numerics/callee.py").write_text("\n" + CALLEE.format(5))
    assert call() == (10, False)
    assert len(cache_files(site)) == len(before) == 2


def truncate(data):
    return data[: len(data) // 2]


def flip_a_bit(data):
    middle = len(data) // 2
    return data[:middle] + bytes([data[middle] ^ 1]) + data[middle + 1 :]


def test_a_damaged_cache_is_compiled_again_and_mended(site):
    for damage in truncate, flip_a_bit:
        for path in cache_files(site):
            path.write_bytes(damage(path.read_bytes()))
        assert call() == (2, False)
        assert call() == (2, True)


def test_files_that_cannot_be_written_do_no_harm(site):
    # A folder in the place of a file stops even root.
    for path in cache_files(site):
        path.unlink()
        path.mkdir()
    assert call() == (2, False)


def test_code_runs_where_no_folder_can_hold_a_cache(site, monkeypatch):
    cache = site / "toy/_numerics/__pycache__"
    shutil.rmtree(cache)
    cache.touch()
    for name in "HOME", "XDG_CACHE_HOME":
        monkeypatch.setenv(name, str(cache))
    assert call() == (2, False)


def test_a_numba_with_other_private_classes_compiles(site, monkeypatch):
    monkeypatch.delattr("numba.core.caching.CompileResultCacheImpl")
    assert call() == (2, False)


def test_the_new_code_runs_after_pip_has_upgraded_the_package(site, tmp_path):
    pytest.importorskip("pip")
    files = sources(2) | {
        "toy-2.dist-info/METADATA": "Metadata-Version: 2.1\nName: toy\nVersion: 2\n",
        "toy-2.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n",
        "toy-2.dist-info/RECORD": "",
    }
    wheel = tmp_path / "toy-2-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    options = "--no-index", "--ignore-installed", f"--prefix={tmp_path}"
    subprocess.run(
        [sys.executable, "-m", "pip", "install", *options, wheel], check=True
    )
    assert len(cache_files(site)) == 2
    assert call() == (4, False)
