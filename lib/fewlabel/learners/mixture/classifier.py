"""`label --method mixture`: Gaussian components pinned to classes, fitted to labelled and unlabelled rows together."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fewlabel.blocks import Dataset, Matrix, Rows, Units
from fewlabel.blocks.threads import single_threaded_blas
from fewlabel.errors import InputError
from fewlabel.features.pca import PrincipalAxes, principal_axes
from fewlabel.learners.base import Fit, Model, Prediction, RowModel
from fewlabel.learners.margin.calibration import Calibration
from fewlabel.learners.mixture import em
from fewlabel.learners.mixture.gaussians import COVARIANCES, GaussianFamily, check_size, described, has_matrices
from fewlabel.learners.mixture.held_out import FoldPredictions
from fewlabel.learners.mixture.pinned import PinnedLearner, with_components
from fewlabel.learners.mixture.shapes import Shape, ShapeTrials, Space, first_components, sample_by_class
from fewlabel.options import option
from fewlabel.storable import storable

_LEAST_AXES, _MOST_AXES, _LABELS_PER_AXIS = 20, 64, 5
_WIDEST_UNPROJECTED = 1024
_WIDEST_MATRIX_SHOWN = 128
_LEAST_SEVERAL, _MOST_SEVERAL, _LABELS_PER_COMPONENT = 4, 10, 3
_SHAPES = (("spherical", False), ("tied", False), ("full", False), ("tied", True), ("full", True))
"""Each a covariance, and whether a class has several components."""


@storable("mixture-classifier")
@dataclass(frozen=True)
class MixtureModel(RowModel):
    run: em.State
    projection: PrincipalAxes | None
    classes: int
    components_per_class: int
    sharpness: float = 1.0
    """The power to which posteriors are raised. They are too sure where classes are not quite Gaussian."""

    def predict_rows(self, features: Matrix) -> Prediction:
        if self.projection is not None:
            features = self.projection.transform(features)
        probabilities = self.run.mixture.class_probabilities(features, self.classes)
        if self.sharpness != 1:
            probabilities **= self.sharpness
            probabilities /= probabilities.sum(axis=1, keepdims=True)
        return Prediction(probabilities)

    def describe(self, names: Sequence[str], units: Units) -> dict[str, Any]:
        mixture = self.run.mixture
        means, covariances = mixture.components.means, mixture.components.covariances()
        description = {
            "weights": mixture.weights.tolist(),
            "component_classes": np.asarray(mixture.design.owners).tolist(),
        }
        if self.projection is not None:
            directions = self.projection.directions()
            means = self.projection.mean + means @ directions
            matrices = covariances if covariances.ndim == 3 else [np.diag(variances) for variances in covariances]
            if len(names) <= _WIDEST_MATRIX_SHOWN:
                covariances = directions.T @ np.array(matrices) @ directions
            else:
                covariances = np.array([(matrix @ directions * directions).sum(axis=0) for matrix in matrices])
            description["axes"] = len(directions)
        return description | described(means, covariances, units)


@dataclass(frozen=True, kw_only=True)
class MixtureClassifier(PinnedLearner):
    """Gaussian components for each class, fitted by EM to the labelled and the unlabelled rows."""

    covariance: str = option(
        "auto", "each component's shape; auto tries several on a sample", choices=("auto", *COVARIANCES)
    )
    components: int | None = option(
        None,
        "components for each class, at most one a label; by default both 1 and several are tried",
        at_least=1,
        at_most=100,
    )
    axes: int | None = option(
        None,
        "principal axes to keep, or 0 for the columns as they are; by default 20 to 64, where the rows are wider",
        at_least=0,
        at_most=512,
    )
    variance_floor: float = option(0.03, em.VARIANCE_FLOOR_HELP, at_least=1e-10)
    prior_rows: float = option(5.0, "draw each covariance towards the usual one, as this many rows would", at_least=0)

    def fit(self, data: Dataset) -> Fit:
        axes = self._axes_for(data)
        shapes = self._affordable(self._shapes(data, axes), data, axes)
        with data.engine.during("prepare"):
            projection = principal_axes(data, axes) if any(shape.projected for shape in shapes) else None
            sample, extent = sample_by_class(data)
        with single_threaded_blas():
            spaces = {
                projected: Space.of(sample, extent, projection if projected else None, data.seed)
                for projected in {shape.projected for shape in shapes}
            }
            trials = ShapeTrials(
                sample,
                spaces,
                lambda family, owners: self.design(family, owners, data),
                self.variance_floor,
                self.prior_rows,
                data,
            )
            shape, start, held_out = trials.best(self._weighings(shapes, data))
        if not shape.projected:
            projection = None
        fitted = data if projection is None else projection.project(data)
        run, steps = em.fit(fitted.blocks, replace(start, objectives=()), self.max_iter, self.tol)
        if projection is not None:
            fitted.blocks.release()
        kept = 0 if projection is None else fitted.width
        details = {"covariance": shape.covariance, "components": run.mixture.k, "axes": kept}
        note = f"The mixture has {run.mixture.k} components with {shape.covariance} covariance"
        return Fit(
            MixtureModel(
                replace(run, objectives=()), projection, len(data.classes), shape.components, _sharpness(held_out)
            ),
            steps.taken,
            steps.converged,
            details=details | self.details(run),
            notes=(note + (f", on {kept} principal axes." if kept else "."), *self.weight_notes(run, data)),
        )

    def update(self, model: Model, data: Dataset) -> Fit:
        assert isinstance(model, MixtureModel)
        run, family = model.run, model.run.mixture.design.family
        assert isinstance(family, GaussianFamily)
        fitted = data if model.projection is None else model.projection.project(data)
        if len(new := self.new_classes(run, data)):
            with data.engine.during("prepare"):
                sample, _ = sample_by_class(fitted)
            if len(newcomers := sample.take(np.isin(sample.target, new))):
                run = with_components(run, *first_components(family, newcomers, model.components_per_class, data.seed))
        run = self.continued(run, fitted)
        if model.projection is not None:
            fitted.blocks.release()
        return Fit(replace(model, run=run, classes=len(data.classes)), iterations=1)

    def _affordable(self, shapes: list[Shape], data: Dataset, axes: int) -> list[Shape]:
        """The first shape is the smallest. Only if even that is too large is the fit refused."""
        kept = []
        for shape in shapes:
            components = int(np.minimum(data.class_counts, shape.components).sum())
            try:
                check_size(shape.covariance, components, axes if shape.projected else data.width)
                kept.append(shape)
            except InputError:
                if not kept:
                    raise
        return kept

    def _axes_for(self, data: Dataset) -> int:
        """0 where the rows are narrow enough for their labels."""
        if self.axes is not None:
            return min(self.axes, data.width)
        axes = int(np.clip(data.labeled_rows // _LABELS_PER_AXIS, _LEAST_AXES, _MOST_AXES))
        return axes if data.width > 1.5 * axes else 0

    def _shapes(self, data: Dataset, axes: int) -> list[Shape]:
        # Without matrices to estimate, all columns serve better than axes, which may miss what tells classes apart.
        project_all = bool(axes) and (self.axes is not None or data.width > _WIDEST_UNPROJECTED)
        per_class = data.labeled_rows // len(data.classes)
        several = int(np.clip(per_class // _LABELS_PER_COMPONENT, _LEAST_SEVERAL, _MOST_SEVERAL))
        shapes = []
        for covariance, has_several in _SHAPES:
            if self.covariance != "auto":
                covariance = self.covariance
            components = min(self.components or (several if has_several else 1), max(data.class_counts))
            shapes.append(Shape(covariance, components, project_all or (bool(axes) and has_matrices(covariance))))
        if self.covariance == "auto" and not axes and data.width > _WIDEST_UNPROJECTED // 4:
            shapes = [
                shape if shape.covariance == "spherical" else replace(shape, covariance="diag") for shape in shapes
            ]
        return list(dict.fromkeys(shapes))

    def _weighings(self, shapes: list[Shape], data: Dataset) -> list[list[Shape]]:
        """The shapes under each weight of the unlabelled rows that is tried, the heaviest first."""
        unlabeled = data.rows - data.labeled_rows
        if not (self.is_weight_open and unlabeled):
            return [shapes]
        bounds = (None, 1.0, 0.0) if unlabeled > data.labeled_rows else (None, 0.0)
        weighings = [[replace(shape, unlabeled_per_label=bound) for shape in shapes] for bound in bounds]
        shrunk = [replace(shape, is_shrunk=True) for shape in weighings[-1] if shape.covariance == "tied"]
        return [*weighings, shrunk] if shrunk and self.covariance == "auto" else weighings


class TrustingMixture(MixtureClassifier):
    """A member of a blend."""

    chooses_weight = False


def _sharpness(held_out: FoldPredictions | None) -> float:
    if held_out is None:
        return 1.0
    rows = Rows(np.arange(len(held_out.truth)), held_out.probabilities, held_out.truth)
    scores = np.log(np.maximum(held_out.probabilities.T, np.finfo(float).tiny))
    return min(Calibration().refined(scores, rows).sharpness, 1.0)
