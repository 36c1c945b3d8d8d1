"""Linear models that descend a loss: the SVMs, logistic regression, and the gradient regressions."""

from fewlabel.learners.base import Learner, Task
from fewlabel.learners.margin.classifiers import SVM, Logistic
from fewlabel.learners.margin.huber import Huber
from fewlabel.learners.margin.lasso import Lasso
from fewlabel.learners.margin.regressions import SGDRegressor
from fewlabel.learners.margin.s3vm import S3VM

METHODS: dict[tuple[Task, str], type[Learner]] = {
    ("label", "s3vm"): S3VM,
    ("label", "logistic"): Logistic,
    ("label", "svm"): SVM,
    ("regress", "sgd"): SGDRegressor,
    ("regress", "lasso"): Lasso,
    ("regress", "huber"): Huber,
}

__all__ = ["METHODS", "S3VM", "SVM", "Huber", "Lasso", "Logistic", "SGDRegressor"]
