"""Where the data files of a Delta table came from, as far back as its log goes, and so which of their rows are new."""

import json
import re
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
_ROWS_UPDATED = ("numTargetRowsUpdated", "num_target_rows_updated")
_SAME_COLUMN = re.compile(r"(?:\w+\.)?(\w+)(?:#\d+L?)? *(?:=|<=>) *(?:\w+\.)?\1(?:#\d+L?)?")

Key = tuple[str, ...]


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
    keys: frozenset[Key] = frozenset()
    """The columns by which merges on the way matched rows."""


@dataclass(frozen=True)
class _Commit:
    added: set[Location]
    removed: set[Location]
    step: Ancestry
    """What it may have done to the rows."""


def ancestries(
    snapshot: Snapshot, files: Iterable[Location], is_known: Callable[[Location], bool]
) -> dict[Location, Ancestry]:
    wanted, steps = set(files := list(files)), []
    for commit in _commits(snapshot):
        # A file that only gains a deletion vector is removed and added at once.
        if made := wanted & (commit.added - commit.removed):
            wanted = (wanted - made) | {file for file in commit.removed if not is_known(file)}
            steps.append((commit, made))
        if not wanted:
            break
    found = dict.fromkeys(wanted, Ancestry(is_updated=True, is_lost=True))
    for commit, made in reversed(steps):
        line = [found.get(file, Ancestry(frozenset([file]), has_unseen_rows=False)) for file in commit.removed]
        line.append(commit.step)
        ancestry = Ancestry(
            frozenset().union(*(each.sources for each in line)),
            any(each.has_unseen_rows for each in line),
            any(each.is_updated for each in line),
            any(each.is_overwritten for each in line),
            any(each.is_lost for each in line),
            frozenset().union(*(each.keys for each in line)),
        )
        found |= dict.fromkeys(made, ancestry)
    return {file: found[file] for file in files}


def inserted(
    files: Sequence[tuple[Array, Ancestry]], earlier: Array, keyed: Callable[[Key], tuple[Array, Array] | None]
) -> list[tuple[Array, Array]]:
    """For each file, which rows are new, and which may as well be updated ones.

    Rows are pairs of hashes: of all their cells, and of their id, or again of all cells if they have none. `keyed`
    gives hashes of some columns, in the files and in their sources, if it can.
    """
    sizes, rows = [len(rows) for rows, _ in files], np.concatenate([rows for rows, _ in files])
    is_new, is_doubtful = (
        np.repeat([ancestry.has_unseen_rows for _, ancestry in files], sizes),
        np.zeros(len(rows), bool),
    )

    def found_in(values: Array, others: Array, match: Callable[[Array, Array], Array] = among) -> Array:
        """Rows that are known to be old have the first claim."""
        order, found = np.argsort(is_new, kind="stable"), np.empty(len(values), bool)
        found[order] = match(values[order], others)
        return found

    if len(earlier):
        is_overwritten = any(ancestry.is_overwritten for _, ancestry in files)
        is_same = found_in(rows[:, 0], earlier[:, 0], carried_over if is_overwritten else among)
        changed = earlier[~among(earlier[:, 0], rows[is_same, 0])]
        is_new &= ~is_same
        if any(ancestry.is_updated for _, ancestry in files):
            others = np.flatnonzero(~is_same)[np.argsort(is_new[~is_same], kind="stable")]
            is_new[others[among(rows[others, 1], changed[:, 1])]] = False
        if (changed[:, 0] == changed[:, 1]).any():
            is_updated = np.repeat([ancestry.is_updated for _, ancestry in files], sizes)
            is_doubtful = is_new & is_updated & (rows[:, 0] == rows[:, 1])
    if is_doubtful.any():
        key, *other_keys = frozenset().union(*(ancestry.keys for _, ancestry in files)) or [()]
        is_traced = key and not other_keys and not any(ancestry.is_lost for _, ancestry in files)
        if is_traced and (keys := keyed(key)):
            is_new &= ~(is_doubtful & found_in(*keys))
            is_doubtful[:] = False
    cuts = np.cumsum(sizes)[:-1]
    return list(zip(np.split(is_new & ~is_doubtful, cuts), np.split(is_doubtful, cuts), strict=True))


def merge_key(predicate: str) -> Key:
    """Its columns, if it only says that each is equal in source and target. As deltalake and Spark write it:

    >>> merge_key("s.day = t.day AND t.shop = s.shop"), merge_key('["(shop#12L = shop#7L)"]')
    (('day', 'shop'), ('shop',))
    >>> merge_key("s.shop = t.shop AND t.is_current"), merge_key("s.shop = t.shop OR s.day = t.day")
    ((), ())
    """
    terms = re.split(r" and ", re.sub(r'[][()"`\\]', "", predicate), flags=re.IGNORECASE)
    names = [found[1] for term in terms if (found := _SAME_COLUMN.fullmatch(term.strip()))]
    return tuple(sorted(names)) if len(names) == len(terms) else ()


def _commits(snapshot: Snapshot) -> Iterator[_Commit]:
    """The newest first."""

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
        inserts_none, updates_none = (
            any(str(metrics.get(name)) == "0" for name in names) for names in (_ROWS_INSERTED, _ROWS_UPDATED)
        )
        adds_rows = changes_data and operation not in _ADDING_NO_ROWS and not inserts_none
        removed, stated = files(actions, "remove"), info.get("operationParameters") or {}
        is_merge, predicate = operation == "MERGE", stated.get("mergePredicate") or stated.get("predicate")
        step = Ancestry(
            has_unseen_rows=adds_rows,
            is_updated=operation == "UPDATE" or (is_merge and not updates_none),
            is_overwritten=adds_rows and bool(removed) and not is_merge,
            keys=frozenset([merge_key(str(predicate))] if is_merge else []),
        )
        yield _Commit(files(actions, "add"), removed, step)
