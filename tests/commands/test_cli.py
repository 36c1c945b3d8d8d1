import subprocess
import sys

import pytest

from fewlabel.commands.catalog import COMMANDS
from support.tables import contents, two_groups, write_csv


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("", "--label"),
        ("--label knid", "no column 'knid', which --label names. Did you mean 'kind'?"),
        ("--label kind --method propagaton", "Did you mean 'propagation'?"),
        ("--label kind --method propagation -k 0", "-k must be at least 1"),
        ("--label kind --seed many", "--seed must be a whole number"),
        ("--label kind --frobnicate", "Unrecognized arguments: --frobnicate"),
        ("--label kind --method propagation --covariance full", "has no option --covariance"),
        ("--label kind --features x,kind", "has another role"),
        ("--label kind --ignore x,y", "no column to use"),
        ("--label kind --keep z", "which --keep names"),
        ("--label kind --labels nowhere.csv", "nowhere.csv does not exist"),
        ("--label kind -- -r local", "--engine mrjob"),
        ("--label kind --engine mrjob -- -r mainframe", "mrjob: argument -r"),
    ],
)
def test_wrong_options_get_one_line_and_status_2_and_leave_the_result_whole(run, tmp_path, options, message):
    command = [
        "label",
        write_csv(tmp_path / "t.csv", two_groups()),
        "--out",
        tmp_path / "out",
        "--overwrite",
        "--quiet",
    ]
    assert run(*command, "--label", "kind", "--method", "propagation")[0] == 0
    before = contents(tmp_path / "out")
    status, out, err = run(*command, *options.split())
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err
    assert contents(tmp_path / "out") == before


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_help(run, capsys, command):
    with pytest.raises(SystemExit) as exit:
        run(command, "--help")
    assert exit.value.code == 0
    assert f"usage: fewlabel {command}" in capsys.readouterr().out


def test_the_overview_loads_no_numerical_library():
    program = "import sys, fewlabel.commands.cli as cli; cli.main(['--help']); sys.exit('numpy' in sys.modules)"
    assert (
        "neighbors"
        in subprocess.run([sys.executable, "-c", program], capture_output=True, check=True, text=True).stdout
    )


def test_a_missing_extra_says_what_to_install(run, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyspark", None)
    file = write_csv(tmp_path / "t.csv", two_groups())
    status, _, err = run("label", file, "--label", "kind", "--out", tmp_path / "out", "--engine", "spark")
    assert (status, 'pip install ".[spark]"' in err, (tmp_path / "out").exists()) == (2, True, False)


def test_a_terminal_gets_bars_and_users_text_cannot_steer_it(run, tmp_path, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    file = write_csv(tmp_path / "t.csv", two_groups("\x1b[2Ja"))
    _, out, err = run("label", file, "--label", "kind", "--method", "propagation", "--out", tmp_path / "out")
    assert "%|" in err
    assert "\\x1b[2Ja" in out
