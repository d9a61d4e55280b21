"""The manual's examples run. A page's `python` blocks, and the tiepoint commands in its `sh` blocks, run in order."""

import json
import re
import shlex
import shutil
from pathlib import Path

import pytest

from tiepoint.cli import run

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    assert run(["demo", str(folder)]) == 0
    return folder


def test_the_demo_is_accurate(demo, capsys):
    capsys.readouterr()
    assert run(["demo", str(demo), "--json"]) == 0
    facts = json.loads(capsys.readouterr().out)
    assert facts["registered"] == 24 and facts["position_error_m"] < 0.005 and facts["focal_error_px"] < 0.5


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, request, tmp_path, monkeypatch):
    blocks = re.findall(r"^```(python|sh)\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)
    if any(re.search(r"\bdemo\b", code) for _, code in blocks):
        for name in "demo", "out":  # so that `out` resumes, which spares the time of extracting again
            shutil.copytree(request.getfixturevalue("demo"), tmp_path / name)
    monkeypatch.chdir(tmp_path)
    names = {}
    for language, code in blocks:
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
        else:
            for command in re.findall(r"^tiepoint (?!demo demo\b)(.*)", code, re.MULTILINE):
                assert run(shlex.split(command, comments=True)) == 0, command


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
