"""What only some engines can do. A learner asks with `isinstance`, and has another way for the rest."""

from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

from fewlabel.blocks import Blocks, Rows


@dataclass(frozen=True, kw_only=True)
class JointTraining:
    """One XGBoost model, for several workers to train together."""

    blocks: Blocks[Rows]
    parameters: dict[str, Any]
    rounds: int
    workers: int
    is_sparse: bool
    is_weighted: bool


@runtime_checkable
class TrainsXGBoost(Protocol):
    """An engine that can run tasks all at once, so that they add up their histograms as they go."""

    def xgboost_workers(self, shares: int) -> int:
        """How many workers can train together on so many tasks' worth of rows; 0 if they cannot run at once."""

    def train_xgboost(self, training: JointTraining) -> str:
        """The model, as JSON."""
