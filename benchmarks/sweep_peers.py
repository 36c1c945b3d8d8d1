"""The peers of the sweep, which also read the files, fit, predict every row and write the rows with their answers."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq
import xgboost
from sklearn import cluster, ensemble, linear_model, mixture, naive_bayes, neighbors, neural_network, svm, tree
from sklearn.semi_supervised import LabelSpreading, SelfTrainingClassifier

PEERS = {
    ("label", "propagation"): LabelSpreading("knn", n_neighbors=10, alpha=0.99, n_jobs=2),
    ("label", "knn"): neighbors.KNeighborsClassifier(n_jobs=2),
    ("label", "naive-bayes"): naive_bayes.MultinomialNB(),
    ("label", "self-training"): SelfTrainingClassifier(linear_model.LogisticRegression()),
    ("label", "logistic"): linear_model.LogisticRegression(),
    ("label", "svm"): svm.LinearSVC(),
    ("label", "mlp"): neural_network.MLPClassifier(),
    ("label", "tree"): tree.DecisionTreeClassifier(max_depth=8),
    ("label", "forest"): ensemble.RandomForestClassifier(max_depth=12, n_jobs=2),
    ("label", "boosting"): xgboost.XGBClassifier(learning_rate=0.1),
    ("label", "bagging"): ensemble.BaggingClassifier(tree.DecisionTreeClassifier(max_depth=8)),
    ("label", "adaboost"): ensemble.AdaBoostClassifier(tree.DecisionTreeClassifier(max_depth=3), n_estimators=20),
    ("cluster", "mixture"): mixture.GaussianMixture(4, tol=1e-4),
    ("cluster", "kmeans"): cluster.KMeans(4),
    ("regress", "lsqr"): linear_model.LinearRegression(),
    ("regress", "knn"): neighbors.KNeighborsRegressor(n_jobs=2),
    ("regress", "sgd"): linear_model.SGDRegressor(),
    ("regress", "lasso"): linear_model.Lasso(1e-3),
    ("regress", "huber"): linear_model.HuberRegressor(),
    ("regress", "mlp"): neural_network.MLPRegressor(),
    ("regress", "tree"): tree.DecisionTreeRegressor(max_depth=8),
    ("regress", "forest"): ensemble.RandomForestRegressor(max_depth=12, max_features=0.5, n_jobs=2),
    ("regress", "boosting"): xgboost.XGBRegressor(learning_rate=0.1),
    ("regress", "bagging"): ensemble.BaggingRegressor(tree.DecisionTreeRegressor(max_depth=8)),
    ("regress", "adaboost"): ensemble.AdaBoostRegressor(tree.DecisionTreeRegressor(max_depth=5), n_estimators=20),
}


def answer(peer: Any, path: Path, out: Path) -> np.ndarray:
    rows = pq.read_table(path)
    features = rows["features"].combine_chunks().flatten().to_numpy().reshape(len(rows), -1)
    taught = next((rows[name] for name in ("kind", "target") if name in rows.column_names), None)
    with warnings.catch_warnings(action="ignore"):
        if taught is None:
            found = peer.fit_predict(features)
        elif isinstance(peer, LabelSpreading | SelfTrainingClassifier):
            peer.fit(features, taught.fill_null(-1).to_numpy())
            found = peer.transduction_ if isinstance(peer, LabelSpreading) else peer.predict(features)
        else:
            known = taught.is_valid().to_numpy()
            found = peer.fit(features[known], taught.drop_null().to_numpy()).predict(features)
    pq.write_table(rows.append_column("prediction", [found]), out, use_dictionary=False)
    return found
