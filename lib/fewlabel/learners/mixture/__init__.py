"""Learners that assume that classes form clusters."""

from fewlabel.learners.base import Learner, Task
from fewlabel.learners.mixture.classifier import MixtureClassifier
from fewlabel.learners.mixture.cluster_vote import ClusterVote
from fewlabel.learners.mixture.clustering import GaussianMixture, KMeans
from fewlabel.learners.mixture.naive_bayes import NaiveBayes

__all__ = ["METHODS", "ClusterVote", "GaussianMixture", "KMeans", "MixtureClassifier", "NaiveBayes"]

METHODS: dict[tuple[Task, str], type[Learner]] = {
    ("cluster", "mixture"): GaussianMixture,
    ("cluster", "kmeans"): KMeans,
    ("label", "mixture"): MixtureClassifier,
    ("label", "cluster-vote"): ClusterVote,
    ("label", "naive-bayes"): NaiveBayes,
}
