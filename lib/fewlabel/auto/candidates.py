"""What `auto` tries. A further candidate is one more line of `CANDIDATES`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from fewlabel.auto.views import FEW_AXES
from fewlabel.blocks import Array
from fewlabel.extras import is_installed
from fewlabel.learners.base import Learner
from fewlabel.learners.graph import NearestClassifier, Propagation
from fewlabel.learners.margin import S3VM, Logistic
from fewlabel.learners.mixture.classifier import TrustingMixture
from fewlabel.learners.mixture.naive_bayes import TrustingNaiveBayes
from fewlabel.learners.trees import Boosting

_EM_STEPS = 15
_SOME_ROWS = 2000
_SHARE_OF_SWITCHES = 0.1
"""Fewer two-valued features than this may be measurements that are seldom above 0, as at an image's border."""


@dataclass(frozen=True)
class Traits:
    """What decides whether a candidate applies."""

    width: int
    """Of sparse rows, the columns in use."""
    is_sparse: bool
    """Too wide to be made dense, as text is."""
    has_negatives: bool
    classes: int
    labeled_rows: int
    is_mixed: bool = False
    """See `is_mixed`."""


@dataclass(frozen=True)
class Candidate:
    name: str
    assumption: Literal["manifold", "clusters", "low density", "none"]
    """What it takes the unlabelled rows to show; with `none`, it does not use them."""
    view: str
    """A name from `views_of`. Where that view is missing, the candidate is not tried."""
    learner: Learner
    """One that is `on_graph`, or whose model is a `RowModel`."""
    applies: Callable[[Traits], bool] = lambda traits: True
    most_unlabeled: int | None = None
    """Models with few parameters gain nothing from more."""
    prior: float = 1.0
    """Its weight before any label is held out."""

    @property
    def on_graph(self) -> bool:
        """Its splits share their work, and give probabilities for the sample's rows but no model."""
        return self.learner.shared_work() is not None


class _HeldNearest(NearestClassifier):
    """A blend needs a `RowModel`, and the sample is bounded."""

    must_hold = True


def _graph(k: int, alpha: float = 0.99) -> Learner:
    return Propagation(k=k, alpha=alpha, tol=0.03)


def _mixture(covariance: str) -> Learner:
    return TrustingMixture(covariance=covariance, components=1, axes=0, max_iter=_EM_STEPS)


def _few_classes(traits: Traits) -> bool:
    return traits.classes <= 50


def _like_text(traits: Traits) -> bool:
    return traits.is_sparse and not traits.has_negatives


def is_mixed(features: Array) -> bool:
    """Whether a fair share of the features have two values, as categories and switches do, and others more."""
    low, high = features.min(axis=0), features.max(axis=0)
    has_more = ((features != low) & (features != high)).any(axis=0)
    return bool(has_more.any() and np.mean(~has_more[high > low]) >= _SHARE_OF_SWITCHES)


def _suits_trees(traits: Traits) -> bool:
    return traits.is_mixed and traits.classes <= 10 and traits.labeled_rows >= 50


_TREES = (
    (Candidate("boosting", "none", "plain", Boosting(trees=50, depth=3, learning_rate=0.2), _suits_trees),)
    if is_installed("xgboost")
    else ()
)

CANDIDATES = (
    Candidate("propagation", "manifold", "plain", _graph(10)),
    Candidate("propagation/k4", "manifold", "plain", _graph(4)),
    Candidate("propagation/k25", "manifold", "plain", _graph(25, 0.8)),
    Candidate("propagation/standard", "manifold", "standard", _graph(10), _few_classes),
    Candidate("propagation/axes", "manifold", "axes", _graph(4), lambda t: t.width > FEW_AXES and _few_classes(t)),
    Candidate("propagation/evened", "manifold", "evened", _graph(4), _few_classes),
    Candidate("propagation/angles", "manifold", "angles", _graph(4), _few_classes),
    Candidate("mixture/spherical", "clusters", "plain", _mixture("spherical"), lambda t: not t.is_sparse, _SOME_ROWS),
    Candidate("mixture/angles", "clusters", "angles", _mixture("spherical"), lambda t: t.is_sparse, _SOME_ROWS),
    Candidate("mixture/tied", "clusters", "axes", _mixture("tied"), most_unlabeled=_SOME_ROWS),
    Candidate("mixture/full", "clusters", "axes", _mixture("full"), _few_classes, _SOME_ROWS),
    Candidate("naive-bayes", "clusters", "plain", TrustingNaiveBayes(max_iter=_EM_STEPS), _like_text),
    Candidate("s3vm", "low density", "plain", S3VM(cost=16, runs=1, max_iter=10), _few_classes, _SOME_ROWS),
    Candidate("logistic", "none", "plain", Logistic(), prior=2),
    Candidate("logistic/standard", "none", "standard", Logistic(cost=16), _few_classes),
    Candidate("knn", "none", "plain", _HeldNearest()),
    *_TREES,
)  # fmt: skip
