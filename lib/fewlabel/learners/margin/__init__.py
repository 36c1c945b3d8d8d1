"""Learners that descend a loss: the SVMs, logistic regression, robust regressions and the MLP."""

from fewlabel.learners.base import Learner, Task
from fewlabel.learners.margin.classifiers import SVM, Logistic

METHODS: dict[tuple[Task, str], type[Learner]] = {("label", "logistic"): Logistic, ("label", "svm"): SVM}
