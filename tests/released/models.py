"""What the released code stores without Java: `store` runs under that code, and the tests read these lists."""

import json
import re
import shutil
from pathlib import Path
from unittest import mock

import pyarrow.parquet as pq

import fewlabel
from released import inputs

_TAUGHT = {
    "label": {"label": "kind", "ignore": "mass"},
    "regress": {"target": "mass", "ignore": "kind"},
    "cluster": {"k": 3, "ignore": "kind,mass"},
    "recommend": {"user": "reader", "item": "book", "time": "day", "k": 3, "factors": 4},
}
_TREES = "tree forest boosting vote stacking bagging adaboost"
_METHODS = {
    "label": f"auto propagation knn mixture cluster-vote naive-bayes self-training s3vm logistic svm mlp {_TREES}",
    "regress": f"lsqr knn sgd lasso huber mlp {_TREES}",
    "cluster": "mixture kmeans",
}
_STREAM_METHODS = {
    "label": "auto logistic svm s3vm mixture mlp naive-bayes knn hoeffding adaptive-forest",
    "regress": "lsqr auto sgd lasso huber mlp knn",
    "cluster": "mixture kmeans",
}
_SMALL = {
    "forest": {"trees": 5},
    "boosting": {"trees": 5},
    "bagging": {"bags": 2},
    "adaboost": {"rounds": 2},
    "s3vm": {"runs": 2},
    "mlp": {"hidden": "8", "max_iter": 3},
    "vote": {"member_folds": 2},
    "stacking": {"member_folds": 2},
}


def _case(task, table="plain.parquet", **options):
    return task, table, _TAUGHT[task] | _SMALL.get(options.get("method"), {}) | options


def _each(methods):
    return {
        f"{task}-{method}": _case(task, method=method)
        if method != "naive-bayes"
        else _case(task, "texts.csv", method=method, text="note")
        for task, names in methods.items()
        for method in names.split()
    }


MODELS = _each(_METHODS) | {
    "recommender": _case("recommend", "events.parquet"),
    "recommender-in-blocks": _case("recommend", "events.parquet", user_blocks=2),
    "knn-in-blocks": _case("label", method="knn"),
    "vote-with-knn-in-blocks": _case("label", method="vote", members="logistic,knn"),
    "propagation-with-all-rows": _case("label", method="propagation", keep_reference="all"),
    "tuned": _case("label", method="svm", tune={"cost": [1, 10]}, inner_folds=2),
    "curved": _case("label", method="logistic", fourier_features=16),
    "abstaining": _case("label", method="logistic", min_confidence=0.9),
    "majority": _case("label", method="vote", voting="majority", members="logistic,knn,tree"),
    "combiner": _case("label", method="stacking", combiner="logistic", members="logistic,knn"),
    "damped": _case("regress", method="lsqr", damp=2.0, half_life=100),
    "text-logistic": _case("label", "texts.csv", method="logistic", text="note"),
    "text-forest": _case("label", "texts.csv", method="forest", text="note"),
    "text-lsqr": _case("regress", "texts.csv", method="lsqr", text="note", damp=1.0),
    "mixed-logistic": _case("label", "mixed.csv", method="logistic", categories="zone"),
    "mixed-lsqr": _case("regress", "mixed.csv", method="lsqr"),
    "mixed-kmeans": _case("cluster", "mixed.csv", method="kmeans", scale="minmax"),
    "recommender-from-text": _case("recommend", "events.csv"),
    "decimal-commas": _case("regress", "semicolons.csv", method="lsqr"),
    "typed-logistic": _case("label", "typed.parquet", method="logistic"),
    "vectors-auto": _case("label", "typed.parquet", method="auto", features="embedding", ignore=None, max_iter=5),
    "vectors-mixture": _case("label", "typed.parquet", method="mixture", features="embedding", ignore=None, axes=4),
    "unit-vectors": _case("label", "typed.parquet", method="knn", features="embedding", ignore=None, scale="unit"),
}
"""By name: the command, its input and its options."""

