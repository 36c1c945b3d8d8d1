"""The command that writes the benchmark pages keeps, replaces and withdraws the right figures."""

import inspect
import os
import sys
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).parents[1]))

from benchmarks import headlines, page, runner
from benchmarks.harness import Settings, Timing, versus
from benchmarks.page import Run
from support import toy_benchmarks

BLANK = """# Figures
<!-- machines -->
<!-- end -->
Prose stays.
<!-- together: second first -->
<!-- end -->
<!-- apart: * -->
<!-- end -->
"""
KNOWN = dict.fromkeys(["first", "second", "third", "fourth"], toy_benchmarks.bench_process)
RUNS = {
    "first": Run([{"work": "a", "time": "1"}], "2030-01-01", "a laptop"),
    "second": Run([{"work": "b | c", "time": ""}, {"work": r"\d", "time": "2"}], "2030-01-02", "a server"),
    "third": Run([{"x": "1"}, {"x": "2"}, {"": "y", "z": "3"}], "2030-01-03", "a laptop", is_whole=False),
}


def test_a_page_gives_back_each_run_with_its_own_machine():
    text = page.written(BLANK, KNOWN, RUNS)
    assert page.runs_on(text) == RUNS
    assert page.written(text, KNOWN, RUNS) == text
    assert page.written(text, KNOWN, {}) == page.written(BLANK, KNOWN, {})


def test_rows_share_a_table_while_their_columns_are_equal():
    lines = page.written(BLANK, dict.fromkeys(KNOWN, toy_benchmarks.bench_crash), RUNS).splitlines()
    headings = [lines[at - 1] for at, line in enumerate(lines) if line.startswith("|---")]
    assert headings == ["| `NAME` | work | time |", "| x |", "|  | z |"]
    assert [line.split()[1] for line in lines if line.startswith("| `")][1:] == ["`second`", "`second`", "`first`"]


def test_a_removed_benchmark_takes_its_figures_and_machine_with_it():
    rest = {name: bench for name, bench in KNOWN.items() if name != "second"}
    text = page.written(page.written(BLANK, KNOWN, RUNS), rest, RUNS)
    assert set(page.runs_on(text)) == {"first", "third"}
    assert "a server" not in text


def test_a_benchmark_without_a_slot_is_refused():
    with pytest.raises(ValueError, match="no slot for third, fourth"):
        page.written(BLANK.replace("*", "none"), KNOWN, {})


def test_a_failure_withdraws_its_old_figures_and_stops_no_other(tmp_path):
    known = KNOWN | {"third": toy_benchmarks.bench_crash}
    (path := tmp_path / "page.md").write_text(page.written(BLANK, known, RUNS))
    assert runner.run(["third", "first"], known, Settings(tmp_path, tmp_path, 3), [path]) == ["third"]
    runs = page.runs_on(path.read_text())
    assert (runs["third"].rows, runs["third"].is_whole) == ([{"reached": "this"}], False)
    assert runs["first"].is_whole
    assert int(runs["first"].rows[0]["process"]) != os.getpid()
    assert f"{len(os.sched_getaffinity(0))} cores" in runs["first"].machine
    assert runs["second"] == RUNS["second"]


def test_pages_share_their_machines_and_each_keeps_its_own_figures(tmp_path):
    pages = [tmp_path / "one.md", tmp_path / "other.md"]
    for path, text in zip(pages, page.written(BLANK, KNOWN, RUNS).split("Prose stays.\n"), strict=True):
        path.write_text(text)
    rest = {name: bench for name, bench in KNOWN.items() if name != "first"}
    runner.run([], rest, Settings(tmp_path, tmp_path, 3), pages)
    assert "Machine 1: a server" in pages[0].read_text()
    assert "|" not in pages[0].read_text()
    assert page.runs_on(runner.text_of(pages)) == {name: RUNS[name] for name in ("second", "third")}


def test_headlines_take_the_ratio_of_their_own_row():
    runs = {name: Run([], "2030-01-01", "a laptop") for name, _, _ in headlines.HEADLINES}
    for ratio, (name, peer, _) in enumerate(headlines.HEADLINES, 2):
        runs[name].rows.append(versus("work", Timing(1, 1, None), peer, Timing(1, ratio, None), "equal"))
    text = headlines.written("<!-- headlines -->\n<!-- end -->", runs)
    for ratio, (_, peer, work) in enumerate(headlines.HEADLINES, 2):
        assert f"| {work} | {peer} | {ratio}.0x | equal |" in text


def test_the_published_pages_state_every_method_and_the_readme_repeats_its_figures():
    known, text, readme = runner.discover(), runner.text_of(runner.PAGES), runner.README.read_text()
    assert [name for name, bench in known.items() if not (inspect.isgeneratorfunction(bench) and bench.__doc__)] == []
    assert {name for name, _, _ in headlines.HEADLINES} <= set(known)
    assert "<!-- headlines -->" in readme
    runs = page.runs_on(text)
    assert [name for name, run in runs.items() if not run.is_whole] == []
    remedy = "run python -m benchmarks --text-only"
    assert text == page.written(text, known, runs), remedy
    assert readme == headlines.written(readme, runs), remedy
