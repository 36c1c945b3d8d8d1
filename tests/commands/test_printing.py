"""What the command line prints: in any locale, and no line twice."""

import json
import os
import subprocess
import sys

import pytest

from fewlabel import progress

ASCII = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
ROWS = "größe,art\n1,café\n1.1,\n9,東京😀\n9.2,\n"
COMMANDS = """
from fewlabel.commands.cli import main
for command in (
    "label rows.csv --label art --method knn -k 1 --out out",
    "stream arrivals --label art --method logistic --out live --once --engine local",
    "show out",
    "regress --help",
    "label rows.csv --label gross --out other",
    "label z\\udcc3\\udcb6.csv --label art --out other",
):
    try:
        print("status", main(command.split()))
    except SystemExit as exit:
        print("status", exit.code)
main(["show", "out", "--json"])
"""


def test_an_ascii_locale_gets_escapes_and_json_stays_json(tmp_path):
    (tmp_path / "arrivals").mkdir()
    for file in (tmp_path / "rows.csv", tmp_path / "arrivals" / "day.csv"):
        file.write_text(ROWS, "utf-8")
        os.utime(file, (0, 0))
    done = subprocess.run([sys.executable, "-c", COMMANDS], cwd=tmp_path, env=os.environ | ASCII, capture_output=True)
    output, errors = done.stdout.decode("ascii"), done.stderr.decode("ascii")
    assert done.returncode == 0, errors
    assert [line[-1] for line in output.splitlines() if line.startswith("status")] == list("000022"), errors
    assert "caf\\u00e9 (" in output
    assert "gr\\u00f6\\u00dfe" in errors
    assert "'z\\u00f6.csv' is not in this locale's encoding, ascii" in errors
    assert json.loads(output.rpartition("status 2")[2])["classes"] == ["café", "東京😀"]


def test_a_file_name_that_the_locale_cannot_spell_gives_no_traceback(tmp_path):
    (tmp_path / "in").mkdir()
    (file := tmp_path / "in" / "día.csv").write_text(ROWS, "utf-8")
    os.utime(file, (0, 0))
    command = [sys.executable, "-m", "fewlabel", "stream", "in", "-k", "2", "--out", "out", "--once", "--engine=local"]
    done = subprocess.run(command, cwd=tmp_path, env=os.environ | ASCII, capture_output=True, text=True)
    assert "Traceback" not in done.stderr
    assert "taken 4 rows" in done.stdout or "Set LC_ALL" in done.stderr


@pytest.mark.parametrize(
    ("shares", "suffixes"), [([0, 0, 0.004], [""]), ([0, 0.5, 0.5, 0.501, 0.75, 1], ["", ", 50%", ", 75%"])]
)
def test_a_slow_job_gets_another_line_only_when_it_has_advanced(shares, suffixes, monkeypatch, capsys):
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN_LINES", 0)
    with progress.ProgressLines().job(1, "read", "") as advance:
        for share in shares:
            advance(share)
    assert capsys.readouterr().err.splitlines() == [f"job 1: read{suffix}" for suffix in suffixes]
