"""The jobs: events go to their users' blocks, which learn side by side; then their copies of the items are merged."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa

from fewlabel.blocks import Array, Blocks, Engine, Shared, grouped
from fewlabel.blocks.randomness import hashes
from fewlabel.recommender.cohort import Cohort
from fewlabel.recommender.events import IN_TIME_ORDER, NO_IDS, EventColumns, Ids, Survey, ids_in
from fewlabel.recommender.parameters import Factorization, Items, Settings, Users
from fewlabel.recommender.scores import RankingScores
from fewlabel.tables.part import Part

EVENTS_PER_BLOCK = 1 << 22
_EVENTS_PER_TASK = 2000
_MOST_ROUNDS = 32
_SCORING_WORK = 10**10
"""Events times items, beyond which only a sample of the events is scored."""
_SCORED_TOGETHER = 20

_NO_ITEMS = np.empty(0, np.int32)
_NO_EVENTS = pa.table({"user": NO_IDS.texts, "item": _NO_ITEMS, "time": np.empty(0), "address": np.empty(0, np.int64)})


def blank(engine: Engine, settings: Settings) -> Factorization:
    users = Users.none(settings.factors)
    return Factorization(NO_IDS, Items(users.factors, np.empty(0), _NO_ITEMS, 0), Blocks.of(engine, [users]))


@dataclass(frozen=True)
class _Lesson:
    """What some blocks of users have learned in a round."""

    items: Items
    weights: Array
    """How much each item has moved. A block that never met an item has no say in it."""
    latest: pa.Table
    reach: int
    scores: RankingScores
    users: int

    def merge(self, other: "_Lesson") -> "_Lesson":
        ours, theirs, weights = self.items, other.items, self.weights + other.weights
        share = other.weights / np.where(weights > 0, weights, 1)
        factors = ours.factors + share[:, None].astype(np.float32) * (theirs.factors - ours.factors)
        effort = ours.effort + share * (theirs.effort - ours.effort)
        items = Items(factors, effort, _NO_ITEMS, max(ours.known, theirs.known))
        latest = pa.concat_tables([self.latest, other.latest]).sort_by(IN_TIME_ORDER)[-self.reach :]
        return _Lesson(items, weights, latest, self.reach, self.scores.merge(other.scores), self.users + other.users)


@dataclass(frozen=True)
class _Round:
    """A span of time, in which each block of users works alone."""

    settings: Settings
    seed: int
    items: Shared[Items]
    users: Blocks[Users]
    events: Blocks[pa.Table]
    keys: range
    """Those of this round's `events`, one for each block of users."""
    seen: int
    size: int
    batch_rows: int
    stride: int

    def __call__(self, key: int, _: Iterator[None]) -> tuple[Users, _Lesson]:
        events, before = self.events.open(self.keys[key]), self.items.value
        users = self.users.open(key % len(self.users.keys))
        if len(self.users.keys) < len(self.keys):
            users = users.take(users.ids.homes(len(self.keys)) == key)
        cohort = Cohort(self.settings, before, users, events["user"].combine_chunks(), events["item"].to_numpy())
        position = np.arange(len(events))
        draws = hashes(self.seen + position, self.seed, "negatives", key)
        sample = position[position // _SCORED_TOGETHER % self.stride == 0]
        batches, sums = [], []
        for batch, at in grouped(sample // self.batch_rows):
            cohort.learn(draws[: batch * self.batch_rows])
            if cohort.items.known:
                batches.append(self.seen // self.batch_rows + batch * self.size // len(events))
                sums.append(cohort.score(sample[at]))
        cohort.learn(draws)
        scores = RankingScores().merge(RankingScores(np.array(batches), np.array(sums))) if sums else RankingScores()
        moved = np.linalg.norm(cohort.items.factors - before.factors, axis=1).astype(np.float64)
        latest = events.select(["item", "time", "address"])[-self.settings.reach :]
        return cohort.users, _Lesson(cohort.items, moved, latest, self.settings.reach, scores, len(cohort.users.ids))


def learned(
    model: Factorization,
    settings: Settings,
    parts: Blocks[Part],
    columns: EventColumns,
    survey: Survey,
    rows: int,
    seed: int,
    batch_rows: int | None,
) -> tuple[Factorization, RankingScores]:
    """`model` after the events, each scored before its batch is learned. Without `batch_rows` they are one batch."""
    engine, item_ids = parts.engine, model.item_ids.including(survey.firsts["item"].combine_chunks())
    items = model.items.grown(len(item_ids), seed)
    least = max(settings.user_blocks, len(model.users.keys), math.ceil((model.events + rows) / EVENTS_PER_BLOCK))
    blocks = 1 << (least - 1).bit_length()
    rounds = min(math.ceil(rows / blocks / _EVENTS_PER_TASK), _MOST_ROUNDS) if blocks > 1 and batch_rows else 1
    # Early rounds are short: until the factors have directions, blocks would each choose their own.
    bounds = np.unique(np.quantile(survey.times, (np.arange(1, rounds) / rounds) ** 2, method="lower"))
    catalogue = engine.share(item_ids)

    def send(part: Part) -> Iterator[tuple[int, int, pa.Table]]:
        events = columns.events(part)
        events = events.set_column(1, "item", pa.array(catalogue.value.positions(events["item"])))
        round = np.searchsorted(bounds, events["time"].to_numpy())
        keys = round * blocks + Ids.of(events["user"].combine_chunks()).homes(blocks)
        return ((key, 0, events.take(at)) for key, at in grouped(keys))

    def receive(key: int, pieces: Iterator[pa.Table]) -> tuple[pa.Table, Array]:
        events = pa.concat_tables([_NO_EVENTS, *pieces]).sort_by(IN_TIME_ORDER).combine_chunks()
        return events, len(events) * (np.arange(len(bounds) + 1) == key // blocks)

    keys = range(blocks * (len(bounds) + 1))
    with engine.during("prepare"):
        events, sizes = parts.shuffle_and_aggregate("group events by user", send, receive, lambda a, b: a + b, keys)
    catalogue.release()
    stride = math.ceil(rows * (len(item_ids) + settings.reach) / _SCORING_WORK)
    users, seen, scores = model.users, model.events, RankingScores()
    for number, size in enumerate(sizes.tolist()):
        if not size:
            continue
        shared, own = engine.share(items), keys[number * blocks : (number + 1) * blocks]
        round = _Round(settings, seed, shared, users, events, own, seen, size, batch_rows or rows, stride)
        users, lesson = Blocks(engine, [0], int).shuffle_and_aggregate(
            "score and learn", lambda _: (), round, _Lesson.merge, range(blocks)
        )
        shared.release()
        if round.users is not model.users:
            round.users.release()
        recent = np.concatenate([items.recent, lesson.latest["item"].to_numpy()])[-settings.reach :]
        items, seen, scores = replace(lesson.items, recent=recent), seen + size, scores.merge(lesson.scores)
    events.release()
    text_ids = tuple(sorted(survey.text_ids.union(model.text_ids)))
    return Factorization(item_ids, items, users, lesson.users, seen, text_ids), scores


def listed(model: Factorization, settings: Settings, parts: Blocks[Part], user: str) -> Blocks[pa.Table]:
    """`user`, `item`, `rank` and `score` for each distinct user in a column. One job; the lists are then lazy."""
    blocks, users, text_ids = len(model.users.keys), model.users, model.text_ids
    shared = parts.engine.share((model.item_ids, model.items))

    def send(part: Part) -> Iterator[tuple[int, int, pa.Array]]:
        ids = ids_in(part, user).unique()
        return ((key, 0, ids.take(at)) for key, at in grouped(Ids.of(ids).homes(blocks)))

    def receive(key: int, pieces: Iterator[pa.Array]) -> tuple[pa.Array, bool]:
        arrived = list(pieces)
        is_text = any(ids.type != pa.int64() for ids in arrived)
        return pa.concat_arrays([ids.cast(pa.large_string()) for ids in arrived]).unique(), is_text

    def rows_of(has_text: bool, block: tuple[int, pa.Array]) -> pa.Table:
        (key, names), (item_ids, items) = block, shared.value
        ids = names.cast(pa.string() if has_text or "user" in text_ids else pa.int64()).sort()
        lists, scores = Cohort(settings, items, users.open(key), ids.cast(pa.large_string()), _NO_ITEMS).lists()
        row, place = np.nonzero(lists >= 0)
        item = item_ids.texts.take(lists[row, place]).cast(pa.string() if "item" in text_ids else pa.int64())
        rank, score = (place + 1).astype(np.int32), scores[row, place].astype(np.float64)
        return pa.table({"user": ids.take(row), "item": item, "rank": rank, "score": score})

    asked, has_text = parts.shuffle_and_aggregate("find the users", send, receive, bool.__or__)
    return asked.keyed().map(partial(rows_of, has_text))
