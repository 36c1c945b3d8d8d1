"""`recommend`, and what `predict`, `update` and `stream` do with its model."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from fewlabel.commands.catalog import Command, refuse_unknown
from fewlabel.commands.examples import NO_FEATURES
from fewlabel.commands.result import Result
from fewlabel.commands.run import Run, RunOptions, running
from fewlabel.commands.trained import TrainedModel
from fewlabel.errors import InputError
from fewlabel.learners.recommender.events import EventColumns, Survey
from fewlabel.learners.recommender.jobs import blank, learned, listed
from fewlabel.learners.recommender.parameters import METHOD, Factorization, Settings
from fewlabel.options import Options, option
from fewlabel.report.summary import counted
from fewlabel.storable import storable
from fewlabel.storage import Location
from fewlabel.streaming.recommending import Recommending, event_columns
from fewlabel.streaming.settings import refuse_changes
from fewlabel.tables.options import ReadOptions
from fewlabel.tables.reading import Typing
from fewlabel.tables.table import Table


@dataclass(frozen=True, kw_only=True)
class WhoAndWhat(Options):
    """Events, for a recommender."""

    user: str | None = option(None, "the column of users' ids", metavar="COL")
    item: str | None = option(None, "the column of items' ids", metavar="COL")


@dataclass(frozen=True, kw_only=True)
class EventOptions(WhoAndWhat):
    """Events, for a recommender."""

    time: str | None = option(None, "the column of dates or numbers that puts events in order", metavar="COL")

    def named(self) -> EventColumns:
        if not (self.user and self.item and self.time):
            raise InputError("A recommender needs the columns of its events: --user COL --item COL --time COL.")
        if len({self.user, self.item, self.time}) < 3:
            raise InputError("--user, --item and --time must name three different columns.")
        return EventColumns(self.user, self.item, self.time)


@dataclass(frozen=True, kw_only=True)
class ScoringOptions(Options):
    """Scoring a recommender."""

    batch_rows: int = option(20, "how many events are scored before any of them is learned", at_least=1)


@dataclass(frozen=True, kw_only=True)
class ListOptions(Options):
    """Lists, for a recommender."""

    user: str | None = option(None, "the column of users' ids; by default the model's", metavar="COL")
    k: int | None = option(None, "the length of each user's list; by default the model's")


@storable("recommender")
@dataclass(frozen=True, kw_only=True)
class Recommender(TrainedModel):
    """It has no features. Its `target_options` name the columns of its events."""

    parameters: Factorization

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"columns": self.target_options}

    def continued(self, given: dict[str, Any]) -> dict[str, Any]:
        """`given`, over the model's own options."""
        given = self.target_options | self.options | {name: value for name, value in given.items() if value is not None}
        if Settings(factors=given["factors"]).factors != self.options["factors"]:
            raise InputError(f"This model has {self.options['factors']} factors. Leave out --factors, or start anew.")
        return given


def _saved(settings: Settings, named: EventColumns, parameters: Factorization) -> Recommender:
    return Recommender(
        task="recommend",  # type: ignore[arg-type]
        method=METHOD,
        options=settings.values(),
        target_options=dict(vars(named)),
        id_column=None,
        encoding=NO_FEATURES,
        classes=None,
        rows_seen=parameters.events,
        parameters=parameters,
    )


def _write_lists(run: Run, model: Factorization, settings: Settings, table: Table, user: str) -> int:
    """Gives the number of rows written."""
    run.engine.phase = "write"
    return run.write_tables(listed(model, settings, table.parts, user))


def recommend(
    data: Any, given: dict[str, Any], start: Recommender | None = None, folder: Location | None = None
) -> Result:
    """With `start`, the model in `folder`, this is `update`."""
    command, given = ("update", start.continued(given)) if start else ("recommend", given)
    events, settings, scoring = (EventOptions.pop_from(given), Settings.pop_from(given), ScoringOptions.pop_from(given))
    reading, options = ReadOptions.pop_from(given), RunOptions.pop_from(given)
    refuse_unknown(given, "update of a recommender" if start else command, RECOMMEND.options)
    named = events.named()
    with running(command, options, reading, {"input": data}, (events, settings, scoring), folder or start) as run:
        table = run.read("input", Typing([named.user, named.item]))
        columns = event_columns(table, named)
        table.trusted(columns.time)
        run.engine.phase = "prepare"
        survey = table.parts.aggregate("survey the events", columns.survey, Survey.merge)
        before = start.parameters if start else blank(run.engine, settings)
        model, scores = learned(
            before, settings, table.parts, columns, survey, table.rows, options.seed, scoring.batch_rows
        )
        facts = {"method": METHOD, "rows": table.rows, "options": settings.values(), **model.sizes, **scores.facts()}
        facts["pairs"] = _write_lists(run, model, settings, table, columns.user)
        run.notes += scores.notes(settings.k)
        known = f"{counted(model.user_count, 'user')} and {counted(len(model.item_ids), 'item')}"
        headline = f"Learned {counted(table.rows, 'event')} by {METHOD}. The model knows {known}."
        return run.finish(headline, facts, _saved(settings, named, model))


def predict_lists(model: Recommender, folder: Location | None, data: Any, given: dict[str, Any]) -> Result:
    lists, reading, options = ListOptions.pop_from(given), ReadOptions.pop_from(given), RunOptions.pop_from(given)
    refuse_unknown(given, "predict with a recommender", (ListOptions, ReadOptions, RunOptions))
    user, settings = lists.user or model.target_options["user"], Settings(**model.options)
    settings = settings if lists.k is None else replace(settings, k=lists.k)
    with running("predict", options, reading, {"input": data}, (lists,), folder or model) as run:
        table = run.read("input", Typing([user]))
        named_by = "--user" if lists.user else "the model"
        pairs = _write_lists(run, model.parameters, settings, table, table.column(user, named_by))
        headline = f"Made {counted(pairs, 'recommendation')} for the users in {counted(table.rows, 'row')}."
        return run.finish(headline, {"method": METHOD, "rows": table.rows, "pairs": pairs})


def recommending(
    given: dict[str, Any], stored: dict[str, Any], start: TrainedModel | None, format: str, seed: int
) -> Recommending:
    """A stream's consumer. `stored` are the settings of a stream that is continued, and `start` is `--from`."""
    if (start is not None and not isinstance(start, Recommender)) or (stored and "user" not in stored):
        raise InputError("--user and --item are for a recommender, which this model or stream is not. Start a new one.")
    if given.pop("method", METHOD) != METHOD:
        raise InputError(f"A recommender's only method is {METHOD}. Leave out --method.")
    earlier = {name: value for name, value in stored.items() if name not in ("format", "seed")}
    given = start.continued(earlier | given) if start else earlier | given
    groups = events, learner, reading = (
        EventOptions.pop_from(given),
        Settings.pop_from(given),
        ReadOptions.pop_from(given),
    )
    refuse_unknown(given, "stream of events", tuple(map(type, groups)))
    settings = events.values() | learner.values() | reading.values() | {"format": format, "seed": seed}
    if stored:
        fixed = ("user", "item", "time", "factors", "k", "allow_repeats", "format", "seed")
        refuse_changes(stored, {name: settings[name] for name in fixed})
    named = events.named()
    return Recommending(learner, named, reading, format, seed, start, partial(_saved, learner, named), settings)


RECOMMENDER: dict[str, Any] = {f"{METHOD} (of recommend)": Settings}
"""For the `methods` of the commands that continue a recommender."""
RECOMMEND = Command(recommend, ("INPUT",), (EventOptions, Settings, ScoringOptions, ReadOptions, RunOptions))
