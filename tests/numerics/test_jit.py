"""The cache of compiled code is used, and never runs old or damaged code."""

import importlib
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import numba
import pytest

from havok_sklearn._numerics import jit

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
        "toy/_numerics/caller.py": CALLER,
        "toy/_numerics/callee.py": CALLEE.format(increment),
    }


def python(folder, *arguments):
    environment = {k: v for k, v in os.environ.items() if k != "NUMBA_CACHE_DIR"}
    done = subprocess.run(
        [sys.executable, *arguments],
        capture_output=True,
        text=True,
        cwd=folder,
        env=environment,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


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
    """A folder with the package in it, which has run once."""
    for name, text in sources(1).items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text, "utf-8")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    assert call() == (2, False)
    return tmp_path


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


def test_a_numba_with_other_private_classes_compiles(site, monkeypatch):
    monkeypatch.delattr("numba.core.caching.CompileResultCacheImpl")
    assert call() == (2, False)


def test_the_new_code_runs_after_pip_has_upgraded_the_package(tmp_path):
    pytest.importorskip("pip")
    for version in 1, 2:
        info = f"toy-{version}.dist-info"
        metadata = f"Metadata-Version: 2.1\nName: toy\nVersion: {version}\n"
        files = sources(version) | {
            f"{info}/METADATA": metadata,
            f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n",
            f"{info}/RECORD": "",
        }
        wheel = f"toy-{version}-py3-none-any.whl"
        with zipfile.ZipFile(tmp_path / wheel, "w") as archive:
            for name, text in files.items():
                archive.writestr(name, text)
        options = "--no-index", "--ignore-installed", "--prefix=env"
        python(tmp_path, "-m", "pip", "install", *options, wheel)
        site = next(tmp_path.glob("env/**/toy")).parent
        assert len(cache_files(site)) == (2 if version == 2 else 0)
        code = "from toy._numerics.caller import twice; print(twice(0))"
        assert python(site, "-W", "error", "-c", code) == str(2 * version)
