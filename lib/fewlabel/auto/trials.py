"""One job that tries every candidate on the sample: a task for each graph, and one for each other candidate."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from fewlabel.auto.candidates import Candidate
from fewlabel.auto.sample import Sample
from fewlabel.auto.views import View
from fewlabel.blocks import Array, Dataset, Engine, Shared, side_by_side
from fewlabel.blocks.randomness import uniform
from fewlabel.learners.base import RowModel
from fewlabel.validation.out_of_fold import out_of_fold
from fewlabel.validation.questions import Problem
from fewlabel.validation.resampling import Known


@dataclass(frozen=True)
class Tried:
    held_out: Array
    """For the tests' rows, laid end to end."""
    fitted: Array
    """For every row of the sample, by the fit on all labels."""
    model: RowModel | None
    """None for propagation, which `fitted` is all there is of."""
    iterations: int
    converged: bool


@dataclass(frozen=True)
class Trials:
    sample: Sample
    views: Mapping[str, View]
    classes: tuple[str, ...]
    known: Known
    """Addresses are positions in the sample."""
    tests: Sequence[Array]
    seed: int

    @property
    def tested(self) -> Array:
        """The tests' rows, laid end to end."""
        return np.concatenate([np.empty(0, np.int64), *self.tests])

    def run(self, engine: Engine, candidates: Sequence[Candidate]) -> list[Tried]:
        tasks: dict[str, list[Candidate]] = {}
        for candidate in candidates:
            task = f"graph of {candidate.view}" if candidate.on_graph else candidate.name
            tasks.setdefault(task, []).append(candidate)
        shared = engine.share(self)
        found = side_by_side(engine, "try the candidates", [partial(_tried, shared, some) for some in tasks.values()])
        shared.release()
        by_name = {name: tried for some in found for name, tried in some.items()}
        return [by_name[candidate.name] for candidate in candidates]

    def rows_for(self, candidate: Candidate) -> Array:
        labeled, count = len(self.known), len(self.sample)
        most = 0 if candidate.assumption == "none" else candidate.most_unlabeled
        drawn = np.argsort(uniform(np.arange(labeled, count), self.seed, "fewer rows"))[:most]
        return np.concatenate([np.arange(labeled), labeled + np.sort(drawn)])


def _tried(shared: Shared[Trials], candidates: Sequence[Candidate], engine: Engine) -> dict[str, Tried]:
    trials = shared.value
    features, at = trials.views[candidates[0].view].of(trials.sample.features), trials.rows_for(candidates[0])
    target, on_graph = trials.sample.target[at], candidates[0].on_graph
    data = Dataset.from_arrays(engine, features[at], target, seed=trials.seed)
    counts = np.bincount(trials.known.target, minlength=len(trials.classes))
    data = replace(data, classes=trials.classes, class_counts=tuple(counts.tolist()))
    problem = Problem(data, trials.known, np.arange(len(at) if on_graph else 1), counted=trials.known.scored)
    outcomes = out_of_fold(problem, [candidate.learner for candidate in candidates], trials.tests, final=True)
    found = {}
    for candidate, outcome in zip(candidates, outcomes, strict=True):
        assert outcome.final is not None
        model = outcome.final.model
        assert model is None or isinstance(model, RowModel)
        fitted = outcome.probe if model is None else model.predict_rows(features).values
        found[candidate.name] = Tried(outcome.values, fitted, model, outcome.final.iterations, outcome.final.converged)
    return found
