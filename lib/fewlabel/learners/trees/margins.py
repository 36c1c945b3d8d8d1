"""Centring the cuts. XGBoost cuts right beside a training value, so with few rows, new ones fall on the wrong side."""

import json

import numpy as np
from scipy import sparse

from fewlabel.blocks import Matrix

_NO_CHILD = -1


def centred(model: bytes, features: Matrix) -> str:
    """The model with each cut halfway between its node's nearest rows, so that no training row changes its leaf."""
    document = json.loads(model)
    trees = document["learner"]["gradient_booster"]["model"]["trees"]
    sizes = [len(tree["left_children"]) for tree in trees]
    roots = np.cumsum([0, *sizes[:-1]])
    left, right, feature, gaps_go_left, cut = (
        np.concatenate([tree[name] for tree in trees])
        for name in ("left_children", "right_children", "split_indices", "default_left", "split_conditions")
    )
    cut, first = cut.astype(np.float32), np.repeat(roots, sizes)
    below, above = np.full(len(cut), -np.inf, np.float32), np.full(len(cut), np.inf, np.float32)

    tree, row = np.divmod(np.arange(len(trees) * features.shape[0]), features.shape[0])
    node = roots[tree]
    while (is_inner := left[node] != _NO_CHILD).any():
        node, row = node[is_inner], row[is_inner]
        value = np.asarray(features[row, feature[node]]).ravel()
        is_gap = (value == 0) & sparse.issparse(features)
        goes_left = np.where(is_gap, gaps_go_left[node] == 1, value < cut[node])
        np.maximum.at(below, node[goes_left & ~is_gap], value[goes_left & ~is_gap])
        np.minimum.at(above, node[~goes_left & ~is_gap], value[~goes_left & ~is_gap])
        node = first[node] + np.where(goes_left, left[node], right[node])

    between = np.flatnonzero(np.isfinite(below) & np.isfinite(above))
    halfway = (below[between] + above[between]) / 2
    # Neighbouring floats have nothing between them.
    cut[between] = np.where(halfway > below[between], halfway, above[between])
    for each, cuts in zip(trees, np.split(cut, roots[1:]), strict=True):
        each["split_conditions"] = cuts.tolist()
    return json.dumps(document, separators=(",", ":"))
