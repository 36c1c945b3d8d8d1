"""`label --method cluster-vote`: cluster all rows, then give each cluster the commonest label in it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fewlabel.blocks import Array, Dataset, Matrix, Rows, Units
from fewlabel.blocks.randomness import generator
from fewlabel.blocks.threads import single_threaded_blas
from fewlabel.learners.base import Fit, Learner, Prediction, RowModel
from fewlabel.learners.mixture import em
from fewlabel.learners.mixture.clustering import MOST_CLUSTERS, Clusters, GaussianMixture, KMeans
from fewlabel.learners.mixture.distances import squared_distances
from fewlabel.learners.mixture.gaussians import COVARIANCES, NEAREST, PASS_BYTES, check_size, statistics_bytes
from fewlabel.learners.mixture.seeding import Candidates, survey
from fewlabel.options import option
from fewlabel.storable import storable

_CLUSTERS_PER_CLASS = (1, 1.5, 2, 3, 5, 8, 16)
_SCORED_LABELS = 5000
_TRIES = 2
_TRIED_CANDIDATES = 1500


@storable("cluster-vote")
@dataclass(frozen=True)
class VotingClusters(RowModel):
    clusters: Clusters
    votes: Array
    """Clusters by classes: the weight of the labelled rows."""

    def predict_rows(self, features: Matrix) -> Prediction:
        totals = self.votes.sum(axis=1, keepdims=True)
        # One more vote, split among all classes, keeps a cluster with a single label from claiming certainty.
        shares = (self.votes + 1 / self.votes.shape[1]) / (totals + 1) * (totals > 0)
        return Prediction(shares[_cluster_of(self.clusters, features)])

    def describe(self, names: Sequence[str], units: Units) -> dict[str, Any]:
        return self.clusters.describe(names, units) | {"votes": self.votes.tolist()}


@dataclass(frozen=True, kw_only=True)
class ClusterVote(Learner):
    """Clusters the rows and gives each cluster its commonest label; a cluster with no label abstains."""

    k: int | None = option(
        None,
        "how many clusters; by default the number at which labels best predict each other",
        at_least=1,
        at_most=MOST_CLUSTERS,
    )
    covariance: str | None = option(
        None, "cluster with a Gaussian mixture of this shape, in place of k-means", choices=("auto", *COVARIANCES)
    )
    max_iter: int = option(100, em.MAX_ITER_HELP, at_least=1)
    tol: float = option(1e-3, "stop when a step of the clustering gains at most this", at_least=0)

    def fit(self, data: Dataset) -> Fit:
        classes = len(data.classes)
        most = max(
            2, min(data.labeled_rows // 2, MOST_CLUSTERS, PASS_BYTES // statistics_bytes(NEAREST, 1, data.width))
        )
        counts = sorted(
            {min(int(factor * classes), max(most, classes), MOST_CLUSTERS) for factor in _CLUSTERS_PER_CLASS}
        )
        count = self.k or counts[0]
        check_size(self._clusterer(count).covariance_for(data), count, data.width)
        with data.engine.during("prepare"):
            candidates, extent = survey(data, self.k or counts[-1])
            if self.k is None:
                labeled = data.sample("sample the labelled rows", labeled=_SCORED_LABELS, unlabeled=0)
                with single_threaded_blas():
                    count = _best_count(candidates, counts, labeled, classes, data.seed)
        clusterer = self._clusterer(count)
        check_size(clusterer.covariance_for(data), count, data.width)
        fit = clusterer.fit_surveyed(data, candidates, extent)
        assert isinstance(fit.model, Clusters)
        shared = data.engine.share(fit.model)

        def vote(rows: Rows) -> Array:
            voters = rows.take(rows.labeled)
            return _votes(_cluster_of(shared.value, voters.features), voters, count, classes)

        votes = data.blocks.aggregate("count the votes", vote, lambda a, b: a + b)
        shared.release()
        silent = int(np.sum(votes.sum(axis=1) == 0))
        note = f"{silent} of the {count} clusters have no label, so their rows get no prediction."
        details = {"k": count, "clusters_without_label": silent}
        return replace(fit, model=VotingClusters(fit.model, votes), details=details, notes=(note,) * bool(silent))

    def _clusterer(self, count: int) -> KMeans | GaussianMixture:
        if self.covariance is None:
            return KMeans(k=str(count), max_iter=self.max_iter, tol=self.tol)
        return GaussianMixture(k=str(count), max_iter=self.max_iter, tol=self.tol, covariance=self.covariance)


def _cluster_of(clusters: Clusters, features: Matrix) -> Array:
    return np.asarray(clusters.predict_rows(features).values.argmax(axis=1))


def _votes(cluster: Array, voters: Rows, count: int, classes: int) -> Array:
    cells = np.bincount(cluster * classes + voters.target, voters.weight, count * classes)
    return cells.reshape(count, classes).astype(np.float64)


def _best_count(candidates: Candidates, counts: list[int], labeled: Rows, classes: int, seed: int) -> int:
    """The least number of clusters at which the most labels agree with the vote of the others in their cluster."""
    labeled, own = replace(labeled, weight=None), np.arange(len(labeled))
    candidates = candidates.thinned(max(_TRIED_CANDIDATES, 10 * counts[-1]))

    def agreement(count: int, attempt: int) -> float:
        _, moments = candidates.partition(count, generator(seed, "cluster-vote", count, attempt))
        cluster = squared_distances(labeled.features, moments.means).argmin(axis=0)
        others = _votes(cluster, labeled, count, classes)[cluster]
        others[own, labeled.target] -= 1
        winners = (others == others.max(axis=1, keepdims=True)) & (others > 0)
        return float(np.sum(winners[own, labeled.target] / np.maximum(winners.sum(axis=1), 1)))

    possible = sorted({min(count, len(candidates)) for count in counts})
    return max(possible, key=lambda count: sum(agreement(count, attempt) for attempt in range(_TRIES)))
