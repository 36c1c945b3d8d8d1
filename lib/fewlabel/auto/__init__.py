"""`label --method auto`: tries several assumptions on held-out labels, and blends those that hold."""

from fewlabel.auto.learner import AdvisedFit, Auto

__all__ = ["AdvisedFit", "Auto"]
