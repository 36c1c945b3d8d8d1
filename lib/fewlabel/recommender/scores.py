"""Hit rate and DCG of the lists that users had before their events were learned."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fewlabel.blocks import Array
from fewlabel.storable import storable

_MEASURES = ("hit_rate", "dcg", "popularity_hit_rate", "popularity_dcg")
_MOST_SPANS = 64


def gains(lists: Array, taken: Array) -> Array:
    """For each event, whether its item is in its row of `lists`, and 1 / log2(1 + rank).

    >>> gains(np.array([[7, 8, 9], [7, 8, 9]]), np.array([9, 5])).tolist()
    [[1.0, 0.5], [0.0, 0.0]]
    """
    hits = lists == taken[:, None]
    return np.column_stack([hits.sum(axis=1), hits @ (1 / np.log2(2 + np.arange(lists.shape[1])))])


@storable("recommender.scores")
@dataclass(frozen=True)
class RankingScores:
    """Sums over spans of batches. The spans widen, so that there are few."""

    starts: Array = field(default_factory=lambda: np.empty(0, np.int64))
    sums: Array = field(default_factory=lambda: np.empty((0, 1 + len(_MEASURES))))
    """The number of events, then the sum of each measure."""

    def merge(self, other: "RankingScores") -> "RankingScores":
        batches = np.concatenate([self.starts, other.starts])
        width = 1 << (int(batches.max(initial=0)) // _MOST_SPANS).bit_length()
        starts, span = np.unique(batches // width * width, return_inverse=True)
        sums = np.zeros((len(starts), self.sums.shape[1]))
        np.add.at(sums, span, np.concatenate([self.sums, other.sums]))
        return RankingScores(starts, sums)

    def facts(self) -> dict[str, Any]:
        """For the report."""
        history = [{"batch": int(start), **_means(sums)} for start, sums in zip(self.starts, self.sums, strict=True)]
        return {"prequential": _means(self.sums.sum(axis=0)) if history else {}, "history": history}

    def notes(self, k: int) -> list[str]:
        sentence = (
            "Before learning them, on {rows:,} events, in lists of {k}: hit rate {hit_rate:.1%} and DCG {dcg:.4f}; "
            "recent popularity has {popularity_hit_rate:.1%} and {popularity_dcg:.4f}."
        )
        return [sentence.format(k=k, **_means(self.sums.sum(axis=0)))] if len(self.starts) else []


def _means(sums: Array) -> dict[str, float]:
    return {"rows": int(sums[0]), **dict(zip(_MEASURES, (sums[1:] / sums[0]).tolist(), strict=True))}
