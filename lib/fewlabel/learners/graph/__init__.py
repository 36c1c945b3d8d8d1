"""Learners that follow the nearest-neighbour graph."""

from fewlabel.learners.base import Learner, Task
from fewlabel.learners.graph.edges import Edges
from fewlabel.learners.graph.knn import NearestClassifier, NearestRegressor
from fewlabel.learners.graph.propagation import Propagation

__all__ = ["METHODS", "Edges", "NearestClassifier", "NearestRegressor", "Propagation"]

METHODS: dict[tuple[Task, str], type[Learner]] = {
    ("label", "propagation"): Propagation,
    ("label", "knn"): NearestClassifier,
    ("regress", "knn"): NearestRegressor,
}
