"""`label --method naive-bayes`: a multinomial for each class, refined by EM on the unlabelled rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fewlabel.blocks import Array, Dataset, Matrix, Rows, Units
from fewlabel.errors import InputError
from fewlabel.learners.base import Fit, Model, Prediction, RowModel
from fewlabel.learners.mixture import em
from fewlabel.learners.mixture.distances import one_hot
from fewlabel.learners.mixture.gaussians import PASS_BYTES
from fewlabel.learners.mixture.mixture import Evidence, Tally, merged
from fewlabel.learners.mixture.multinomials import Counts, MultinomialFamily
from fewlabel.learners.mixture.pinned import PinnedLearner, with_components
from fewlabel.options import option
from fewlabel.storable import storable

_WORDS_SHOWN = 10


@storable("naive-bayes")
@dataclass(frozen=True)
class NaiveBayesModel(RowModel):
    run: em.Run
    classes: int

    def predict_rows(self, features: Matrix) -> Prediction:
        probabilities = self.run.mixture.class_probabilities(features, self.classes)
        # A row without any known word has no evidence.
        probabilities[(features[:, self.run.mixture.components.words] > 0).sum(axis=1) == 0] = 0
        return Prediction(probabilities)

    def describe(self, names: Sequence[str], units: Units) -> dict[str, Any]:
        mixture = self.run.mixture
        logs = mixture.components.log_probabilities
        telling = np.argsort(-np.exp(logs) * (logs - logs.mean(axis=1, keepdims=True)), axis=0)[:_WORDS_SHOWN]
        return {
            "weights": mixture.weights.tolist(),
            "component_classes": np.asarray(mixture.design.owners).tolist(),
            "smoothing": mixture.components.smoothing,
            "telling_features": [[names[word] for word in words] for words in mixture.components.words[telling].T],
        }


@dataclass(frozen=True, kw_only=True)
class NaiveBayes(PinnedLearner):
    """Multinomial naive Bayes for text and counts, which also learns from the unlabelled rows by EM."""

    auto_scale = "minmax"

    tol: float = option(3e-4, em.TOL_HELP, at_least=0)
    smoothing: float | None = option(
        None, "added to every word's count in every class; by default 8 per cent of a mean count, at most 1", above=0
    )
    counts: bool = option(False, "count the words of --text columns as they are, in place of TF-IDF")

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "text_weights", "counts" if self.counts else "tfidf")

    def fit(self, data: Dataset) -> Fit:
        owners = np.flatnonzero(data.class_counts)
        if 8 * len(owners) * min(data.width, data.nonzeros or data.width) > 2 * PASS_BYTES:
            raise InputError(
                f"Counts of {data.width:,} columns for {len(owners):,} classes would take more than the limit of "
                f"{2 * PASS_BYTES >> 20} MB. Merge rare classes, or use --method logistic."
            )
        design = self.design(MultinomialFamily(self.smoothing), owners, data)
        with_unlabeled = self.unlabeled_weight != 0

        def count(rows: Rows) -> Evidence:
            _refuse_negatives(rows)
            evidence = {"labeled": Tally(_counts(rows.take(rows.labeled), owners))}
            if with_unlabeled:
                # No weight yet, but their words: the vocabulary is then the same in every step.
                evidence["unlabeled"] = Tally(Counts.of(rows.features, np.zeros((len(owners), len(rows)))))
            return evidence

        with em.preparing(data.engine):
            start = em.Run.start(design, data.blocks.aggregate("count the words", count, merged))
        if not with_unlabeled or data.labeled_rows == data.rows:
            return Fit(NaiveBayesModel(start, len(data.classes)))
        (run,), steps = em.maximize(data.blocks, [start], self.max_iter, self.tol)
        model = NaiveBayesModel(replace(run, objectives=()), len(data.classes))
        return Fit(model, steps.taken, steps.converged, details=self.details(run))

    def update(self, model: Model, data: Dataset) -> Fit:
        assert isinstance(model, NaiveBayesModel)
        run = model.run
        if len(new := self.new_classes(run, data)):
            with em.preparing(data.engine):
                counts = data.blocks.aggregate(
                    "count the new classes' words",
                    lambda rows: _counts(rows.take(np.isin(rows.target, new)), new),
                    Counts.merge,
                )
            run = with_components(run, counts, new)
        return Fit(NaiveBayesModel(self.continued(run, data), len(data.classes)), iterations=1)


def _counts(rows: Rows, classes: Array) -> Counts:
    memberships = one_hot(np.searchsorted(classes, rows.target), len(classes))
    return Counts.of(rows.features, memberships * rows.weights)


def _refuse_negatives(rows: Rows) -> None:
    positions, columns = (rows.features < -1e-6).nonzero()
    if len(positions):
        raise InputError(
            f"naive-bayes takes counts, but feature {columns[0] + 1:,} of row {rows.address[positions[0]] + 1:,} is "
            "below 0. Use --method mixture for measurements, or --scale minmax."
        )
