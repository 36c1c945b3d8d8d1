"""The registry of commands, Estimators and saved models: the learners, and those that validation builds on them."""

from fewlabel.learners import registry
from fewlabel.validation import ensembles
from fewlabel.validation.auto import Auto

_REGISTRY = registry.Registry(
    {("label", "auto"): Auto, **registry.METHODS, **ensembles.METHODS}, registry.DEFAULT_METHODS | {"label": "auto"}
)

METHODS, DEFAULT_METHODS = _REGISTRY.methods, _REGISTRY.defaults
methods_of, learner_named = _REGISTRY.methods_of, _REGISTRY.learner_named
