"""`label --method auto`: tries several assumptions on held-out labels, and blends those that hold."""

from fewlabel.validation.auto.advice import Advice
from fewlabel.validation.auto.learner import AdvisedFit, Auto

__all__ = ["Advice", "AdvisedFit", "Auto"]
