"""Wild values: slips such as a date typed for an age, and codes such as 9999. A long tail is neither."""

from collections.abc import Mapping

import numpy as np

from fewlabel.blocks import Array

Span = tuple[float, float]

_FEWEST_ROWS, _FEWEST_DISTINCT, _ROWS_TRIED = 20, 5, 1024
_MOST_ON_A_SIDE = 32
_HANDFUL, _ROWS_FOR_A_SLIP = 3, 500


def bulks_of(columns: Array) -> list[Span]:
    """For each row of `columns`, where the middle four fifths of its distinct values lie.

    That is a single point if they are too few to tell.
    """
    some = np.sort(columns[:, :: -(-columns.shape[1] // _ROWS_TRIED)], axis=1)
    is_new = ~np.isnan(some)
    count = is_new.sum(axis=1)
    is_new[:, 1:] &= some[:, 1:] != some[:, :-1]
    rank = np.cumsum(is_new, axis=1)
    trimmed, can_tell = np.maximum(rank[:, -1] // 10, 1), (count >= _FEWEST_ROWS) & (rank[:, -1] >= _FEWEST_DISTINCT)
    places = ((rank >= wanted[:, None]).argmax(axis=1) for wanted in (trimmed + 1, rank[:, -1] - trimmed))
    low, high = (some[np.arange(len(some)), np.where(can_tell, at, count // 2)] for at in places)
    return list(zip(np.where(count, low, np.inf).tolist(), np.where(count, high, -np.inf).tolist(), strict=True))


def fences_around(span: Span, reach: float) -> Span:
    low, high = span
    return (low - reach * (high - low), high + reach * (high - low)) if high > low and reach else (-np.inf, np.inf)


def outermost(counts: Mapping[float, int]) -> dict[float, int]:
    """The least and the greatest few. Any others are too many to be slips."""
    values = sorted(counts)
    return {value: counts[value] for value in values[:_MOST_ON_A_SIDE] + values[-_MOST_ON_A_SIDE:]}


def beyond(values: Array, fences: Span) -> dict[float, int]:
    """How often each of the outermost values beyond the fences occurs."""
    distinct, counts = np.unique(values[(values < fences[0]) | (values > fences[1])], return_counts=True)
    return outermost(dict(zip(distinct.tolist(), counts.tolist(), strict=True)))


def wild_among(outer: Mapping[float, int], inner: Span, reach: float, rows: int) -> set[float]:
    """Those `outer` values that a wide gap parts from all the rest, if they are a handful or one repeated code."""
    left, (low, high), most = set(outer), inner, max(_HANDFUL, rows // _ROWS_FOR_A_SLIP)
    while True:
        least, greatest = fences_around((low, high), reach)
        tame = {value for value in left if least <= value <= greatest}
        for side, nearest in (([v for v in left if v < least], max), ([v for v in left if v > greatest], min)):
            if len(side) > 1 and sum(map(outer.__getitem__, side)) > most:
                tame.add(nearest(side))
        if not tame:
            return left
        left, low, high = left - tame, min(low, *tame), max(high, *tame)