_SETTLED = _each(_STREAM_METHODS) | {
    "mixed": _case("label", "mixed.csv", method="logistic"),
    "typed": _case("label", "typed.parquet", method="logistic"),
    "window": _case("label", method="knn", window="300"),
    "span": _case("regress", "mixed.csv", method="lsqr", window="400d", time="seen"),
    "recommender": _case("recommend", "events.parquet"),
}
_WARMING_UP = {
    "label": _case("label", "mixed.csv", method="logistic"),
    "target": _case("regress", "mixed.csv"),
    "typed": _case("label", "typed.parquet", method="logistic"),
    "clusters": _case("cluster"),
}
FITTED_ROWS, NEW_ROWS, LATER_ROWS = 120, 60, 90
STREAMS = {name: (*case, (510, 60)) for name, case in _SETTLED.items()} | {
    f"warming-up-{name}": (*case, (50, 60)) for name, case in _WARMING_UP.items()
}
"""The same, and the rows in each file. The warm-up ends at 500 rows."""


def answers(model, table):
    """A model's answers for new rows, with the inputs in the working folder."""
    options = {} if table.startswith("events") else {"probabilities": True}
    return fewlabel.predict(model, f"new/{table}", **options).rows.to_table()


def streamed(folder, **options):
    return fewlabel.stream(f"{folder}/arrivals", out=f"{folder}/out", once=True, engine="local", **options)


def continued(folder, table):
    """One more file arrives, and the stream goes on with the options that it remembers."""
    shutil.copy2(f"later/{table}", f"{folder}/arrivals/later-{table}")
    return streamed(folder)


def _store_model(folder, task, table, options):
    fewlabel.run(task, f"fitted/{table}", out=folder, **options)
    pq.write_table(answers(folder, table), f"{folder}/answers.parquet")
    try:
        updated = fewlabel.update(folder, f"later/{table}").model
    except fewlabel.InputError as refusal:
        if not re.search("update|continue", str(refusal)):
            raise
    else:
        pq.write_table(answers(updated, table), f"{folder}/updated.parquet")


def _store_stream(folder, table, options, sizes):
    """A copy is kept, and the original goes on, to show what the copy should do. To the copy, its source has moved."""
    for number, size in enumerate(sizes):
        inputs.write(table, f"live/arrivals/{number}-{table}", sum(sizes[:number]), size)
    streamed("live", **options)
    shutil.copytree("live", folder)
    pq.write_table(answers("live/out", table), f"{folder}/answers.parquet")
    result = continued("live", table)
    pq.write_table(result.rows.to_table(), f"{folder}/rows.parquet")
    pq.write_table(answers("live/out", table), f"{folder}/updated.parquet")
    Path(folder, "report.json").write_text(json.dumps(result.report))
    shutil.rmtree("live")


def store():
    from fewlabel.learners.online.methods import STREAM_METHODS
    from fewlabel.storable import TYPES_BY_NAME
    from fewlabel.validation.registry import METHODS

    assert {f"{task}-{method}" for task, method in METHODS} <= MODELS.keys()
    assert {f"{task}-{method}" for task in STREAM_METHODS for method in STREAM_METHODS[task]} <= STREAMS.keys()
    for table in inputs.TABLES:
        inputs.write(table, f"fitted/{table}", 0, FITTED_ROWS)
        inputs.write(table, f"later/{table}", 1000, LATER_ROWS)
        inputs.write(table, f"new/{table}", 2000, NEW_ROWS)
    for name, case in MODELS.items():
        # Otherwise it takes 64 MB of labelled rows to make kNN keep them in blocks.
        with mock.patch("fewlabel.learners.graph.knn._MOST_HELD_BYTES", 0 if "knn-in-blocks" in name else 1 << 26):
            _store_model(f"models/{name}", *case)
    for name, (_, *case) in STREAMS.items():
        _store_stream(f"streams/{name}", *case)
    Path("edges.csv").write_text("src,dst\n" + "".join(f"{row},{row + 3}\n" for row in range(FITTED_ROWS - 3)))
    fewlabel.label("fitted/plain.parquet", label="kind", edges="edges.csv", out="own-graph")
    stored = {name for file in Path().rglob("*.json") for name in re.findall(r'"type": "(.*?)"', file.read_text())}
    unstored = TYPES_BY_NAME.keys() - stored - {"units"}  # which no stored type has as a field
    assert not unstored, f"no case stores {unstored}"
