"""The README's code, the manual's code and the examples run."""

import re
import runpy
import warnings
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def python_blocks(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with warnings.catch_warnings():
        yield
    plt.close("all")


@pytest.mark.parametrize("page", [*filter(python_blocks, PAGES)], ids=lambda p: p.name)
def test_the_code_of_a_page_runs(page, capsys):
    exec(compile("\n".join(python_blocks(page)), page.name, "exec"), {})
    assert not re.search(r"\bnan\b", capsys.readouterr().out)


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_links_lead_to_files(page):
    for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8")):
        assert (page.parent / target).exists(), target


@pytest.mark.parametrize(
    "script", sorted(ROOT.glob("docs/examples/*.py")), ids=lambda p: p.name
)
def test_an_example_runs(script, capsys, tmp_path):
    runpy.run_path(str(script), run_name="__main__")
    printed = capsys.readouterr().out
    assert printed
    for name in re.findall(r"Saved (\S+)", printed):
        assert (tmp_path / name).stat().st_size > 10_000
