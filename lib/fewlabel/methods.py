"""The registry, once every method is in it."""

from fewlabel import ensembles  # noqa: F401 (they come last, after all that can be their members)
from fewlabel.learners.registry import DEFAULT_METHODS, METHODS, learner_named, methods_of

__all__ = ["DEFAULT_METHODS", "METHODS", "learner_named", "methods_of"]
