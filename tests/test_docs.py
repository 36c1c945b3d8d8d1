"""The manual is true: its examples run, its links lead somewhere, and its reference is current."""

import re
import runpy
import shlex
import shutil

import pytest

from support.tables import ROOT, SAMPLES

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    return re.findall(r"^```(python|console)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def case(page):
    needs_java = any(re.search(r"spark|fewlabel[ .]stream", code) for _, code in examples(page))
    return pytest.param(page, id=page.name, marks=[pytest.mark.jvm] if needs_java else [])


@pytest.mark.parametrize("page", [case(page) for page in PAGES if examples(page)])
def test_the_examples_run(page, run, request, tmp_path, monkeypatch):
    if request.node.get_closest_marker("jvm"):
        request.getfixturevalue("spark")
    shutil.copytree(SAMPLES, tmp_path / "data")
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for language, code in examples(page):
        if language == "python":
            exec(code, names)
        for line in re.findall(r"^\$ (?:\.venv/bin/)?fewlabel (.*)", code.replace("\\\n", ""), re.MULTILINE):
            status, _, errors = run(*shlex.split(line, comments=True))
            assert status == 0, errors


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#\s]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_reference_matches_the_declarations():
    script = runpy.run_path(str(ROOT / "scripts" / "write_reference.py"))
    assert script["PAGE"].read_text() == script["reference"](), "run scripts/write_reference.py"
