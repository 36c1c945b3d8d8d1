"""XGBoost's own model files: JSON, and its binary form UBJSON."""

import json
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse
from scipy.special import expit, softmax

from fewlabel.blocks import Array, Matrix
from fewlabel.errors import InputError
from fewlabel.features.numbers import numbers_in
from fewlabel.features.part import Part
from fewlabel.features.vectors import is_vector
from fewlabel.imported.base import ImportOptions, Outputs, Predictor
from fewlabel.imported.columns import matrix, named_columns, ordered_columns, texts
from fewlabel.learners.trees.model import parsed, xgboost
from fewlabel.tables.table import Table, find_column


class XGBoostPredictor(Predictor):
    format = "XGBoost"

    def __init__(self, content: bytes, name: str, options: ImportOptions) -> None:
        self._booster = booster = parsed(content, name)
        self._options, self._names, self._width = options, booster.feature_names, booster.num_features()
        learner = json.loads(booster.save_config())["learner"]
        self._objective, self._is_linear = (
            learner["objective"]["name"],
            learner["gradient_booster"]["name"] == "gblinear",
        )
        # After early stopping, XGBoost's scikit-learn classes predict with the best round, and a Booster with all.
        best = booster.attr("best_iteration") if booster.attr("scikit_learn") and not self._is_linear else None
        self._rounds = (0, 0 if best is None else int(best) + 1)
        self._categories: dict[int, pa.Array] = {}
        if self._names and "c" in (booster.feature_types or ()):
            stored = booster.get_categories(export_to_arrow=True)
            if not stored.empty():
                self._categories = {at: each for at, (_, each) in enumerate(stored.to_arrow()) if each is not None}

    @property
    def text_inputs(self) -> dict[int, str]:
        return {at: self._names[at] for at, known in self._categories.items() if not pa.types.is_integer(known.type)}

    def bind(self, table: Table) -> tuple[str, ...]:
        options = self._options
        vectors = [field.name for field in table.schema if is_vector(field.type)]
        wanted = options.features or [name for name in self._names or () if find_column(table.schema.names, name)]
        reads_vectors = any(name in vectors for name in wanted) if wanted else bool(vectors)
        if self._names and (self._categories or not reads_vectors):
            return named_columns(table, self._names, self.text_inputs, options)
        return ordered_columns(table, self._width, options)

    def predict(self, part: Part, columns: tuple[str, ...]) -> Outputs:
        if self._categories:
            features = np.column_stack([self._codes(part, name, at) for at, name in enumerate(columns)])
        else:
            features = matrix(part, columns, self._width, np.float32, self._options.first_index)
        objective = self._objective
        scores = self._scores(part, features, margins=objective == "multi:softmax")
        if objective == "binary:hinge" and scores.shape[1] == 1:
            return Outputs(pa.array(scores[:, 0].astype(np.int64)), None, pa.array([0, 1]))
        if objective in ("binary:logistic", "binary:logitraw") and scores.shape[1] == 1:
            return Outputs(None, scores if objective == "binary:logistic" else expit(scores), pa.array([0, 1]))
        if objective.startswith("multi:"):
            chances = softmax(scores, axis=1) if objective == "multi:softmax" else scores
            return Outputs(None, chances, pa.array(np.arange(scores.shape[1])))
        return Outputs(None, scores)

    def _codes(self, part: Part, name: str, at: int) -> Array:
        """A category's number in training; one that training never saw is a gap."""
        if at not in self._categories:
            return numbers_in(part, name)
        known = self._categories[at].cast(pa.string())
        codes: Array = pc.index_in(texts(part, name), known).cast(pa.float64()).to_numpy(zero_copy_only=False)
        return codes

    def _scores(self, part: Part, features: Matrix, margins: bool) -> Array:
        missing = np.nan if self._options.missing is None else self._options.missing
        features = sparse.csr_matrix(features) if sparse.issparse(features) else np.ascontiguousarray(features)
        settings: dict[str, Any] = {"iteration_range": self._rounds, "validate_features": False}
        try:
            if self._is_linear:
                rows = xgboost().DMatrix(features, missing=missing, nthread=1)
                found = self._booster.predict(rows, output_margin=margins, **settings)
            else:
                kind = "margin" if margins else "value"
                found = self._booster.inplace_predict(features, predict_type=kind, missing=missing, **settings)
        except xgboost().core.XGBoostError as error:
            cause = str(error).splitlines()[0].rpartition(": ")[2]
            raise InputError(f"{part.place(0)}, or a later row: XGBoost cannot predict: {cause}") from None
        scores: Array = found.reshape(len(part), -1)
        return scores
