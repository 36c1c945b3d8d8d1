"""From a table to the data set that learners see."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from fewlabel.blocks import Dataset, Rows
from fewlabel.commands.columns import FeatureOptions
from fewlabel.commands.targets import Count, Targets
from fewlabel.errors import InputError
from fewlabel.features.categories import CategoryEncoder
from fewlabel.features.encoder import Mergeable
from fewlabel.features.encoding import Encoding
from fewlabel.features.part import Part
from fewlabel.features.scaling import Scaling
from fewlabel.features.text import TextEncoder
from fewlabel.report.summary import counted, some_of
from fewlabel.tables.ids import IdProfile, OrderedTable, in_id_order
from fewlabel.tables.table import Table

NO_FEATURES = Encoding((), "float32", None, False)

_IDS, _TARGETS = ("ids",), ("targets",)


class AllLeftOut(InputError):
    """The table has columns that might have been features, but none is of use."""


@dataclass(frozen=True)
class Examples:
    """A surveyed table, and how its rows become features and targets."""

    table: Table
    ids: IdProfile
    encoding: Encoding
    targets: Targets
    left_out: dict[str, str]
    unseen: dict[str, int] = field(default_factory=dict)
    """By column, how many rows have a category that the encoding lacks."""

    @staticmethod
    def fitted(
        table: Table, columns: FeatureOptions, targets: Targets, auto: Scaling, tfidf: bool = True
    ) -> "Examples":
        """With preprocessing fitted to this table, in one job."""
        plan, unusable = columns.plan(table, targets.columns, auto, tfidf)
        profiles = _survey(table, targets, plan.profile)
        settled = targets.settled(profiles[_TARGETS], table, continuing=False)
        fitted = plan.fit(profiles)
        if fitted.free_text:
            plan = replace(plan, text=plan.text | fitted.free_text)
            fitted = plan.fit(
                profiles | dict(table.survey("count words", replace(plan, columns=tuple(fitted.free_text)).profile))
            )
        left_out = unusable | fitted.left_out
        if not fitted.encoding.width:
            reasons = f" Left out: {_reasons(left_out)}." if left_out else ""
            error = AllLeftOut if left_out else InputError
            raise error(f"{table.name} has no column to use as a feature.{reasons} See --features and --text.")
        return Examples(table, profiles[_IDS], fitted.encoding, settled, left_out)

    @staticmethod
    def encoded(table: Table, encoding: Encoding, targets: Targets, continuing: bool = True) -> "Examples":
        """With preprocessing that was fitted before."""
        encoding = bound(encoding, table)
        categorical = [encoder for encoder in encoding.encoders if isinstance(encoder, CategoryEncoder)]
        shared = table.parts.engine.share(categorical)

        def unseen_in(part: Part) -> dict[str, Count]:
            known = {each.column: CategoryEncoder.encode(each, part, np.dtype(np.float32)).nnz for each in shared.value}
            return {column: Count(len(part) - count) for column, count in known.items()}

        profiles = _survey(table, targets, unseen_in)
        settled = targets.settled(profiles[_TARGETS], table, continuing)
        unseen = {each.column: count for each in categorical if (count := profiles[each.column].count)}
        return Examples(table, profiles[_IDS], encoding, settled, {}, unseen)

    @property
    def facts(self) -> dict[str, Any]:
        """What `report.json` says of the columns."""
        return {"features": self.encoding.width, "left_out": self.left_out}

    @property
    def notes(self) -> list[str]:
        unseen = some_of(f"{column} ({counted(count, 'row')})" for column, count in self.unseen.items())
        return left_out_notes(self.left_out) + [f"Categories that the model has not seen: {unseen}."] * bool(unseen)

    def refuse_repeated_ids(self) -> None:
        if (column := self.table.id_column) is not None:
            ordered = in_id_order(self.table, self.ids, lambda part: part.table.select([column]))
            if not ordered.is_checked:
                ordered.table.parts.collect("order the ids", len)

    def by_id(self) -> tuple["Examples", OrderedTable]:
        """The same features with their rows in id order."""
        needed = list(dict.fromkeys(filter(None, [self.table.id_column, *self.encoding.columns])))
        ordered = in_id_order(self.table, self.ids, lambda part: part.table.select(needed))
        return replace(self, table=ordered.table), ordered

    def dataset(self, seed: int) -> Dataset:
        return dataset_of(self.table, self.encoding, self.targets, seed)


def bound(encoding: Encoding, table: Table) -> Encoding:
    """The encoding, reading each column by this table's spelling of its name."""
    encoders = []
    for encoder in encoding.encoders:
        column = table.column(encoder.column, "the model")
        encoders.append(replace(encoder, column=column if reads_text(encoder) else table.trusted(column)))
    return replace(encoding, encoders=tuple(encoders))


def reads_text(encoder: object) -> bool:
    return isinstance(encoder, CategoryEncoder | TextEncoder)


def dataset_of(table: Table, encoding: Encoding, targets: Targets, seed: int) -> Dataset:
    engine = table.parts.engine
    shared, open_part = engine.share((encoding, targets)), table.parts.open

    def rows_of(part: Part) -> Rows:
        encoding, targets = shared.value
        features, original = encoding.encode(part), encoding.in_place(part)
        # Features that are the table's own memory are stored already, and are not kept a second time.
        is_original = (
            original is not None and isinstance(features, np.ndarray) and np.may_share_memory(features, original)
        )
        return Rows(part.address, None if is_original else features, targets.values(part), targets.weights(part))

    def completed(pair: tuple[int, Rows]) -> Rows:
        key, rows = pair
        return replace(rows, features=shared.value[0].in_place(open_part(key))) if rows.features is None else rows

    engine.phase = "fit"
    return Dataset(
        blocks=table.parts.map(rows_of).keep().keyed().map(completed),
        starts=table.starts,
        rows=table.rows,
        width=encoding.width,
        dtype=np.dtype(encoding.dtype),
        nonzeros=None if encoding.entries_per_row is None else round(encoding.entries_per_row * table.rows),
        labeled_rows=targets.labeled_rows,
        classes=targets.classes.names if targets.classes else (),
        class_counts=targets.class_counts,
        units=encoding.units,
        seed=seed,
    )


def _survey(table: Table, targets: Targets, further: Callable[[Part], Mapping[Any, Mergeable]]) -> dict[Any, Any]:
    def profile(part: Part) -> dict[Any, Mergeable]:
        return {_IDS: IdProfile.of(part), _TARGETS: targets.profile(part), **further(part)}

    table.parts.engine.phase = "prepare"
    return dict(table.survey("survey the columns", profile))


def left_out_notes(left_out: dict[str, str]) -> list[str]:
    return [f"Columns left out: {_reasons(left_out)}."] if left_out else []


def _reasons(left_out: dict[str, str]) -> str:
    return some_of(f"{name} ({reason})" for name, reason in left_out.items())
