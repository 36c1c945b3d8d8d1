"""Which columns become features, and how they are scaled."""

from collections.abc import Collection
from dataclasses import dataclass

from fewlabel.commands.label_next import PICK
from fewlabel.errors import InputError
from fewlabel.features.plan import FeaturePlan, is_usable
from fewlabel.features.scaling import Scaling
from fewlabel.options import Options, option
from fewlabel.tables.table import Table


@dataclass(frozen=True, kw_only=True)
class FeatureOptions(Options):
    """Columns."""

    id: str | None = option(None, "the column that names the rows; by default `id`, else row numbers", metavar="COL")
    features: tuple[str, ...] = option((), "the features; by default all columns that no option names", metavar="A,B")
    ignore: tuple[str, ...] = option((), "columns that are not features", metavar="A,B")
    text: tuple[str, ...] = option((), "columns of free text, used through their words", metavar="A,B")
    categories: tuple[str, ...] = option((), "columns that are categories even if they hold numbers", metavar="A,B")
    scale: str = option(
        "auto",
        "`auto` puts scalar columns on one scale and leaves vectors alone; `unit` gives every row length 1",
        choices=("auto", "standard", "minmax", "unit", "none"),
    )

    def plan(
        self, table: Table, taken: Collection[str | None], auto: Scaling, tfidf: bool = True
    ) -> tuple[FeaturePlan, dict[str, str]]:
        """The plan for a table whose columns `taken` have other roles, and why any column cannot be used."""
        features, ignored, text, categories = (
            [table.column(name, f"--{role}") for name in getattr(self, role)]
            for role in ("features", "ignore", "text", "categories")
        )
        named = [*features, *text, *categories]
        for name in named:
            if name in taken or name in ignored:
                raise InputError(f"Column {name!r} is named as a feature, but has another role too. Choose one.")
            if not is_usable(kind := table.schema.field(name).type):
                raise InputError(f"Column {name!r} holds {kind}, which cannot be a feature.")
        others = [name for name in table.schema.names if name not in (*taken, *ignored, table.id_column, PICK)]
        columns = list(dict.fromkeys(named if features else [*others, *named]))
        unusable = {}
        for name in columns:
            if not is_usable(kind := table.schema.field(name).type):
                unusable[name] = f"holds {kind}"
            elif name in (table.schema.pandas_metadata or {}).get("index_columns", ()) and name not in named:
                unusable[name] = "the index of a pandas table"
            elif name not in (*text, *categories):
                table.trusted(name)
        everywhere: Scaling = "standard" if self.scale == "standard" else "minmax" if self.scale == "minmax" else "none"
        plan = FeaturePlan(
            columns=tuple(name for name in columns if name not in unusable),
            required=frozenset(named),
            text=frozenset(text),
            categories=frozenset(categories),
            scalar_scaling=auto if self.scale == "auto" else everywhere,
            vector_scaling=everywhere,
            unit_length=self.scale == "unit",
            tfidf=tfidf,
        )
        return plan, unusable
