"""Finds the benchmarks, runs each in a process of its own, and records its rows on the pages."""

import importlib
import multiprocessing
import pkgutil
import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import date
from multiprocessing.connection import Connection
from pathlib import Path

import benchmarks
from benchmarks import headlines, machine, page
from benchmarks.harness import Row, Settings
from benchmarks.page import Bench, Run

_ROOT = Path(__file__).resolve().parents[1]
README = _ROOT / "README.md"
PAGES = (
    _ROOT / "docs" / "benchmarks.md",
    *(
        _ROOT / "docs" / "benchmarks" / f"{name}.md"
        for name in ["accuracy", "sweeps", "memory", "costs", "speed", "running"]
    ),
)
"""A benchmark goes to the first that has a slot for it."""
_PAGE_BREAK = "\f\n"


def discover() -> dict[str, Bench]:
    """By name, in the order of their modules and then of their definitions."""
    known: dict[str, Bench] = {}
    for module in pkgutil.walk_packages(benchmarks.__path__, "benchmarks."):
        if not module.name.endswith(".__main__"):
            for name, bench in vars(importlib.import_module(module.name)).items():
                if name.startswith("bench_") and known.setdefault(name.removeprefix("bench_"), bench) is not bench:
                    raise ValueError(f"{module.name} defines a second {name}")
    return known


def text_of(pages: Sequence[Path]) -> str:
    """The pages as one text, since they share their list of machines and each benchmark has one place in all."""
    return _PAGE_BREAK.join(path.read_text() for path in pages)


def blank_page(known: dict[str, Bench]) -> str:
    """The published pages as one, without their figures."""
    return page.written(text_of(PAGES), known, {}).replace(_PAGE_BREAK, "\n")


def run(names: list[str], known: dict[str, Bench], settings: Settings, pages: Sequence[Path]) -> list[str]:
    """Gives the names of those that failed."""
    _record(pages, known, {})
    failed = []
    for name in names:
        print(f"{name}:", flush=True)
        started = time.perf_counter()
        rows, is_whole = _in_fresh_process(known[name], settings)
        _record(pages, known, {name: Run(rows, str(date.today()), machine.described(settings.repeats), is_whole)})
        print(f"{name} {'took' if is_whole else 'FAILED after'} {time.perf_counter() - started:.0f} s", flush=True)
        failed += [] if is_whole else [name]
    return failed


def _in_fresh_process(bench: Bench, settings: Settings) -> tuple[list[Row], bool]:
    """So cold calls are cold, no JVM lingers, and a crash costs one benchmark."""
    context, rows = multiprocessing.get_context("spawn"), []
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_send_rows, args=(bench, settings, sender))
    process.start()
    sender.close()
    with suppress(EOFError):
        while True:
            rows.append(receiver.recv())
            print("  " + "; ".join(f"{heading}: {cell}" for heading, cell in rows[-1].items()), flush=True)
    process.join()
    return rows, process.exitcode == 0 and bool(rows)


def _send_rows(bench: Bench, settings: Settings, sender: Connection) -> None:
    for row in bench(settings):
        sender.send(row)


def _record(pages: Sequence[Path], known: dict[str, Bench], new: dict[str, Run]) -> None:
    text = text_of(pages)
    runs = page.runs_on(text) | new
    for path, rewritten in zip(pages, page.written(text, known, runs).split(_PAGE_BREAK), strict=True):
        _replace(path, rewritten)
    if pages == PAGES:
        _replace(README, headlines.written(README.read_text(), runs))


def _replace(path: Path, text: str) -> None:
    draft = path.with_name(f".{path.name}.new")
    draft.write_text(text)
    draft.replace(path)
