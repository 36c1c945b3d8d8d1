"""The options of learners that look for neighbours."""

from dataclasses import dataclass

from fewlabel.blocks import Array
from fewlabel.knn_join import Search
from fewlabel.learners.base import Learner
from fewlabel.learners.graph.votes import Rule
from fewlabel.learners.shares import CLASS_SHARES_HELP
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


@dataclass(frozen=True, kw_only=True)
class PropagationOptions(NeighborLearner):
    form: str = option("spreading", "which equations the scores obey", choices=("spreading", "harmonic", "poisson"))
    alpha: float | None = option(
        None, "the share of a score passed on at each hop: 0.99, or for poisson 0.999", above=0, below=1
    )
    class_shares: tuple[str, ...] = option((), CLASS_SHARES_HELP, metavar="CLASS=SHARE,...")
    solver: str = option(
        "auto",
        "direct solves in one task; cg and iterate take a job a round; auto is direct if the graph fits, else cg",
        choices=("auto", "direct", "cg", "iterate"),
    )
    max_iter: int = option(2000, "the most steps or rounds", at_least=1)
    tol: float = option(0.01, "stop at this estimated relative error of a typical row's scores", at_least=0)

    def mass_weights(self, nodes_represented: Array, copies: Array) -> Array:
        """Stated shares are those of rows. Otherwise twins count once, so that repeating rows changes nothing."""
        return nodes_represented * (copies if self.class_shares else 1.0)
