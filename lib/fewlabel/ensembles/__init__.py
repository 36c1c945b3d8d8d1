"""Learners made of other learners: votes, stacking, bagging, AdaBoost and self-training."""

from fewlabel.auto import Auto
from fewlabel.ensembles.adaboost import AdaBoostClassifier, AdaBoostRegressor
from fewlabel.ensembles.bagging import BaggingClassifier, BaggingRegressor
from fewlabel.ensembles.scikit import Scikit, as_learner
from fewlabel.ensembles.self_training import SelfTraining
from fewlabel.ensembles.voting import StackingClassifier, StackingRegressor, VoteClassifier, VoteRegressor
from fewlabel.learners import registry
from fewlabel.learners.base import Learner, Task

__all__ = ["METHODS", "Scikit", "SelfTraining", "as_learner"]

METHODS: dict[tuple[Task, str], type[Learner]] = {
    ("label", "self-training"): SelfTraining,
    ("label", "vote"): VoteClassifier,
    ("label", "stacking"): StackingClassifier,
    ("label", "bagging"): BaggingClassifier,
    ("label", "adaboost"): AdaBoostClassifier,
    ("regress", "vote"): VoteRegressor,
    ("regress", "stacking"): StackingRegressor,
    ("regress", "bagging"): BaggingRegressor,
    ("regress", "adaboost"): AdaBoostRegressor,
}
registry.METHODS["label", "auto"] = Auto
registry.METHODS.update(METHODS)
