"""The manual is true: its examples print what it shows, its links lead somewhere, and its reference is current."""

import re
import runpy
import shlex
import shutil
import subprocess
import sys

import pytest

from support.tables import ROOT, SAMPLES

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
OUR_COMMAND = r"(?:fewlabel|\./spark-submit\.sh|python -m fewlabel_mr\.\w+) .*"


def blocks(page, languages):
    found = re.findall(rf"^```({languages})\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)
    return [(language, code if language == "python" else code.replace("\\\n", "")) for language, code in found]


def examples(page):
    """A `text` block is what the Python before it prints."""
    return blocks(page, "python|console|text") if blocks(page, "python|console") else []


def case(page):
    starts_spark = r"import.*Spark|spark-submit|--engine spark|fewlabel stream(?!.*--engine local)"
    needs_java = any(re.search(starts_spark, code) for _, code in examples(page))
    return pytest.param(page, id=page.name, marks=[pytest.mark.jvm] if needs_java else [])


def output_of(command, run):
    program, *arguments = shlex.split(command, comments=True)
    if program == "python":
        return subprocess.run([sys.executable, *arguments], check=True, stdout=subprocess.PIPE, text=True).stdout
    # The script itself runs in test_ways_in.py. Here the tests' own session saves starting a JVM.
    status, output, errors = run(*arguments, *(["--engine", "spark"] if program == "./spark-submit.sh" else []))
    assert status == 0, errors
    return output


def assert_shows(shown, output):
    lines = [line for line in shown.splitlines() if line.strip() != "..."]
    assert [line for line in output.splitlines() if line in lines] == lines, output


@pytest.mark.parametrize("page", [case(page) for page in PAGES if examples(page)])
def test_the_examples_run_and_print_what_is_shown(page, run, request, capsys, tmp_path, monkeypatch):
    if request.node.get_closest_marker("jvm"):
        request.getfixturevalue("spark")
    shutil.copytree(SAMPLES, tmp_path / "data")
    monkeypatch.chdir(tmp_path)
    names, printed = {"__name__": "__main__"}, ""
    for language, code in examples(page):
        if language == "python":
            exec(code, names)
            printed = capsys.readouterr().out
        elif language == "text":
            assert_shows(code, printed)
        else:
            for command, shown in re.findall(rf"^\$ ({OUR_COMMAND})\n((?:[^$].*\n)*)", code, re.MULTILINE):
                assert_shows(shown, output_of(command, run))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_only_commands_that_need_a_cluster_are_left_unrun(page):
    unrun = re.findall(rf"^ *{OUR_COMMAND}", page.read_text().replace("\\\n", ""), re.MULTILINE)
    assert [line for line in unrun if " --out " in line and not re.search("yarn|hdfs://|s3://|kafka", line)] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_the_reference_matches_the_declarations():
    script = runpy.run_path(str(ROOT / "scripts" / "write_reference.py"))
    assert script["PAGE"].read_text() == script["reference"](), "run scripts/write_reference.py"
