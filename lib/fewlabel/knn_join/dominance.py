"""Which columns decide the distances, judged on a few rows that a job brings along with its own work."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from fewlabel.blocks import Blocks, Dataset, Rows
from fewlabel.blocks.randomness import hashes

_SAMPLE_BYTES, _LEAST_ROWS, _MOST_ROWS = 1 << 20, 50, 1000
_MOST_BLOCKS = 16
_NEARLY_ALL, _GAP, _MOST_NAMED = 0.9, 10, 3


@dataclass(frozen=True)
class RowSample:
    parts: tuple[Rows, ...] = ()

    def merge(self, other: "RowSample") -> "RowSample":
        return RowSample(self.parts + other.parts)


def samples_under(keys: Sequence[int], data: Dataset) -> Blocks[RowSample]:
    """Rows from evenly spaced blocks of `data`, dealt out among the keys of another job's blocks."""
    chosen = data.blocks.keys[:: -(-len(data.blocks.keys) // _MOST_BLOCKS)]
    size = int(np.clip(_SAMPLE_BYTES / data.row_bytes, _LEAST_ROWS, _MOST_ROWS)) // len(chosen)
    dealt = {key: chosen[at :: len(keys)] for at, key in enumerate(keys[: len(chosen)])}
    open_block, seed = data.blocks.open, data.seed

    def drawn(rows: Rows) -> Rows:
        return rows.take(np.argsort(hashes(rows.address, seed, "dominance"))[:size])

    return Blocks(data.engine, keys, lambda key: RowSample(tuple(drawn(open_block(k)) for k in dealt.get(key, ()))))


def dominant_columns(sample: RowSample, widths: Sequence[int], of_lengths: bool) -> dict[int, float]:
    """By number, the shares of the few columns that make up nearly all of the squared distance between two rows.

    Each pair of rows counts the same, so that one wild cell does not. `of_lengths` measures from the origin.
    """
    rows = Rows.concatenate(sample.parts)
    features = sparse.csr_array(rows.features[np.argsort(hashes(rows.address, 0, "pairs"))], dtype=np.float64)
    gaps = features if of_lengths else features[1:] - features[:-1]
    column_of = np.repeat(np.arange(len(widths)), widths)
    squares = sparse.csr_array((gaps.data**2, column_of[gaps.indices], gaps.indptr), (gaps.shape[0], len(widths)))
    totals = squares.sum(axis=1)
    if not (apart := totals > 0).any():
        return {}
    shares = (1 / totals[apart]) @ squares[apart] / apart.sum()
    order = np.argsort(-shares)
    for count in range(1, min(_MOST_NAMED + 1, len(widths))):
        named = order[:count]
        # A vector that has nearly all of the features would keep its share under any scaling.
        is_undue = sum(widths[at] for at in named) < _NEARLY_ALL * sum(widths)
        if is_undue and shares[named].sum() >= _NEARLY_ALL and shares[named[-1]] >= _GAP * shares[order[count]]:
            return {int(at): float(shares[at]) for at in named}
    return {}
