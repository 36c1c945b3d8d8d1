"""The options that name a recommender's columns, and those of its lists."""

from dataclasses import dataclass

from fewlabel.errors import InputError
from fewlabel.options import Options, option
from fewlabel.pipeline.run import RunOptions
from fewlabel.recommender.events import EventColumns
from fewlabel.recommender.parameters import Settings
from fewlabel.tables.options import ReadOptions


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


RECOMMEND_OPTIONS = (EventOptions, Settings, ScoringOptions, ReadOptions, RunOptions)
