"""Stratified folds, for validation and for the learners that hold out labels to make a choice."""

import numpy as np

from fewlabel.blocks import Array, Rows
from fewlabel.blocks.randomness import hashes

NEVER_HELD_OUT = -1


def deal(strata: Array, count: int, *order: Array) -> Array:
    """Each item's fold, when they are dealt out in turn: stratum by stratum, and within one sorted by `order`.

    >>> deal(np.array([0, 1, 0, 1, 0]), 2, np.array([9, 8, 7, 6, 5])).tolist()
    [0, 0, 1, 1, 0]
    """
    folds = np.empty(len(strata), np.int64)
    folds[np.lexsort((*reversed(order), strata))] = np.arange(len(strata)) % count
    return folds


def can_be_held_out(rows: Rows) -> Array:
    """A mask over the labelled rows, but for a class's only one: no model without it could get it right."""
    mask, classes = rows.labeled.copy(), rows.target[rows.labeled]
    mask[rows.labeled] = np.bincount(classes)[classes] > 1
    return mask


def stratified_folds(rows: Rows, count: int, seed: int, among: Array | slice = slice(None)) -> Array:
    """Each row's fold, or `NEVER_HELD_OUT`. Only the rows `among` are dealt out."""
    folds = np.full(len(rows), NEVER_HELD_OUT)
    folds[among] = deal(rows.target[among], count, hashes(rows.address[among], seed, "folds"))
    return np.where(can_be_held_out(rows), folds, NEVER_HELD_OUT)
