"""Least squares by LSQR."""

from fewlabel.learners.base import Learner, Task
from fewlabel.learners.linear.least_squares import LeastSquares
from fewlabel.learners.linear.model import LeastSquaresModel

__all__ = ["METHODS", "LeastSquares", "LeastSquaresModel"]

METHODS: dict[tuple[Task, str], type[Learner]] = {("regress", "lsqr"): LeastSquares}
