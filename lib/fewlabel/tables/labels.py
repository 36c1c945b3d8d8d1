"""Labels: from the user's values to class numbers, and back in their own type and spelling."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fewlabel.blocks import UNLABELED, Array, Shared
from fewlabel.errors import InputError, listed
from fewlabel.features.categories import spelled, without_point_zero
from fewlabel.features.part import Part
from fewlabel.storable import storable

MOST_CLASSES = 10_000

_LIKE_NO_LABEL = {"-1", "-1.0", "?", "-", "na", "n/a", "null", "none", "unknown", "unlabeled", "unlabelled"}


@storable("classes")
@dataclass(frozen=True)
class Classes:
    names: tuple[str, ...]
    arrow_schema: Array
    """The bytes of an Arrow schema whose one field has the labels' type."""

    @staticmethod
    def of(names: tuple[str, ...], kind: pa.DataType) -> "Classes":
        try:
            pa.array(names, pa.string()).cast(kind)
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):  # labels from another file need not fit the column
            kind = pa.string()
        return Classes(names, np.frombuffer(pa.schema([("label", kind)]).serialize(), np.uint8))

    @property
    def type(self) -> pa.DataType:
        return pa.ipc.read_schema(pa.py_buffer(self.arrow_schema)).field(0).type

    @property
    def values(self) -> pa.Array:
        return pa.array(self.names, pa.string()).cast(self.type)


@dataclass(frozen=True, kw_only=True)
class LabelSource:
    """Where each row's label is, and what counts as none."""

    column: str
    unlabeled: str | None = None
    fold_case: bool = False
    extra: Shared[pa.Table] | None = None
    """Labels from other files: `id`, `name` and `origin`."""

    def names_in(self, values: pa.Array) -> pa.Array:
        """Labels as text; null for no label."""
        names = spelled(values)
        blank = pc.is_in(names, pa.array(["", "nan", "NaN", "NAN"]))
        if self.unlabeled is not None:
            marks = {self.unlabeled.strip(), re.sub(r"^(-?\d+)\.0*$", r"\1", self.unlabeled.strip())}
            marks |= {f"{mark}.0" for mark in marks if re.fullmatch(r"-?\d+", mark)}
            blank = pc.or_(blank, pc.is_in(names, pa.array(marks)))
        return pc.if_else(blank, None, names)

    def names(self, part: Part) -> pa.Array:
        own = pa.nulls(len(part), pa.string())
        if self.column in part.table.column_names:
            if pa.types.is_nested(part.table[self.column].type):
                raise part.error(0, self.column, "a label must be a single value, not a list or a structure.")
            own = self.names_in(part.column(self.column))
        if self.extra is None:
            return own
        extra = self.extra.value
        added = extra.take(pc.index_in(part.ids, extra["id"].combine_chunks()))
        names = added["name"].combine_chunks()
        if (at := pc.index(pc.not_equal(self.folded(own), self.folded(names)), True).as_py()) >= 0:
            problem = f"the label is {own[at].as_py()!r}, but {added['origin'][at]} gives {names[at].as_py()!r}."
            raise part.error(at, self.column, f"{problem} Correct one of them.")
        return pc.coalesce(own, names)

    def folded(self, names: pa.Array) -> pa.Array:
        """One spelling for all names of a class."""
        return without_point_zero(pc.utf8_lower(names) if self.fold_case else names)

    def numbers(self, part: Part, classes: Classes) -> Array:
        known = self.folded(pa.array(classes.names, pa.string()))
        numbers: Array = pc.index_in(self.folded(self.names(part)), known).fill_null(UNLABELED).to_numpy()
        return numbers


@dataclass(frozen=True)
class LabelProfile:
    counts: Counter[str]
    extra_found: int

    @staticmethod
    def of(part: Part, source: LabelSource) -> "LabelProfile":
        found = source.names(part).drop_null().value_counts()[: MOST_CLASSES + 1]
        counts = Counter(dict(zip(found.field(0).to_pylist(), found.field(1).to_pylist(), strict=True)))
        extra_found = pc.is_in(part.ids, source.extra.value["id"].combine_chunks()).true_count if source.extra else 0
        return LabelProfile(counts, extra_found)

    def merge(self, other: "LabelProfile") -> "LabelProfile":
        counts = self.counts if len(self.counts) > MOST_CLASSES else self.counts + other.counts
        return LabelProfile(counts, self.extra_found + other.extra_found)

    def classes(
        self, source: LabelSource, kind: pa.DataType, keep_case: bool, known: Classes | None = None
    ) -> tuple[Classes, tuple[int, ...]]:
        """The classes, `known` ones first and the rest in the order of their values, and the count of each."""
        if len(self.counts) > MOST_CLASSES:
            raise InputError(
                f"Column {source.column!r} has over {MOST_CLASSES:,} distinct labels, which is the limit. "
                "To predict a quantity, use `regress`."
            )
        old = known.names if known else ()
        seen = list(dict.fromkeys([*old, *sorted(self.counts, key=lambda name: (-self.counts[name], name))]))
        spelling: dict[str, str] = {}
        counts: Counter[str] = Counter()
        for name, identity in zip(seen, source.folded(pa.array(seen, pa.string())).to_pylist(), strict=True):
            counts[spelling.setdefault(identity, name)] += self.counts[name]
        by_lower_case = defaultdict(list)
        for name in counts:
            by_lower_case[name.lower()].append(name)
        for alike in by_lower_case.values():
            if len(alike) > 1 and not keep_case and not set(alike) <= set(old):
                raise InputError(
                    f"Column {source.column!r} has the labels {listed(alike)}, which differ only in letter case. "
                    "Give --label-case fold if they are one class, or --label-case keep if not."
                )
        new = Classes.of(tuple(name for name in counts if name not in old), known.type if known else kind)
        names = (*old, *(new.names[at] for at in pc.sort_indices(new.values).to_pylist()))
        return Classes.of(names, known.type if known else kind), tuple(counts.get(name, 0) for name in names)

    def check_can_learn(self, source: LabelSource, classes: Classes, table_name: str, rows: int) -> None:
        where = f"{table_name}, column {source.column!r}"
        if not classes.names:
            raise InputError(f"{where}: no row has a label. Label a few rows of each class.")
        if len(classes.names) == 1:
            raise InputError(f"{where}: the only class is {classes.names[0]!r}. Label rows of at least two classes.")
        name, count = self.counts.most_common(1)[0]
        no_blanks = self.counts.total() == rows and source.unlabeled is None
        if no_blanks and len(classes.names) > 2 and count > rows / 2 and name.lower() in _LIKE_NO_LABEL:
            raise InputError(
                f"{where}: no label is blank, and {count:,} of {rows:,} are {name!r}. If that means no label, give "
                f"--unlabeled {name}; if it is a class, give --unlabeled ''."
            )
