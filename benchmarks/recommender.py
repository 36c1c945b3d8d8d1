"""The recommender on MovieLens in time order, against recent popularity and a batch factorisation."""

import itertools
import time

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from scipy import sparse
from scipy.sparse.linalg import svds

import fewlabel
from benchmarks.harness import Settings, timed

BATCH, CUTOFF, RETRAIN_EVERY = 20, 100, 5000
HALF_LIVES = (1000, 2000, 3000, 5000, 10_000)
COLUMNS = {"user": "user", "item": "item", "time": "time"}


def ours(events, start, **options):
    """Hit rate and DCG from `start` on."""
    model = fewlabel.recommend(events[:start], **COLUMNS, k=CUTOFF, **options).model
    scores = model.update(events[start:], batch_rows=BATCH, seed=options.get("seed")).report["prequential"]
    assert scores["rows"] == len(events) - start
    return scores["hit_rate"], scores["dcg"]


def peer(events, start, half_life, rank=None):
    """Recent popularity or, with `rank`, a truncated SVD of who took what.

    The SVD projects each user's history as it is now, so it serves users who came after its training. Popularity serves
    those with no item that it knows.
    """
    users, items = (events[name].combine_chunks().dictionary_encode().indices.to_numpy() for name in ("user", "item"))
    has = np.zeros((users.max() + 1, items.max() + 1), bool)
    has[users[:start], items[:start]] = True
    popularity = np.bincount(items[:start], 0.5 ** (np.arange(start)[::-1] / half_life), has.shape[1])
    ranks = []
    for now in range(start, len(users), BATCH):
        if rank and (now - start) % RETRAIN_EVERY == 0:
            axes = svds(sparse.csr_array(has).astype(np.float32), rank, random_state=0)[2]
            trained = has.any(axis=0)
        who, what = users[now : now + BATCH], items[now : now + BATCH]
        distinct, row = np.unique(who, return_inverse=True)
        scores, own = np.tile(popularity, (len(distinct), 1)), has[distinct]
        if rank:
            scores = np.where((own & trained).any(axis=1)[:, None], own @ axes.T @ axes, scores)
        scores[own | (popularity == 0)] = -np.inf
        place = np.empty(len(who))
        for at, score in enumerate(scores):
            wanted = score[what[row == at]]
            place[row == at] = np.where(wanted > -np.inf, 1 + (score > wanted[:, None]).sum(axis=1), np.inf)
        ranks.append(place)
        has[who, what] = True
        popularity *= 0.5 ** (len(who) / half_life)
        np.add.at(popularity, what, 0.5 ** (np.arange(len(who))[::-1] / half_life))
    ranks = np.concatenate(ranks)
    return np.mean(ranks <= CUTOFF), np.mean((ranks <= CUTOFF) / np.log2(1 + ranks))


def bench_recommender(settings: Settings) -> None:
    events = pq.read_table(settings.data / "movielens_small.parquet")
    third = len(events) // 3

    def tuned(name, method, **grid):
        """Chooses on the first third, of which it scores the last two thirds; then scores all that follows."""
        trials = [dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())]
        best = max(trials, key=lambda options: method(events[:third], third // 3, **options)[1])
        started = time.perf_counter()
        hit_rate, dcg = method(events, third, **best)
        print(f"| {name} | {best} | {hit_rate:.3f} | {dcg:.4f} | {time.perf_counter() - started:.1f} s |", flush=True)
        return best, dcg

    popular, popular_dcg = tuned("recent popularity", peer, half_life=HALF_LIVES)
    _, batch_dcg = tuned("batch SVD", peer, half_life=[popular["half_life"]], rank=(2, 4, 8, 16, 32, 64))
    best, dcg = tuned("recommend", ours, factors=(32, 64, 128), learning_rate=(0.6, 0.9, 1.3))
    print(f"DCG is {dcg / popular_dcg:.2f}x recent popularity's and {dcg / batch_dcg:.2f}x the batch SVD's.")
    hindsight, half_life = max((peer(events, third, each)[1], each) for each in HALF_LIVES)
    print(f"With hindsight, popularity has DCG {hindsight:.4f} at a half-life of {half_life}: {dcg / hindsight:.2f}x.")
    for options in (best | {"seed": 1}, best | {"seed": 2}, best | {"user_blocks": 4}, {}):
        print(f"With {options or 'the defaults'}: DCG {ours(events, third, **options)[1]:.4f}", flush=True)


def bench_recommender_speed(settings: Settings) -> None:
    random, rows = np.random.default_rng(0), 1_000_000
    items = (20_000 * random.random(rows) ** 3).astype(int)
    events = pa.table({"user": random.integers(20_000, size=rows), "item": items, "time": np.arange(rows)})
    for blocks in (1, 2):
        timing = timed(
            lambda blocks=blocks: fewlabel.recommend(events, **COLUMNS, user_blocks=blocks),
            settings.repeats,
            lambda: fewlabel.recommend(events[:100], **COLUMNS),
        )
        print(f"1M events, 20,000 users and items, --user-blocks {blocks}: {timing.warm:.1f} s", flush=True)
