"""Learners made of other learners: votes, stacking, bagging and AdaBoost."""

from fewlabel.learners.base import Learner, Task
from fewlabel.validation.ensembles.adaboost import AdaBoostClassifier, AdaBoostRegressor
from fewlabel.validation.ensembles.bagging import BaggingClassifier, BaggingRegressor
from fewlabel.validation.ensembles.scikit import Scikit, as_learner
from fewlabel.validation.ensembles.voting import StackingClassifier, StackingRegressor, VoteClassifier, VoteRegressor

__all__ = ["METHODS", "Scikit", "as_learner"]

METHODS: dict[tuple[Task, str], type[Learner]] = {
    ("label", "vote"): VoteClassifier,
    ("label", "stacking"): StackingClassifier,
    ("label", "bagging"): BaggingClassifier,
    ("label", "adaboost"): AdaBoostClassifier,
    ("regress", "vote"): VoteRegressor,
    ("regress", "stacking"): StackingRegressor,
    ("regress", "bagging"): BaggingRegressor,
    ("regress", "adaboost"): AdaBoostRegressor,
}
