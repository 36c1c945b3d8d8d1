"""Half-lives, which some learners count in labelled rows and others in all rows."""

from dataclasses import replace
from typing import Any

from fewlabel.blocks import Dataset
from fewlabel.learners.base import Learner
from fewlabel.learners.linear import LeastSquares
from fewlabel.learners.mixture.pinned import PinnedLearner

HALF_LIFE_HELP = "the labelled rows after which a row counts half"


def with_half_life(learner: Any, rows: float | None, data: Dataset) -> Learner:
    """The learner, set to halve earlier rows' weight for every so many of the rows that `data` teaches it by."""
    if rows is not None and isinstance(learner, PinnedLearner | LeastSquares):
        rows = rows * data.rows / data.labeled_rows if data.labeled_rows else None
    changed: Learner = learner if rows == learner.half_life else replace(learner, half_life=rows)
    return changed
