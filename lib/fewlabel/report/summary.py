"""The few lines that a command prints when it is done."""

from collections.abc import Iterable, Mapping
from typing import Any

_MOST_NAMED = 12


def counted(count: int, noun: str, plural: str | None = None) -> str:
    """
    >>> counted(1, "row"), counted(1200, "class", "classes")
    ('1 row', '1,200 classes')
    """
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def printable(text: str) -> str:
    """Users' text with control characters spelled out, so that it cannot steer a terminal."""
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in text)


def some_of(items: Iterable[str]) -> str:
    items = list(items)
    more = f", and {len(items) - _MOST_NAMED:,} more" if len(items) > _MOST_NAMED else ""
    return ", ".join(items[:_MOST_NAMED]) + more


def remarks(report: Mapping[str, Any]) -> list[str]:
    """The sentences under the headline."""
    sentences = list(report["notes"])
    if not report["converged"]:
        sentences.append(f"Not converged after {counted(report['iterations'], 'iteration')}: raise --max-iter.")
    resumed = sum(job.get("resumed", False) for job in report["jobs"])
    sentences.append(
        f"{counted(len(report['jobs']), 'job')} on the {report['engine']} engine in {report['seconds']:.1f} s"
        + (f", {resumed:,} of them resumed from an interrupted run." if resumed else ".")
    )
    return sentences


def column_lines(report: Mapping[str, Any]) -> list[str]:
    """How the columns were read: a line for each meaning."""
    by_meaning: dict[str, list[str]] = {}
    for column in sorted(report.get("meanings", ()), key=lambda column: not column["used"]):
        named = column["column"] + (f" ({column['detail']})" if column["detail"] else "")
        by_meaning.setdefault(column["meaning"] if column["used"] else "left out", []).append(named)
    width = max(map(len, by_meaning), default=0)
    return ["Columns:"] * bool(by_meaning) + [
        f"  {each:<{width}}  {some_of(names)}" for each, names in by_meaning.items()
    ]


def summary(headline: str, report: Mapping[str, Any], places: Mapping[str, str]) -> str:
    width = max(map(len, places), default=0) + 2
    *sentences, cost = remarks(report)
    lines = [headline, *(f"  {line}" for line in (*sentences, *column_lines(report), cost))]
    lines += [f"{name + ':':<{width}}{place}" for name, place in places.items()]
    return printable("\n".join(lines))
