"""The options of learners that look for neighbours."""

from dataclasses import dataclass

from fewlabel.knn_join import Search
from fewlabel.learners.base import Learner
from fewlabel.learners.graph.votes import Rule
from fewlabel.options import option

_SEARCH = Search.declarations()


@dataclass(frozen=True, kw_only=True)
class NeighborLearner(Learner):
    auto_scale = "range"

    k: int = option(10, "how many neighbours each row has", at_least=1)
    metric: str = option("euclidean", _SEARCH["metric"].help, choices=("euclidean", "cosine"))
    search: str = option("auto", "how to find neighbours", choices=_SEARCH["method"].choices)
    recall: float = option(_SEARCH["recall"].default, _SEARCH["recall"].help, above=0, at_most=1)

    def rule(self, weights: str, regression: bool = False) -> Rule:
        return Rule(self.k, self.metric, self.search, self.recall, weights, regression)
