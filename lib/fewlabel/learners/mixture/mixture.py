"""A mixture of any family of components, with its E step and its M step."""

from dataclasses import dataclass
from functools import reduce
from typing import Any, Protocol, Self

import numpy as np
from scipy import sparse

from fewlabel.blocks import Array, Matrix, Rows
from fewlabel.learners.mixture.distances import one_hot
from fewlabel.storable import storable

_SLAB_ROWS = 8192
_SLAB_CELLS = 1 << 21
_LEAST_WEIGHT = 1e-300
_UNLABELED_PER_LABEL = 30
_UNLABELED_ALWAYS = 5000


class Statistics(Protocol):
    """What the M step needs of the rows, for each component."""

    @property
    def mass(self) -> Array: ...
    def merge(self, other: Self) -> Self: ...
    def decayed(self, factor: float) -> Self: ...
    def followed_by(self, other: Self) -> Self: ...


class Family(Protocol):
    """A kind of component. What `most_likely` returns has `log_densities(features)`, components by rows."""

    @property
    def is_hard(self) -> bool: ...
    def statistics(self, features: Matrix, memberships: Array) -> Statistics: ...
    def most_likely(self, statistics: Any) -> Any: ...
    def log_prior(self, components: Any) -> float: ...


@storable("mixture-tally")
@dataclass(frozen=True)
class Tally:
    """The statistics of some rows, and their weighted log-likelihood under the mixture that shared them out."""

    statistics: Any
    log_likelihood: float = 0.0

    @property
    def mass(self) -> float:
        return float(self.statistics.mass.sum())

    def merge(self, other: "Tally") -> "Tally":
        return Tally(self.statistics.merge(other.statistics), self.log_likelihood + other.log_likelihood)

    def decayed(self, factor: float) -> "Tally":
        return Tally(self.statistics.decayed(factor), self.log_likelihood * factor)


Evidence = dict[str, Tally]
"""A tally of the `labeled` rows and one of the `unlabeled`; one that would be empty may be missing."""


def merged(a: Evidence, b: Evidence) -> Evidence:
    return a | b | {kind: a[kind].merge(b[kind]) for kind in a if kind in b}


def faded(evidence: Evidence, factor: float) -> Evidence:
    return {kind: tally.decayed(factor) for kind, tally in evidence.items()}


def normalized(log_joint: Array) -> tuple[Array, Array]:
    """Each row's probabilities, in place of `log_joint` (components by rows), and the log of what they added up to."""
    best = log_joint.max(axis=0)
    log_joint -= best
    # Denormal numbers are slow in every later product, so what would become one is exactly 0.
    possible = log_joint > -200
    probabilities = np.exp(np.maximum(log_joint, -200, out=log_joint), out=log_joint)
    probabilities *= possible
    totals = probabilities.sum(axis=0)
    probabilities /= totals
    return probabilities, best + np.log(totals)


@storable("mixture-design")
@dataclass(frozen=True)
class Design:
    """All that stays fixed while a mixture is fitted."""

    family: Family
    owners: Array | None = None
    """The class of each component; None for clusters, which take no notice of labels."""
    unlabeled_weight: float | None = 1.0
    """None: 1, or less where the unlabelled rows would otherwise swamp the labelled ones."""
    class_shares: Array | None = None
    unlabeled_per_label: float | None = None
    """Without `unlabeled_weight`, a tighter bound: the unlabelled rows weigh at most so many times the labelled."""

    def weight_of_unlabeled(self, evidence: Evidence) -> float:
        return self.weight_among(
            *(evidence[kind].mass if kind in evidence else 0.0 for kind in ("labeled", "unlabeled"))
        )

    def weight_among(self, labeled: float, unlabeled: float) -> float:
        """That of an unlabelled row, where there are so many rows of each kind."""
        if self.unlabeled_weight is not None:
            return self.unlabeled_weight
        allowed = max(_UNLABELED_PER_LABEL * labeled, _UNLABELED_ALWAYS)
        if self.unlabeled_per_label is not None:
            allowed = self.unlabeled_per_label * labeled
        return allowed / unlabeled if unlabeled > allowed else 1.0

    def weighed(self, evidence: Evidence) -> Tally:
        weight = self.weight_of_unlabeled(evidence)
        tallies = [tally if kind == "labeled" else tally.decayed(weight) for kind, tally in sorted(evidence.items())]
        return reduce(Tally.merge, tallies)

    def most_likely(self, evidence: Evidence) -> "Mixture":
        """The M step."""
        statistics = self.weighed(evidence).statistics
        weights = np.ones(len(statistics.mass)) if self.family.is_hard else np.maximum(statistics.mass, _LEAST_WEIGHT)
        if self.owners is not None and self.class_shares is not None:
            weights = weights * self.class_shares[self.owners] / np.bincount(self.owners, weights)[self.owners]
        weights = np.maximum(weights / weights.sum(), _LEAST_WEIGHT)
        return Mixture(self, weights, self.family.most_likely(statistics))


