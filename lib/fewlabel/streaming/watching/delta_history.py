"""Where the data files of a Delta table came from, as far back as its log goes, and so which of their rows are new."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

import numpy as np

from fewlabel.blocks import Array
from fewlabel.storage import Location
from fewlabel.streaming.row_hashes import among, carried_over
from fewlabel.tables.input_file import Snapshot

_ADDING_NO_ROWS = ("UPDATE", "DELETE", "OPTIMIZE", "RESTORE", "REORG")
_ROWS_INSERTED = ("numTargetRowsInserted", "num_target_rows_inserted")


@dataclass(frozen=True)
class Ancestry:
    sources: frozenset[Location] = frozenset()
    """The known files that it was made from."""
    has_unseen_rows: bool = True
    """Whether it may hold rows that those did not."""
    is_updated: bool = False
    """Whether rows may have been changed on the way."""
    is_overwritten: bool = False
    """Whether its writer replaced the sources, and need not have kept any of their rows."""
    is_lost: bool = False
    """Whether the log no longer tells."""


def ancestries(
    snapshot: Snapshot, files: Iterable[Location], is_known: Callable[[Location], bool]
) -> dict[Location, Ancestry]:
    wanted, steps = set(files := list(files)), []
    for operation, adds_rows, added, removed in _commits(snapshot):
        # A file that only gains a deletion vector is removed and added at once.
        if made := wanted & (added - removed):
            wanted = (wanted - made) | {file for file in removed if not is_known(file)}
            steps.append((operation, adds_rows, made, removed))
        if not wanted:
            break
    found = dict.fromkeys(wanted, Ancestry(is_updated=True, is_lost=True))
    for operation, adds_rows, made, removed in reversed(steps):
        parents = [found.get(file, Ancestry(frozenset([file]), has_unseen_rows=False)) for file in removed]
        ancestry = Ancestry(
            frozenset().union(*(parent.sources for parent in parents)),
            adds_rows or any(parent.has_unseen_rows for parent in parents),
            operation in ("UPDATE", "MERGE") or any(parent.is_updated for parent in parents),
            (adds_rows and bool(removed) and operation != "MERGE") or any(p.is_overwritten for p in parents),
            any(parent.is_lost for parent in parents),
        )
        found |= dict.fromkeys(made, ancestry)
    return {file: found[file] for file in files}


def inserted(files: Sequence[tuple[Array, Ancestry]], earlier: Array) -> list[Array]:
    """For each file, which of its rows are new. Rows are pairs of hashes: of all their cells, and of their id."""
    sizes = [len(rows) for rows, _ in files]
    is_new = np.repeat([ancestry.has_unseen_rows for _, ancestry in files], sizes)
    if len(earlier):
        # Rows that are known to be old have the first claim on the earlier ones.
        order = np.argsort(is_new, kind="stable")
        hashes, ids = np.concatenate([rows for rows, _ in files])[order].T
        is_overwritten = any(ancestry.is_overwritten for _, ancestry in files)
        is_old = (carried_over if is_overwritten else among)(hashes, earlier[:, 0])
        if any(ancestry.is_updated for _, ancestry in files):
            changed = earlier[~among(earlier[:, 0], hashes[is_old]), 1]
            is_old[~is_old] = among(ids[~is_old], changed)
        is_new[order[is_old]] = False
    return np.split(is_new, np.cumsum(sizes)[:-1])


def _commits(snapshot: Snapshot) -> Iterator[tuple[str, bool, set[Location], set[Location]]]:
    """The newest first: the operation, whether it may bring new rows, and the files added and removed."""

    def files(actions: list[dict[str, Any]], kind: str) -> set[Location]:
        paths = (unquote(action[kind]["path"]) for action in actions if action.get(kind))
        return {Location.of(path) if path.startswith("/") or ":/" in path else snapshot.table / path for path in paths}

    for version in range(snapshot.version, -1, -1):
        if not (log := snapshot.table / f"_delta_log/{version:020}.json").exists():
            return
        actions = [json.loads(line) for line in log.read().splitlines() if line.strip()]
        info: dict[str, Any] = next((action["commitInfo"] for action in actions if action.get("commitInfo")), {})
        operation, metrics = info.get("operation", ""), info.get("operationMetrics") or {}
        changes_data = any(action["add"].get("dataChange", True) for action in actions if action.get("add"))
        inserts_none = any(str(metrics.get(name)) == "0" for name in _ROWS_INSERTED)
        adds_rows = changes_data and operation not in _ADDING_NO_ROWS and not inserts_none
        yield operation, adds_rows, files(actions, "add"), files(actions, "remove")
