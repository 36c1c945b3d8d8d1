"""What validation found, as the report and the summary put it."""

from collections.abc import Mapping, Sequence
from typing import Any

from fewlabel.commands import label_next
from fewlabel.commands.answers import OutputOptions
from fewlabel.commands.examples import Examples
from fewlabel.commands.excerpt import Excerpt
from fewlabel.commands.run import Run
from fewlabel.report.summary import counted, printable
from fewlabel.tables.labels import Classes
from fewlabel.validation.auto import Advice
from fewlabel.validation.table import BASELINE, Suspects


def table_lines(table: Sequence[Mapping[str, Any]], measure: str) -> str:
    """The table, for a terminal."""
    rows = [["method", measure, "95% interval", "against the baseline", "against the best"]]
    for entry in table:
        interval = f"{_figure(entry['low'])} to {_figure(entry['high'])}"
        verdicts = entry["versus_baseline"], entry["versus_best"] or "best"
        rows.append([entry["method"], _figure(entry["score"]), interval])
        rows[-1] += ("", "") if entry["method"] == BASELINE else verdicts
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return printable("\n".join(("  " + "  ".join(map(str.ljust, row, widths))).rstrip() for row in rows))


def _figure(value: float) -> str:
    return f"{value:,.0f}" if 100 <= abs(value) < 1e12 else f"{value:#.3g}"


def suspect_facts(suspects: Suspects, excerpt: Excerpt, classes: Classes | None, notes: list[str]) -> dict[str, Any]:
    assert classes is not None
    columns = {
        "id": excerpt.at(suspects.address).ids.to_pylist(),
        "label": classes.values.take(suspects.label).to_pylist(),
        "likely": classes.values.take(suspects.likely).to_pylist(),
        "confidence": suspects.confidence.tolist(),
    }
    if count := len(suspects.address):
        notes.append(f"The report lists {counted(count, 'given label')} that may be wrong.")
    return {"suspect_labels": [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]}


def advice_facts(
    run: Run, advice: Advice, excerpt: Excerpt, examples: Examples, output: OutputOptions
) -> dict[str, Any]:
    """Write `label_next.csv`, and list the labels that look wrong."""
    facts = suspect_facts(advice.suspects, excerpt, examples.targets.classes, run.notes)
    picked, table = excerpt.at(advice.address), examples.table
    shown = {*output.kept(table), *examples.encoding.columns}
    rows = picked.rows.select([name for name in table.schema.names if name in shown])
    content = label_next.sheet(picked.ids, table.id_column or "id", examples.targets.columns[0], advice.is_random, rows)
    name = run.attach(label_next.FILE_NAME, content)
    if run.folder and len(rows):
        run.notes.append(f"To improve on this, fill in {name} and pass it back with --labels.")
    reasons = [label_next.RANDOM if is_random else label_next.UNCERTAIN for is_random in advice.is_random]
    picks = [{"id": id, "pick": reason} for id, reason in zip(picked.ids.to_pylist(), reasons, strict=True)]
    return facts | {"label_next": picks}
