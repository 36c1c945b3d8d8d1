"""Trees and forests grown by scikit-learn, which sorts each node's rows, and written down as XGBoost's JSON.

XGBoost fills a histogram of every feature and class at every node, which for few rows takes a hundred times as long.
"""

import json
import warnings
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from scipy import sparse

from fewlabel.blocks import Array, Matrix
from fewlabel.blocks.randomness import generator
from fewlabel.extras import import_extra
from fewlabel.features.moments import as_dense

_BINS = 256
_BINS_PER_SORTED_VALUE = 8
"""How many bins of a histogram take as long as one value does to be sorted."""
_LEAF = -1


def is_quicker(parameters: dict[str, Any], rows: int, classes: int) -> bool:
    """Whether sorting beats histograms. Both are counted for one feature of one tree."""
    depth, outputs = parameters["max_depth"], classes if classes > 2 else 1
    drawn = rows * parameters.get("subsample", 1)
    histograms = outputs * (min(2**depth, drawn) * _BINS + drawn * depth / 4)
    return bool(_BINS_PER_SORTED_VALUE * drawn * depth * parameters["colsample_bynode"] < histograms)


def grown(parameters: dict[str, Any], features: Matrix, target: Array, weight: Array | None, classes: int) -> str:
    """What XGBoost's `parameters` ask for, with each cut in the middle of its gap."""
    library = import_extra("sklearn", "trees", "Growing trees").tree
    kind = library.DecisionTreeClassifier if classes else library.DecisionTreeRegressor
    count, weights = parameters.get("num_parallel_tree", 1), np.ones(len(target)) if weight is None else weight
    by_column, magnified = _by_column(features)

    def tree(number: int) -> dict[str, Any]:
        random = generator(parameters["seed"], "draws", number)
        drawn = weights * (random.random(len(target)) < parameters.get("subsample", 1))
        drawn = drawn if drawn.any() else weights
        fitted = kind(
            max_depth=parameters["max_depth"],
            max_features=parameters["colsample_bynode"],
            min_weight_fraction_leaf=min(0.5, (1 - 1e-9) * parameters["min_child_weight"] / drawn.sum()),
            random_state=int(random.integers(2**31)),
        ).fit(by_column, target, drawn, check_input=False)
        values = fitted.tree_.value[:, 0]
        if classes:
            values = values @ (fitted.classes_[:, None] == np.arange(classes))
        return _tree(fitted.tree_, magnified, (values[:, 1:] if classes == 2 else values) / count) | {"id": number}

    # Few labels for each class are usual here. A filter that ended with the call would be lifted under other tasks.
    warnings.filterwarnings("ignore", "The number of unique classes is greater", UserWarning, "sklearn")
    with ThreadPoolExecutor(parameters["nthread"]) as pool:
        return _document(list(pool.map(tree, range(count))))


def _by_column(features: Matrix) -> tuple[Matrix, Array]:
    """The features times a power of two each, since scikit-learn takes values within 1e-7 as equal; and those."""
    largest = as_dense(abs(features).max(axis=0)).ravel()
    magnified = np.ldexp(np.float32(1), np.clip(60 - np.frexp(largest)[1], 0, 120))
    if not sparse.issparse(features):
        return np.multiply(features, magnified, order="F"), magnified
    columns = sparse.csc_matrix(features.multiply(magnified))
    layout = columns.indices.astype(np.int32), columns.indptr.astype(np.int32)
    return sparse.csc_matrix((columns.data, *layout), columns.shape), magnified


def _tree(tree: Any, magnified: Array, values: Array) -> dict[str, Any]:
    """`values` are nodes by outputs."""
    # XGBoost takes a right child to follow its sibling, as it does when nodes are numbered by their parents.
    inner = np.flatnonzero(tree.children_left != _LEAF)
    old = np.append(0, np.column_stack([tree.children_left[inner], tree.children_right[inner]]))
    new = np.argsort(old)
    is_leaf, outputs = tree.children_left[old] == _LEAF, values.shape[1]
    left = np.where(is_leaf, _LEAF, new[tree.children_left[old]])
    weight, values = tree.weighted_n_node_samples[old], values[old] * is_leaf[:, None]
    loss = weight * tree.impurity[old]
    # A row goes left at or below scikit-learn's float64 threshold, and below XGBoost's float32 cut.
    feature = np.where(is_leaf, 0, tree.feature[old])
    threshold = np.where(is_leaf, 0, tree.threshold[old] / magnified[feature])
    cut = threshold.astype(np.float32)
    cut = np.where(cut > threshold, cut, np.nextafter(cut, np.float32(np.inf)))
    arrays = {
        "left_children": left,
        "right_children": np.where(is_leaf, _LEAF if outputs == 1 else np.cumsum(is_leaf) - 1, left + 1),
        "parents": np.append(2**31 - 1 if outputs == 1 else _LEAF, new[inner].repeat(2)),
        "split_indices": feature,
        "split_conditions": np.where(is_leaf, values[:, 0], cut),
        "split_type": np.zeros(len(old), int),
        "default_left": (threshold >= 0).astype(int),
        "loss_changes": np.where(is_leaf, 0, loss - loss[left] - loss[left + 1]),
        "sum_hessian": weight,
        "base_weights": values,
        **({"leaf_weights": values[is_leaf]} if outputs > 1 else {}),
    }
    sizes = {"num_deleted": 0, "num_feature": tree.n_features, "num_nodes": len(old), "size_leaf_vector": outputs}
    return {
        **{name: array.ravel().tolist() for name, array in arrays.items()},
        **{name: [] for name in ("categories", "categories_nodes", "categories_segments", "categories_sizes")},
        "tree_param": {name: str(size) for name, size in sizes.items()},
    }


def _document(trees: list[dict[str, Any]]) -> str:
    """The layout of XGBoost 3.2, which later versions read."""
    sizes, count = trees[0]["tree_param"], len(trees)
    model = {
        "gbtree_model_param": {"num_parallel_tree": str(count), "num_trees": str(count)},
        "iteration_indptr": [0, count],
        "tree_info": [0] * count,
        "trees": trees,
    }
    learner = {
        "attributes": {},
        "gradient_booster": {"name": "gbtree", "model": model},
        "learner_model_param": {
            "base_score": json.dumps([0.0] * int(sizes["size_leaf_vector"])),
            "boost_from_average": "0",
            "num_class": "0",
            "num_feature": sizes["num_feature"],
            "num_target": sizes["size_leaf_vector"],
        },
        "objective": {"name": "reg:squarederror", "reg_loss_param": {"scale_pos_weight": "1"}},
    }
    return json.dumps({"learner": learner, "version": [3, 2, 0]}, separators=(",", ":"))
