"""Mixtures by EM, as Estimators and as a job: `spark-submit gmm_em.py INPUT -k 5 --out DIR`.

With `--label COL` in place of `-k`, the job labels the rows by a semi-supervised mixture.
"""

import sys

from fewlabel_spark.estimator import Estimator
from fewlabel_spark.submit import submit


class GaussianMixture(Estimator, task="cluster", method="mixture"):
    """Clusters by a mixture of Gaussians, and gives each row's log density."""


class KMeans(Estimator, task="cluster", method="kmeans"):
    """Clusters around k centres."""


class MixtureClassifier(Estimator, task="label", method="mixture"):
    """Gaussian components for each class, fitted to the labelled and the unlabelled rows."""


class ClusterVote(Estimator, task="label", method="cluster-vote"):
    """Clusters the rows and gives each cluster its commonest label."""


class NaiveBayes(Estimator, task="label", method="naive-bayes"):
    """Multinomial naive Bayes that also learns from the unlabelled rows."""


if __name__ == "__main__":
    has_labels = any(argument.partition("=")[0] == "--label" for argument in sys.argv)
    submit("label" if has_labels else "cluster", "--method", "mixture")
