"""The loops over events and items. Item `i` is scored by row `2i` of `items`, and adds row `2i + 1` to a taste."""

import numpy as np

from fewlabel.blocks import Array
from fewlabel.blocks.compiled import inlined, kernel

LATEST_WEIGHTS = 0.9 ** np.arange(20, dtype=np.float32)
LATEST_WEIGHTS /= np.linalg.norm(LATEST_WEIGHTS)
"""Of a user's latest item, the one before it, and so on."""
UNIFORM_SHARE = 0.2
"""Of negatives, and so of the popularity that scores start from: the rest follows recent events."""

_USER_RATE = 0.4
_USER_KEPT = 0.98
_SHRINKAGE = 0.3
_EFFORT_FORGOTTEN = 0.03
_LEAST_EFFORT = 0.5
_OWN_ITEMS_AVOIDED = 1000


@inlined
def _taste(taste: Array, own: Array, items: Array, history: Array) -> None:
    """The user's own factors, plus those of their latest items."""
    for axis in range(len(taste)):
        taste[axis] = own[axis]
    for age in range(min(len(history), len(LATEST_WEIGHTS))):
        item = 2 * history[len(history) - 1 - age] + 1
        for axis in range(len(taste)):
            taste[axis] += LATEST_WEIGHTS[age] * items[item, axis]


@kernel(writes=("tastes",))
def find_tastes(
    who: Array, users: Array, items: Array, history: Array, starts: Array, ends: Array, tastes: Array
) -> None:
    for row, user in enumerate(who):
        _taste(tastes[row], users[user], items, history[starts[user] : ends[user]])


@kernel(writes=("users", "items", "effort", "ends", "barred"), fastmath=True)
def descend(
    who: Array,
    draws: Array,
    taken: Array,
    users: Array,
    items: Array,
    effort: Array,
    history: Array,
    starts: Array,
    ends: Array,
    barred: Array,
    known: int,
    negatives: int,
    rate: float,
    mean_age: float,
    reach: int,
    repeats: bool,
) -> None:
    """One step of sampled softmax for each event. The events' items are the last of `taken`.

    Negatives are drawn by popularity, so the factors learn the log of how much more this user wants an item than users
    at large do. Items step by AdaGrad, whose sum, `effort`, fades so that they never stop learning.
    """
    width = items.shape[1]
    taste, slope = np.empty(width, np.float32), np.empty(width, np.float32)
    drawn, error = np.empty(negatives + 1, np.int64), np.empty(negatives + 1, np.float32)
    for event, user in enumerate(who):
        now, past = len(taken) - len(who) + event, history[starts[user] : ends[user]]
        drawn[0], count, bits = taken[now], 1, draws[event]
        known = max(known, drawn[0] + 1)
        _taste(taste, users[user], items, past)
        barred[drawn[0]] = bits
        for age in range(0 if repeats else min(len(past), _OWN_ITEMS_AVOIDED)):
            barred[past[len(past) - 1 - age]] = bits
        for _ in range(negatives):
            bits = bits * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
            chance = (bits >> np.uint64(11)) * 2.0**-53
            if chance < UNIFORM_SHARE or not now:
                item = int(chance / UNIFORM_SHARE * known) % known
            else:
                age = int(-mean_age * np.log((1 - chance) / (1 - UNIFORM_SHARE)))
                item = taken[now - 1 - age % min(now, reach)]
            if barred[item] != draws[event]:
                drawn[count] = item
                count += 1

        top, total, taste_size, slope_size = np.float32(-1e30), np.float32(0), np.float32(0), np.float32(0)
        for at in range(count):
            score = np.float32(0)
            for axis in range(width):
                score += taste[axis] * items[2 * drawn[at], axis]
            error[at], top = score, max(top, score)
        for at in range(count):
            error[at] = np.exp(error[at] - top)
            total += error[at]
        for axis in range(width):
            taste_size += taste[axis] ** 2
            slope[axis] = 0
        for at in range(count):
            item, pull = 2 * drawn[at], np.float32((at == 0) - error[at] / total)
            effort[item] += pull**2 * taste_size - _EFFORT_FORGOTTEN * abs(pull) * effort[item]
            step, shrinkage = (
                np.float32(rate / np.sqrt(effort[item] + _LEAST_EFFORT)),
                np.float32(_SHRINKAGE * abs(pull)),
            )
            for axis in range(width):
                slope[axis] += pull * items[item, axis]
                items[item, axis] += step * (pull * taste[axis] - shrinkage * items[item, axis])

        for axis in range(width):
            slope_size += slope[axis] ** 2
            users[user, axis] = _USER_KEPT * users[user, axis] + _USER_RATE * slope[axis]
        for age in range(min(len(past), len(LATEST_WEIGHTS))):
            item = 2 * past[len(past) - 1 - age] + 1
            effort[item] += LATEST_WEIGHTS[age] ** 2 * slope_size
            step = np.float32(LATEST_WEIGHTS[age] * rate / np.sqrt(effort[item] + _LEAST_EFFORT))
            for axis in range(width):
                items[item, axis] += step * slope[axis]
        ends[user] += 1


@kernel(writes=("scores", "lists"))
def choose_best(who: Array, history: Array, starts: Array, ends: Array, scores: Array, lists: Array) -> None:
    """Fill each row of `lists`, which holds -1, with its user's best items but for their own. Older items win ties."""
    for row, user in enumerate(who):
        score, best, count, least = scores[row], lists[row], 0, np.float32(-np.inf)
        for item in history[starts[user] : ends[user]]:
            score[item] = -np.inf
        for item in range(len(score)):
            if score[item] > least:
                count = min(count + 1, len(best))
                at = count - 1
                while at and score[best[at - 1]] < score[item]:
                    best[at] = best[at - 1]
                    at -= 1
                best[at] = item
                if count == len(best):
                    least = score[best[-1]]
