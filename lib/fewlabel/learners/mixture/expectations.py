"""What the E step hands to the M step: sufficient statistics, which merge across blocks and decay."""

from dataclasses import dataclass
from typing import Any, Protocol, Self

from fewlabel.blocks import Array
from fewlabel.storable import storable


class Statistics(Protocol):
    """What the M step needs of the rows, for each component."""

    @property
    def mass(self) -> Array: ...
    def merge(self, other: Self) -> Self: ...
    def decayed(self, factor: float) -> Self: ...
    def followed_by(self, other: Self) -> Self: ...


@storable("mixture-tally")
@dataclass(frozen=True)
class Expectation:
    """The statistics of some rows, and their weighted log-likelihood under the mixture that shared them out."""

    statistics: Any
    log_likelihood: float = 0.0

    @property
    def mass(self) -> float:
        return float(self.statistics.mass.sum())

    def merge(self, other: "Expectation") -> "Expectation":
        return Expectation(self.statistics.merge(other.statistics), self.log_likelihood + other.log_likelihood)

    def decayed(self, factor: float) -> "Expectation":
        return Expectation(self.statistics.decayed(factor), self.log_likelihood * factor)


Expectations = dict[str, Expectation]
"""That of the `labeled` rows and that of the `unlabeled`; one that would be empty may be missing."""


def merged(a: Expectations, b: Expectations) -> Expectations:
    return a | b | {kind: a[kind].merge(b[kind]) for kind in a if kind in b}


def decayed(expected: Expectations, factor: float) -> Expectations:
    return {kind: expectation.decayed(factor) for kind, expectation in expected.items()}
