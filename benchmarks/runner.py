"""Finds the benchmarks, runs each in a process of its own, and records its rows on the page."""

import importlib
import multiprocessing
import pkgutil
import time
from contextlib import suppress
from datetime import date
from multiprocessing.connection import Connection
from pathlib import Path

import benchmarks
from benchmarks import headlines, machine, page
from benchmarks.harness import Row, Settings
from benchmarks.page import Bench, Run

PAGE = Path(__file__).resolve().parents[1] / "docs" / "benchmarks.md"
README = PAGE.parents[1] / "README.md"


def discover() -> dict[str, Bench]:
    """By name, in the order of their modules and then of their definitions."""
    known: dict[str, Bench] = {}
    for module in pkgutil.walk_packages(benchmarks.__path__, "benchmarks."):
        if not module.name.endswith(".__main__"):
            for name, bench in vars(importlib.import_module(module.name)).items():
                if name.startswith("bench_") and known.setdefault(name.removeprefix("bench_"), bench) is not bench:
                    raise ValueError(f"{module.name} defines a second {name}")
    return known


def run(names: list[str], known: dict[str, Bench], settings: Settings, path: Path) -> list[str]:
    """Gives the names of those that failed."""
    if not path.exists():
        path.write_text(page.written(PAGE.read_text(), known, {}))
    _record(path, known, {})
    failed = []
    for name in names:
        print(f"{name}:", flush=True)
        started = time.perf_counter()
        rows, is_whole = _in_fresh_process(known[name], settings)
        _record(path, known, {name: Run(rows, str(date.today()), machine.described(settings.repeats), is_whole)})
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


def _record(path: Path, known: dict[str, Bench], new: dict[str, Run]) -> None:
    text = path.read_text()
    runs = page.runs_on(text) | new
    _replace(path, page.written(text, known, runs))
    if path.resolve() == PAGE:
        _replace(README, headlines.written(README.read_text(), runs))


def _replace(path: Path, text: str) -> None:
    draft = path.with_name(f".{path.name}.new")
    draft.write_text(text)
    draft.replace(path)
