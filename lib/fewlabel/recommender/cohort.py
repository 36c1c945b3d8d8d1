"""What a task does with one block of users: list, score and learn, against its own copy of the items."""

import math
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from fewlabel.blocks import Array
from fewlabel.recommender import kernels
from fewlabel.recommender.parameters import Items, Settings, Users
from fewlabel.recommender.scores import gains

_SCORES_AT_HAND = 1 << 22


class Cohort:
    """`names` are the users of some events in time order, and `taken` their items; or only users, to be listed."""

    def __init__(self, settings: Settings, items: Items, users: Users, names: pa.Array, taken: Array) -> None:
        self._settings, self._ids, self._known = settings, users.ids.including(names), items.known
        self.who = self._ids.positions(names)
        self._learned, self._events = 0, taken
        self._taken = np.concatenate([items.recent, taken])
        self._items, self._effort = items.factors.copy(), items.effort.copy()
        self._barred = np.zeros(len(self._items) // 2, np.uint64)
        self._fading = 0.5 ** (np.arange(min(settings.reach, len(self._taken)))[::-1] / settings.half_life)
        newcomers = len(self._ids) - len(users.ids)
        self._users = np.pad(users.factors, ((0, newcomers), (0, 0)))
        # Histories are laid out with the coming events in place. `_ends` passes each as it is learned.
        owners = np.concatenate([np.repeat(np.arange(len(users.ids)), users.counts), self.who[: len(taken)]])
        self._history = np.concatenate([users.history, taken])[np.argsort(owners, kind="stable")]
        self._counts = np.bincount(owners, minlength=len(self._ids))
        self._starts = np.cumsum(self._counts) - self._counts
        self._ends = self._starts + np.pad(users.counts, (0, newcomers))

    @property
    def users(self) -> Users:
        """Once every event is learned."""
        return Users(self._ids, self._users, self._counts, self._history)

    @property
    def items(self) -> Items:
        past = self._taken[: len(self._taken) - len(self._events) + self._learned]
        return Items(self._items, self._effort, past[-self._settings.reach :], self._known)

    def learn(self, draws: Array) -> None:
        """The events up to the length of `draws`, which has a random number for each, unless already learned."""
        settings, new = self._settings, slice(self._learned, len(draws))
        taken = self._taken[: len(self._taken) - len(self._events) + len(draws)]
        kernels.descend(
            *(self.who[new], draws[new], taken, self._users, self._items, self._effort),
            *(self._history, self._starts, self._ends, self._barred, self._known),
            *(settings.negatives, settings.learning_rate, settings.half_life / math.log(2)),
            *(settings.reach, settings.allow_repeats),
        )
        self._known, self._learned = max(self._known, int(self._events[new].max(initial=-1)) + 1), len(draws)

    def score(self, events: Array) -> Array:
        """How many these events are, and the sums of their `gains`: by the model, then by popularity alone."""
        who, row = np.unique(self.who[events], return_inverse=True)
        popularity, sums = self._log_popularity(), [len(events)]
        for is_personal in (True, False):
            lists = np.concatenate([lists for lists, _ in self._tiles(who, popularity, is_personal)])
            sums += gains(lists[row], self._events[events]).sum(axis=0).tolist()
        return np.array(sums)

    def lists(self) -> tuple[Array, Array]:
        """For each of `names`, the best items and their scores. A list that is short ends in -1."""
        lists, scores = zip(*self._tiles(self.who, self._log_popularity(), True), strict=True)
        return np.concatenate(lists), np.concatenate(scores)

    def _log_popularity(self) -> Array:
        """Of the chance that an item is drawn as a negative."""
        if not self._known:
            return np.empty(0, np.float32)
        recent = self.items.recent
        counts = np.bincount(recent, self._fading[len(self._fading) - len(recent) :], self._known)
        shares = counts * ((1 - kernels.UNIFORM_SHARE) / counts.sum()) + kernels.UNIFORM_SHARE / self._known
        logs: Array = np.log(shares.astype(np.float32))
        return logs

    def _tiles(self, users: Array, popularity: Array, is_personal: bool) -> Iterator[tuple[Array, Array]]:
        own_ends = self._starts if self._settings.allow_repeats else self._ends
        for who in np.array_split(users, 1 + len(users) * len(popularity) // _SCORES_AT_HAND):
            scores = np.tile(popularity, (len(who), 1))
            if is_personal:
                tastes = np.empty((len(who), self._items.shape[1]), np.float32)
                kernels.find_tastes(who, self._users, self._items, self._history, self._starts, self._ends, tastes)
                scores += tastes @ self._items[: 2 * len(popularity) : 2].T
            lists = np.full((len(who), min(self._settings.k, len(popularity))), -1, np.int32)
            kernels.choose_best(who, self._history, self._starts, own_ends, scores, lists)
            yield lists, np.take_along_axis(scores, lists, axis=1)
