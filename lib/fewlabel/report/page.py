"""`report.html`: one file, with no script and no network. Each section is drawn if the report has its facts."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from html import escape
from typing import Any

from fewlabel.report import charts
from fewlabel.report.summary import counted, remarks

Report = Mapping[str, Any]
Sections = Iterator[tuple[str, str]]

_MOST_ROWS = 40
_STYLE = """
:root{color-scheme:light dark}body{font:15px/1.5 system-ui,sans-serif;max-width:720px;margin:2em auto;padding:0 1em}
h1{font-size:1.35em}h2{font-size:1.1em;margin:2em 0 .4em}svg{width:100%}text{font-size:12px;fill:currentColor}
.axis{fill:none;stroke:#888}.ringed{stroke:currentColor;stroke-width:1.3}section{overflow-x:auto}
table{border-collapse:collapse}td,th{padding:2px 10px;text-align:right;border-bottom:1px solid #8884}
.words td,.words th{text-align:left}
.legend span{margin-right:1em;white-space:nowrap;display:inline-block}
.legend i{display:inline-block;width:.7em;height:.7em;border-radius:50%;margin-right:.3em}
"""


def page(headline: str, report: Report) -> str:
    drawers = (_scores, _map, _shares, _confusions, _suspects, _errors, _columns, _history, _convergence, _jobs)
    sections = "".join(
        f"<h2>{title}</h2><section>{body}</section>\n" for draw in drawers for title, body in draw(report)
    )
    notes = "".join(f"<li>{escape(note)}</li>" for note in remarks(report))
    return (
        '<!doctype html>\n<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">'
        """<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">"""
        f"<title>fewlabel {escape(report['command'])}</title><style>{_STYLE}</style>\n"
        f"<h1>{escape(headline)}</h1><ul>{notes}</ul>\n{sections}</html>\n"
    )


def _table(header: Iterable[Any], rows: Iterable[Iterable[Any]]) -> str:
    def line(tag: str, cells: Iterable[Any]) -> str:
        texts = (f"{cell:.4g}" if isinstance(cell, float) else str(cell) for cell in cells)
        return "<tr>" + "".join(f"<{tag}>{escape(text)}</{tag}>" for text in texts) + "</tr>"

    return f"<table>{line('th', header)}{''.join(line('td', row) for row in rows)}</table>"


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)


def _scores(report: Report) -> Sections:
    rows = [
        (entry["method"], entry["low"], entry["score"], entry["high"], bool(entry.get("beats_baseline")))
        for entry in report.get("table", ())
        if all(_is_number(entry.get(key)) for key in ("low", "score", "high"))
    ]
    if rows:
        about = (
            f"<p>Held-out {escape(report.get('measure', 'scores'))}, with 95% intervals. Blue beats the baseline.</p>"
        )
        yield "How far to trust each method", about + charts.intervals(rows)


def _map(report: Report) -> Sections:
    if points := report.get("map"):
        about = "<p>A sample of rows on their two principal axes, by prediction. Ringed rows had a label.</p>"
        drawn = charts.scatter(points["x"], points["y"], points["group"], points["given"])
        yield "Map", about + drawn + charts.legend(points["names"][:_MOST_ROWS])


def _shares(report: Report) -> Sections:
    predicted, given = report.get("predicted") or {}, report.get("labels") or {}
    if total := sum(predicted.values()):
        rows = [
            (name, count, f"{count / total:.1%}" + (f", from {counted(given[name], 'label')}" if name in given else ""))
            for name, count in predicted.items()
        ]
        yield "Predicted shares", charts.bars(rows[:_MOST_ROWS], coloured=True)


def _confusions(report: Report) -> Sections:
    if (confusions := report.get("confusions")) and len(confusions["classes"]) <= _MOST_ROWS:
        names = confusions["classes"]
        rows = ([name, *(count or "·" for count in row)] for name, row in zip(names, confusions["counts"], strict=True))
        yield "Confusions", "<p>Held-out labels down, predictions across.</p>" + _table(["", *names], rows)


def _suspects(report: Report) -> Sections:
    if suspects := report.get("suspect_labels"):
        yield "Given labels that look wrong", _table(suspects[0], (row.values() for row in suspects[:_MOST_ROWS]))


def _errors(report: Report) -> Sections:
    # The notes give the held-out errors, beside which these would only flatter.
    if (errors := report.get("in_sample")) and not report.get("held_out"):
        yield "In-sample errors", _table(map(str.upper, errors), [errors.values()])


def _columns(report: Report) -> Sections:
    if columns := report.get("meanings"):
        # In a wide table, those that need a second look come first.
        shown = (
            sorted(columns, key=lambda column: (column["used"], not column["detail"]))
            if len(columns) > _MOST_ROWS
            else columns
        )
        rows = [
            (each["column"], each["meaning"], each["detail"] if each["used"] else f"left out: {each['detail']}")
            for each in shown[:_MOST_ROWS]
        ]
        more = f"<p>report.json lists all {len(columns):,}.</p>" * (len(columns) > _MOST_ROWS)
        yield "How the columns were read", f'<div class="words">{_table(["column", "meaning", ""], rows)}</div>{more}'


def _history(report: Report) -> Sections:
    history: Sequence[Report] = report.get("history") or ()
    if len(history) < 2 or not isinstance(history[0], Mapping):
        return
    names = dict.fromkeys(name for entry in history for name in entry)
    for measure in ("accuracy", "rmse", "dcg"):
        series = {
            name.replace("_", " "): points
            for name in names
            if measure in name and (points := [(e["batch"], e[name]) for e in history if _is_number(e.get(name))])
        }
        if series:
            drifts = [batch for batch in report.get("drifts", ()) if batch >= history[0]["batch"]]
            about = "<p>Each batch is scored before it is learned. Dashed lines mark drift.</p>"
            yield f"Recent {measure} by batch", about + charts.lines(series, drifts)


def _convergence(report: Report) -> Sections:
    for key, name, log in (("objective", "objective", False), ("changes", "distance from done", True)):
        values = report.get(key)
        steps = enumerate(values if isinstance(values, list | tuple) else (), 1)
        points = [(float(step), value) for step, value in steps if _is_number(value) and (value > 0 or not log)]
        if len(points) > 1:
            yield "Convergence, by step", charts.lines({name: points}, log=log)
            return


def _jobs(report: Report) -> Sections:
    counts = Counter(job["name"] for job in report["jobs"])
    rows = []
    for name, count in counts.items():
        seconds = sum(job["seconds"] for job in report["jobs"] if job["name"] == name)
        rows.append((name, seconds, f"{seconds:.2f} s" + (f" in {count:,} jobs" if count > 1 else "")))
    if rows:
        yield "Time by job", charts.bars(rows[:_MOST_ROWS])