@storable("mixture")
@dataclass(frozen=True)
class Mixture:
    design: Design
    weights: Array
    components: Any

    def log_joint(self, features: Matrix) -> Array:
        """Components by rows."""
        log_joint: Array = self.components.log_densities(features)
        log_joint += np.log(self.weights)[:, None]
        return log_joint

    def posterior(self, features: Matrix) -> tuple[Array, Array]:
        """Rows by components of probabilities, and each row's log density."""
        parts = [normalized(self.log_joint(features[slab])) for slab in self._slabs(features)]
        return np.concatenate([part[0].T for part in parts]), np.concatenate([part[1] for part in parts])

    def class_probabilities(self, features: Matrix, classes: int) -> Array:
        assert self.design.owners is not None
        probabilities: Array = self.posterior(features)[0] @ one_hot(self.design.owners, classes).T
        return probabilities

    def expect(self, rows: Rows) -> Evidence:
        """The E step on one block."""
        labeled = np.isin(rows.target, () if self.design.owners is None else self.design.owners)
        parts = {"labeled": rows.take(labeled)} if labeled.any() else {}
        if self.design.unlabeled_weight != 0 and not labeled.all():
            parts["unlabeled"] = rows.take(~labeled) if parts else rows
        return {
            kind: reduce(Tally.merge, (self._tally(part, slab, kind) for slab in self._slabs(part.features)))
            for kind, part in parts.items()
        }

    def objective(self, evidence: Evidence) -> float:
        """What EM raises: the log-likelihood and the log prior, for each unit of the rows' weight."""
        weights = {"labeled": 1.0, "unlabeled": self.design.weight_of_unlabeled(evidence)}
        log_likelihood = sum(weights[kind] * tally.log_likelihood for kind, tally in evidence.items())
        mass = sum(weights[kind] * tally.mass for kind, tally in evidence.items())
        return (log_likelihood + self.design.family.log_prior(self.components)) / max(mass, _LEAST_WEIGHT)

    def _tally(self, rows: Rows, slab: slice, kind: str) -> Tally:
        features = rows.features[slab]
        log_joint = self.log_joint(features)
        if kind == "labeled" and self.design.owners is not None:
            log_joint[self.design.owners[:, None] != rows.target[slab]] = -np.inf
        if self.design.family.is_hard:
            memberships, log_density = one_hot(log_joint.argmax(axis=0), len(log_joint)), log_joint.max(axis=0)
        else:
            memberships, log_density = normalized(log_joint)
        if rows.weight is not None:
            memberships *= rows.weight[slab]
            log_density *= rows.weight[slab]
        return Tally(self.design.family.statistics(features, memberships), float(log_density.sum()))

    def _slabs(self, features: Matrix) -> list[slice]:
        """Runs of rows whose working arrays stay in cache. Wide sparse rows cost by the slab, so theirs are long."""
        count, width = features.shape
        if sparse.issparse(features) and width > _SLAB_ROWS // 4:
            size = 8 * _SLAB_CELLS // len(self.weights)
        else:
            size = min(_SLAB_ROWS, max(256, _SLAB_CELLS // max(width, len(self.weights))))
        return [slice(start, start + size) for start in range(0, max(count, 1), size)]
