"""Writes figures into the benchmark pages, and reads them back: the pages are their only store.

A page is prose with slots, each between two comments, of which the first says what goes in:

    <!-- machines -->             what the figures were measured on
    <!-- together: PATTERNS -->   benchmarks that share tables, with their methods in a list below
    <!-- apart: PATTERNS -->      benchmarks that each get a heading, their method and their tables

A pattern, which may hold `*`, names a benchmark or its module. A benchmark goes where a pattern first matches it.
"""

import inspect
import re
import textwrap
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatch
from itertools import groupby

from benchmarks.harness import Row, Settings

Bench = Callable[[Settings], Iterator[Row]]

_SLOT = re.compile(r"^(<!-- (\w+):?(.*) -->\n)((?s:.*?))^<!-- end -->", re.MULTILINE)
_STAMP = re.compile(r"\*(Run|Failed) on ([\d-]+), machine (\d+)[^*]*\*")
_NAME = "`NAME`"


@dataclass(frozen=True)
class Run:
    rows: list[Row]
    day: str
    machine: str
    is_whole: bool = True


def filled(text: str, content: Callable[[str, list[str]], list[str]]) -> str:
    """Puts in each slot the paragraphs that `content` gives for its kind and patterns."""
    return _SLOT.sub(
        lambda slot: "\n".join([slot[1], *_spaced(content(slot[2], slot[3].split())), "<!-- end -->"]), text
    )


def _spaced(paragraphs: list[str]) -> list[str]:
    return [paragraph + "\n" for paragraph in paragraphs if paragraph]


def tables(rows: list[Row]) -> list[str]:
    """One for each run of rows with equal columns."""

    def line(cells) -> str:
        return "| " + " | ".join(" ".join(str(cell).split()).replace("|", r"\|") for cell in cells) + " |"

    return [
        "\n".join([line(headings), "|---" * len(headings) + "|", *(line(row.values()) for row in same)])
        for headings, same in groupby(rows, list)
    ]


def _rows_in(text: str) -> list[Row]:
    rows = []
    for table in re.findall(r"(?:^\|.*\n)+", text, re.MULTILINE):
        headings, _, *body = (
            [cell.strip().replace(r"\|", "|") for cell in re.split(r"(?<!\\)\|", line)[1:-1]]
            for line in table.splitlines()
        )
        rows += [dict(zip(headings, cells, strict=True)) for cells in body]
    return rows


def written(text: str, known: dict[str, Bench], runs: dict[str, Run]) -> str:
    """The page with these runs in its slots, and nothing of benchmarks that no longer exist."""
    machines = list(dict.fromkeys(runs[name].machine for name in known if name in runs))
    unplaced = dict(known)

    def stamp(name: str) -> str:
        if not (run := runs.get(name)):
            return "*Not run yet.*"
        where = f"on {run.day}, machine {machines.index(run.machine) + 1}"
        return f"*Run {where}.*" if run.is_whole else f"*Failed {where}: rows are missing.*"

    def content(kind: str, patterns: list[str]) -> list[str]:
        if kind == "machines":
            return ["\n".join(f"- Machine {number}: {machine}" for number, machine in enumerate(machines, 1))]
        methods = {
            name: inspect.getdoc(unplaced.pop(name)) or ""
            for pattern in patterns
            for name, bench in list(unplaced.items())
            if fnmatch(name, pattern) or fnmatch(bench.__module__, f"benchmarks.{pattern}")
        }
        rows = {name: runs[name].rows if name in runs else [] for name in methods}
        if kind == "apart":
            parts = ([f"### `{name}`", methods[name], stamp(name), *tables(rows[name])] for name in methods)
            return [paragraph for part in parts for paragraph in part]
        shared = [{_NAME: f"`{name}`"} | row for name in methods for row in rows[name]]
        notes = (f"- `{name}`: {stamp(name)}\n{textwrap.indent(methods[name], '  ')}" for name in methods)
        return [*tables(shared), "\n".join(notes)]

    text = filled(text, content)
    if unplaced:
        raise ValueError(f"the pages have no slot for {', '.join(unplaced)}")
    return text


def runs_on(text: str) -> dict[str, Run]:
    machines, runs = dict(re.findall(r"^- Machine (\d+): (.*)", text, re.MULTILINE)), {}
    for _, kind, _, content in _SLOT.findall(text):
        before, *parts = re.split(
            r"^- `(\w+)`: " if kind == "together" else r"^### `(\w+)`", content, flags=re.MULTILINE
        )
        shared = [(row.pop(_NAME), row) for row in _rows_in(before)]
        for name, part in zip(parts[::2], parts[1::2], strict=True):
            if stamp := _STAMP.search(part):
                rows = [row for owner, row in shared if owner == f"`{name}`"] + _rows_in(part[stamp.end() :])
                runs[name] = Run(rows, stamp[2], machines[stamp[3]], stamp[1] == "Run")
    return runs
