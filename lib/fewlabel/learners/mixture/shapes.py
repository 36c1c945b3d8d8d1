"""Which shape of mixture suits the classes: tried by the driver on a sample, so that the choice costs no job."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce
from itertools import compress

import numpy as np

from fewlabel.blocks import UNLABELED, Array, Blocks, Dataset, LocalEngine, Rows, grouped
from fewlabel.blocks.randomness import generator, uniform
from fewlabel.features.centred_moments import Moments, as_dense
from fewlabel.features.pca import Projection
from fewlabel.learners.mixture import em
from fewlabel.learners.mixture.distances import one_hot
from fewlabel.learners.mixture.extent import Extent
from fewlabel.learners.mixture.gaussians import GaussianFamily, within_variances
from fewlabel.learners.mixture.mixture import Design, Tally
from fewlabel.learners.mixture.seeding import Candidates, Draw, draw_from

_SAMPLE_ROWS = 2000
_SAMPLE_BYTES = 32 << 20
_LEAST_PER_CLASS = 12
_FOLDS = 3
_LEAST_SCORED = 12
_TRIAL_STEPS = 20
_TRIAL_TOL = 2e-3
_SAME_BRIER = 0.005


@dataclass(frozen=True)
class Shape:
    covariance: str
    components: int
    """For each class, if it has as many distinct labelled rows."""
    projected: bool
    labels_only: bool = False
    """The way out where unlabelled rows mislead: it is chosen only if held-out labels rule out every other shape."""


def sample_by_class(data: Dataset) -> tuple[Rows, Extent]:
    """One job: some unlabelled rows, some of every class, and the columns' extent."""
    unlabeled = min(_SAMPLE_ROWS, max(200, int(_SAMPLE_BYTES / data.row_bytes)))
    labeled, seed = max(unlabeled // len(data.classes), _LEAST_PER_CLASS), data.seed
    Found = tuple[dict[int, Draw], Extent]

    def look(rows: Rows) -> Found:
        draws = {
            target: draw_from(rows.take(at), None, unlabeled if target == UNLABELED else labeled, seed)
            for target, at in grouped(rows.target)
        }
        return draws, Extent.of(rows.features)

    def merge(a: Found, b: Found) -> Found:
        return a[0] | b[0] | {target: a[0][target].merge(b[0][target]) for target in a[0].keys() & b[0]}, a[1].merge(
            b[1]
        )

    draws, extent = data.blocks.aggregate("sample the rows", look, merge)
    # They were drawn by their weight, which must not count twice.
    return replace(Rows.concatenate(draws[target].drawn for target in sorted(draws)), weight=None), extent


def first_components(family: GaussianFamily, rows: Rows, per_class: int, seed: int) -> tuple[Moments, Array]:
    """Components from k-means within each class of some labelled rows, and the class of each."""
    parts, owners = [], []
    for target, at in grouped(rows.target):
        members = Candidates.distinct(rows.features[at], np.ones(len(at)))
        groups, _ = members.partition(per_class, generator(seed, "components", target))
        parts.append(family.statistics(members.features, members.memberships(groups)))
        owners += [target] * len(parts[-1].mass)
    return reduce(Moments.followed_by, parts), np.array(owners)


@dataclass(frozen=True)
class Space:
    """The sample, in its own columns or on principal axes."""

    rows: Rows
    extent: Extent
    within: Array
    """Each column's variance inside k-means clusters, which neither far groups nor outliers inflate."""

    @staticmethod
    def of(sample: Rows, extent: Extent, projection: Projection | None, seed: int) -> "Space":
        if projection is not None:
            sample = replace(sample, features=projection.transform(sample.features))
            extent = replace(Extent.of(sample.features), between=np.ones(len(projection.variances), bool))
        candidates = Candidates.distinct(sample.features, np.ones(len(sample)))
        count = max(1, min(int(sample.target.max()) + 2, len(candidates) // 4))
        return Space(sample, extent, within_variances(candidates.partition(count, generator(seed, "within"))[1]))


@dataclass(frozen=True)
class Trials:
    """Small fits on a sample."""

    sample: Rows
    spaces: dict[bool, Space]
    """By whether they are projected."""
    design: Callable[[GaussianFamily, Array], Design]
    """From a family and the components' classes."""
    floor: float
    prior_rows: float
    seed: int

    def best(self, shapes: list[Shape]) -> tuple[Shape, em.Run]:
        """Of the shapes that held-out labels cannot tell from the best, the one with the least BIC, fitted."""
        if len(shapes) > 1 and len(held_out := self._folds()) >= _LEAST_SCORED:
            losses = np.array([self._brier_losses(shape, held_out) for shape in shapes])
            best = losses.mean(axis=1).argmin()
            excess = losses - losses[best]
            # Where labels alone do best, unlabelled rows get less benefit of the doubt.
            errors = excess.std(axis=1, ddof=1) / np.sqrt(len(held_out)) * (0.5 if shapes[best].labels_only else 1)
            shapes = list(compress(shapes, excess.mean(axis=1) <= errors + _SAME_BRIER))
        shapes = [shape for shape in shapes if not shape.labels_only] or shapes
        fitted = [(shape, self._fit(shape, self.sample.target)) for shape in shapes]
        return fitted[0] if len(fitted) == 1 else min(fitted, key=lambda pair: self._bic(*pair))

    def _folds(self) -> Array:
        """The labelled rows that can be spared, class by class in random order: every third one is a fold."""
        target = self.sample.target
        labeled = np.flatnonzero(self.sample.labeled)
        spare = labeled[np.bincount(target[labeled])[target[labeled]] > 1]
        return np.asarray(spare[np.lexsort((uniform(self.sample.address[spare], self.seed, "folds"), target[spare]))])

    def _brier_losses(self, shape: Shape, held_out: Array) -> Array:
        features, truth = self.spaces[shape.projected].rows.features, self.sample.target
        classes, losses = int(truth.max()) + 1, []
        for fold in (held_out[start::_FOLDS] for start in range(_FOLDS)):
            target = truth.copy()
            target[fold] = UNLABELED
            probabilities = self._fit(shape, target).mixture.class_probabilities(features[fold], classes)
            losses.append(np.square(probabilities - one_hot(truth[fold], classes).T).sum(axis=1) / 2)
        return np.concatenate(losses)

    def _fit(self, shape: Shape, target: Array) -> em.Run:
        space = self.spaces[shape.projected]
        rows = replace(space.rows, target=target)
        prior_rows = max(self.prior_rows, len(space.within) * shape.labels_only)
        family = GaussianFamily.scaled_to(shape.covariance, space.extent, space.within, self.floor, prior_rows)
        moments, owners = first_components(family, rows.take(rows.labeled), shape.components, self.seed)
        design = self.design(family, owners)
        start = em.Run.start(
            replace(design, unlabeled_weight=0.0) if shape.labels_only else design, {"labeled": Tally(moments)}
        )
        return em.maximize(Blocks.of(LocalEngine(partitions=1), [rows]), [start], _TRIAL_STEPS, _TRIAL_TOL)[0][0]

    def _bic(self, shape: Shape, run: em.Run) -> float:
        family, rows = run.mixture.design.family, run.mixture.design.weighed(run.evidence).mass
        assert isinstance(family, GaussianFamily)
        parameters, log_likelihood = family.parameters(len(run.mixture.weights)), run.objective
        if shape.projected and len(self.spaces) > 1:
            # To compare with a mixture on all columns, the rest is isotropic noise, as in probabilistic PCA.
            axes = len(self.spaces[True].within)
            others = self.sample.features.shape[1] - axes
            total, kept = (as_dense(self.spaces[space].rows.features).var(axis=0).sum() for space in (False, True))
            noise = max(total - kept, 1e-12 * total, 1e-300) / max(others, 1)
            log_likelihood -= others / 2 * np.log(2 * np.pi * np.e * noise)
            parameters += axes * others
        return float(parameters * np.log(max(rows, 2)) - 2 * rows * log_likelihood)
